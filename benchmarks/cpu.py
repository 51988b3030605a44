"""CPU for each page of a crawl without delays, beside stock Scrapy's."""

import os
import tempfile
from statistics import median

from tests.support.content import page, robots
from tests.support.server import Web

from .measure import OURS, STOCK, crawl, header, row, target

RULES = robots(*(f"Disallow: /private{n}/" for n in range(9)), "Disallow: /*?sort=", "Allow: /")
EVERYTHING = {"ROBOTS_PURPOSE": "ai-train", "ROBOTS_REL_NOFOLLOW": 1, "ROBOTS_DROP_NOINDEX": 1}
PAGES, ROUNDS = 2000, 5


def run(options):
    cores = os.sched_getaffinity(0)
    # The server's thread keeps the first core and the crawlers inherit the last: less noise.
    os.sched_setaffinity(0, {min(cores)})
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        os.sched_setaffinity(0, {max(cores)})
        audit = {"ROBOTS_AUDIT_LOG": f"{folder}/audit.jsonl"}
        crawlers = {
            "Ours": OURS,
            "With `memory://`": OURS | {"ROBOTS_STORE": "memory://"},
            "With the audit log": OURS | audit,
            "Everything on": OURS | audit | EVERYTHING,
        }
        header("CPU for each page", "Stock Scrapy", *crawlers, "Our wall time", "Target")
        for hosts, latency, follow in ((1, 0, 0), (1, 0.01, 0), (1, 0.01, 1), (400, 0.01, 0)):
            sites = [web.site(RULES, latency=latency) for _ in range(hosts)]
            urls = [url for site in sites for url in site.urls(PAGES // hosts)]
            if follow:
                sites[0].routes["/"], urls = page(*urls), [f"{sites[0].url}/"]
            title = f"{hosts} x {PAGES // hosts:,} {'links' if follow else 'start URLs'}"
            compare(f"{title}, {latency * 1000:g} ms", crawlers, urls=urls, follow=follow)
    os.sched_setaffinity(0, cores)


def compare(title, crawlers, **job):
    rounds = [[crawl(each, **job) for each in (STOCK, *crawlers.values())] for _ in range(ROUNDS)]
    assert all(len(result["times"]) >= PAGES for results in rounds for result in results)
    stock, *ours = (
        median(each["cpu"] for each in results) for results in zip(*rounds, strict=True)
    )
    wall = median(results[1]["took"] / results[0]["took"] for results in rounds)
    ratios = (f"{cpu / stock:.2f}" for cpu in ours)
    aim = target("1.05", max(ours) / stock <= 1.05)
    row(title, f"{stock / PAGES * 1e6:,.0f} µs", *ratios, f"{wall:.2f}", aim)
