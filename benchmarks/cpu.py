"""CPU for each page of a crawl without delays, beside stock Scrapy's."""

import tempfile
from statistics import median

from tests.support.content import robots
from tests.support.server import Web

from .measure import OURS, STOCK, crawl, header, row, target

RULES = robots(*(f"Disallow: /private{n}/" for n in range(9)), "Disallow: /*?sort=", "Allow: /")
ROUNDS = 7


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        audit = {"ROBOTS_AUDIT_LOG": f"{folder}/audit.jsonl"}
        everything = {
            "ROBOTS_PURPOSE": "ai-train",
            "ROBOTS_REL_NOFOLLOW": 1,
            "ROBOTS_DROP_NOINDEX": 1,
        }
        crawlers = {
            "Stock Scrapy": STOCK,
            "Ours": OURS,
            "Ours, `memory://`": OURS | {"ROBOTS_STORE": "memory://"},
            "Ours, audit log": OURS | audit,
            "Ours, everything on": OURS | audit | everything,
        }
        for hosts, pages in ((1, 3000), (300, 10)):
            compare(crawlers, hosts, pages)


def compare(crawlers, hosts, pages):
    costs = {name: [] for name in crawlers}
    with Web() as web:
        sites = [web.site(RULES) for _ in range(hosts)]
        urls = [url for site in sites for url in site.urls(pages)]
        for _ in range(ROUNDS):
            for name, settings in crawlers.items():
                result = crawl(settings, urls=urls)
                assert len(result["times"]) == len(urls)
                costs[name].append(result["cpu"] / len(urls))
    header(f"{hosts} x {pages:,} pages", "CPU for each page", "Range", "Against stock", "Target")
    stock = median(costs["Stock Scrapy"])
    for name, each in costs.items():
        cost = median(each)
        aim = target("1.05", cost / stock <= 1.05) if crawlers[name] is not STOCK else ""
        spread = f"{min(each) * 1e6:,.0f} to {max(each) * 1e6:,.0f} µs"
        row(name, f"{cost * 1e6:,.0f} µs", spread, f"{cost / stock:.2f}", aim)
