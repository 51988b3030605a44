"""Seeded sites that mix every fault and pace, and the checks of a crawl over them."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from .content import closed_hours, page, robots, urlset
from .server import Reply, Site, in_turn, redirect

RULE = "Disallow: /*private"
SETTINGS = {"ROBOTS_TIMEOUT": 3, "ROBOTS_UNREACHABLE_WAIT": 5}
LINKS = ["/a", "/b", "/c", "/x-private", "/moved"]
KINDS = [
    *["plain", "plain", "plain", "delay", "delay", "rate", "no file", "redirected"],
    *["brief outage", "retry after", "flaky pages", "too slow", "closed", "outage", "hang"],
    *["rate limit", "moved to www"],
]
PACED = ("delay", "rate", "flaky pages", "moved to www")
# These give nothing until `repair` is called.
BLOCKED = ("closed", "outage", "hang")


@dataclass
class Case:
    site: Site
    kind: str
    gap: float
    # Where its pages are, once the start page has redirected.
    home: str

    def repair(self):
        if self.kind in BLOCKED:
            self.repaired_after = len(self.site.hits)
            self.site.routes["/robots.txt"] = robots(RULE)


def limited(site, rate, burst):
    """Make the site answer a bare 429 to what a token bucket does not let through."""
    tokens, filled_at, reply_to = burst, 0.0, site.reply_to

    def reply(hit):
        nonlocal tokens, filled_at
        tokens, filled_at = min(burst, tokens + (hit.at - filled_at) * rate), hit.at
        if tokens < 1:
            return Reply(status=429)
        tokens -= 1
        return reply_to(hit)

    site.reply_to = reply


def at_www(body, hit):
    host = hit.headers["host"]
    return body if host.startswith("www.") else redirect(f"http://www.{host}/", 301)


def behind_proxy(web, sites):
    """Serve the sites by name through one socket, and return its URL."""
    by_host = {site.host: site for site in sites}

    def reply(hit):
        site = by_host[hit.headers["host"].removeprefix("www.")]
        site.hits.append(hit)
        return replace(site.reply_to(hit), delay=site.latency)

    proxy = web.site(reply)
    proxy.default = reply
    return proxy.url


def build(web, count, seed=7):
    """Return the cases, and the URL of the proxy through which they are reached."""
    rng, cases = random.Random(seed), []
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        gap = rng.choice([0.05, 0.2, 0.5]) if kind in PACED else 0
        host = f"site{number}.test"
        home = f"http://www.{host}" if kind == "moved to www" else f"http://{host}"
        pace = f"Request-rate: 1/{gap}" if kind == "rate" else f"Crawl-delay: {gap}"
        routes = {
            "/": page(*LINKS),
            "/moved": redirect("/y-private"),
            "/sitemap.xml": urlset(f"{home}/seed", f"{home}/z-private"),
            "/rules": robots(RULE),
        }
        if kind == "retry after":
            routes["/"] = in_turn(Reply(status=429, headers={"Retry-After": "1"}), routes["/"])
        if kind == "moved to www":
            routes["/"] = partial(at_www, routes["/"])
        if kind == "flaky pages":
            routes["/a"] = in_turn(Reply(fault="reset"), Reply())
            routes["/b"] = Reply(status=500)
        robots_txt = {
            "no file": Reply(robots(RULE), 404),
            "redirected": redirect("/rules"),
            "brief outage": in_turn(Reply(status=503), Reply(fault="reset"), robots(RULE)),
            "too slow": robots(RULE, "Crawl-delay: 9999"),
            "closed": robots(RULE, closed_hours()),
            "outage": Reply(status=500),
            "hang": Reply(fault="hang"),
        }.get(kind, robots(RULE, pace))
        site = Site(host, {"/robots.txt": robots_txt, **routes}, rng.random() / 50)
        site.url = f"http://{host}"
        if kind == "rate limit":
            limited(site, rate=4, burst=3)
        cases.append(Case(site, kind, gap, home))
    return cases, behind_proxy(web, [case.site for case in cases])


def faults(cases, handled, failed):
    """Count what must never happen, given the URL of each callback and of each errback."""
    found = Counter(forbidden=0, early=0, lost=0, repeated=0)
    ended, handled = Counter(handled + failed), set(handled)
    for case in cases:
        site = case.site
        site.hits = [hit for hit in site.hits if hit.path != "/rules"]
        if case.kind != "no file":
            found["forbidden"] += sum("private" in path for path in site.paths)
        if case.kind in (*BLOCKED, "too slow"):
            before = site.hits[: getattr(case, "repaired_after", None)]
            found["forbidden"] += sum(hit.path != "/robots.txt" for hit in before)
        if case.gap:
            found["early"] += sum(gap < case.gap for gap in site.gaps)
        if case.kind == "retry after":
            refused, again = (hit for hit in site.pages if hit.path == "/")
            found["early"] += again.at < refused.replied_at + 1
        pages = [] if case.kind == "too slow" else [case.home + at for at in ("/seed", *LINKS)]
        for url in [f"{site.url}/", *pages]:
            may_fail = "private" in url or url.endswith(("/moved", "/b")) or not pages
            found["lost"] += not (ended[url] if may_fail else url in handled)
            found["repeated"] += ended[url] > 1
    return dict(found)
