"""Loopback sites with one of the simulator's limiters in front of their pages."""

from tests.support.server import Reply


def limit(site, limiter, status=429, headers=lambda hit, is_served: {}, work=0.0):
    """Set the site's `refused` to the hits that the limiter turns away."""
    site.refused = []

    def reply(hit):
        is_served = limiter.serves(hit.at, hit.at + work)
        if not is_served:
            site.refused.append(hit)
        fields = headers(hit, is_served)
        return Reply(headers=fields, delay=work) if is_served else Reply("", status, fields)

    site.default = reply
    return site
