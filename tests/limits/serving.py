"""Loopback sites with one of the simulator's limiters in front of their pages."""

from tests.support.server import Reply


def limit(site, limiter, status=429, headers=lambda hit, is_served: {}, work=0.0):
    """Set the site's `refused` and `served` to the hits that fared so."""
    site.refused, site.served = [], []

    def reply(hit):
        is_served = limiter.serves(hit.at, hit.at + work)
        (site.served if is_served else site.refused).append(hit)
        fields = headers(hit, is_served)
        return Reply(headers=fields, delay=work) if is_served else Reply("", status, fields)

    site.default = reply
    return site
