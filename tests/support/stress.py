"""Seeded sites that mix every fault and pace, and the checks of a crawl over them."""

import random
from collections import Counter
from dataclasses import dataclass

from .content import closed_hours, page, robots, urlset
from .server import Reply, Site, in_turn, redirect

RULE = "Disallow: /*private"
SETTINGS = {"ROBOTS_TIMEOUT": 3, "ROBOTS_UNREACHABLE_WAIT": 5}
LINKS = ["/a", "/b", "/c", "/x-private", "/moved"]
KINDS = [
    *["plain", "plain", "plain", "delay", "delay", "rate", "no file", "redirected"],
    *["brief outage", "retry after", "flaky pages", "too slow", "closed", "outage", "hang"],
]
# These give nothing until `mend` is called.
BLOCKED = ("closed", "outage", "hang")


@dataclass
class Case:
    site: Site
    kind: str
    gap: float

    def mend(self):
        if self.kind in BLOCKED:
            self.mended_after = len(self.site.hits)
            self.site.routes["/robots.txt"] = robots(RULE)


def build(web, count, seed=7):
    rng, cases = random.Random(seed), []
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        gap = rng.choice([0.05, 0.2, 0.5]) if kind in ("delay", "rate", "flaky pages") else 0
        pace = f"Request-rate: 1/{gap}" if kind == "rate" else f"Crawl-delay: {gap}"
        routes = {
            "/": page(*LINKS),
            "/moved": redirect("/y-private"),
            "/sitemap.xml": urlset("/seed", "/z-private"),
            "/rules": robots(RULE),
        }
        if kind == "retry after":
            routes["/"] = in_turn(Reply(status=429, headers={"Retry-After": "1"}), routes["/"])
        if kind == "flaky pages":
            routes["/a"] = in_turn(Reply(fault="reset"), Reply())
            routes["/b"] = Reply(status=500)
        answer = {
            "no file": Reply(robots(RULE), 404),
            "redirected": redirect("/rules"),
            "brief outage": in_turn(Reply(status=503), Reply(fault="reset"), robots(RULE)),
            "too slow": robots(RULE, "Crawl-delay: 9999"),
            "closed": robots(RULE, closed_hours()),
            "outage": Reply(status=500),
            "hang": Reply(fault="hang"),
        }.get(kind, robots(RULE, pace))
        cases.append(Case(web.site(answer, routes, latency=rng.random() / 50), kind, gap))
    return cases


def faults(cases, ended):
    """Count what must never happen. `ended` lists the URL of each callback and errback."""
    found = Counter(forbidden=0, early=0, lost=0, repeated=0)
    ended = Counter(ended)
    for case in cases:
        site = case.site
        site.hits = [hit for hit in site.hits if hit.path != "/rules"]
        if case.kind != "no file":
            found["forbidden"] += sum("private" in path for path in site.paths)
        if case.kind in (*BLOCKED, "too slow"):
            before = site.hits[: getattr(case, "mended_after", None)]
            found["forbidden"] += sum(hit.path != "/robots.txt" for hit in before)
        if case.gap:
            found["early"] += sum(gap < case.gap for gap in site.gaps)
        if case.kind == "retry after":
            refused, again = (hit for hit in site.pages if hit.path == "/")
            found["early"] += again.at < refused.answered + 1
        for path in ["/"] if case.kind == "too slow" else ["/", "/seed", *LINKS]:
            found["lost"] += ended[site.url + path] == 0
            found["repeated"] += ended[site.url + path] > 1
    return dict(found)
