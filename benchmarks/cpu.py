"""CPU for each page of a crawl without delays, beside stock Scrapy's."""

import os
import re
import tempfile
from statistics import mean, stdev

from tests.support.content import page, robots, urlset
from tests.support.server import Web

from .directives import BLOCK, HEAD
from .measure import OURS, STOCK, crawl, header, row, target

RULES = robots(*(f"Disallow: /private{n}/" for n in range(9)), "Disallow: /*?sort=", "Allow: /")
EVERYTHING = {"ROBOTS_PURPOSE": "ai-train", "ROBOTS_REL_NOFOLLOW": 1, "ROBOTS_DROP_NOINDEX": 1}
PAGES, SHOP_PAGES, ROUNDS = 2000, 300, 5


def start_urls(web, hosts, latency):
    sites = [web.site(RULES, latency=latency) for _ in range(hosts)]
    return {"urls": [url for site in sites for url in site.urls(PAGES // hosts)]}


def links(web):
    site = web.site(RULES, latency=0.01)
    site.routes["/"] = page(*site.urls(PAGES - 1))
    return {"urls": [f"{site.url}/"], "follow": True}


def seeds(web):
    site = web.site(RULES, latency=0.01)
    site.routes["/robots.txt"] += f"Sitemap: {site.url}/map.xml\n"
    site.routes["/map.xml"] = urlset(*site.urls(PAGES))
    return {"sitemap_urls": [f"{site.url}/robots.txt"]}


def shop(web):
    """Pages as sites serve them: 30 KB, a robots tag, and 40 links, one of them marked."""
    site = web.site(RULES, latency=0.01)
    paths = [f"/shop/some-product-{number}/" for number in range(SHOP_PAGES)]
    head = HEAD + '<meta name="robots" content="index, follow, max-image-preview:large">'
    text = re.sub("</?a[^>]*>", "", BLOCK) * 220
    for number, path in enumerate(paths):
        others = (paths[(number * 7 + step) % SHOP_PAGES] for step in range(39))
        marked = f'<a rel="nofollow" href="{paths[0]}">Log in</a>'
        site.routes[path] = page(marked, *others, text, head=head)
    return {"urls": [site.url + paths[0]], "follow": True}


def run(options):
    cores = os.sched_getaffinity(0)
    # The server's thread keeps the first core and the crawlers inherit the last: less noise.
    os.sched_setaffinity(0, {min(cores)})
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        os.sched_setaffinity(0, {max(cores)})
        audit = {"ROBOTS_AUDIT_LOG": f"{folder}/audit.jsonl"}
        crawlers = {"Ours": OURS, "Everything on": OURS | audit | EVERYTHING}
        header("CPU for each page", "Stock Scrapy", *crawlers, "Our wall time", "Target")
        for title, pages, job in [
            ("1 host, start URLs, 0 ms", PAGES, start_urls(web, 1, 0)),
            ("1 host, start URLs", PAGES, start_urls(web, 1, 0.01)),
            ("1 host, links", PAGES, links(web)),
            ("1 host, a sitemap", PAGES, seeds(web)),
            ("400 hosts, start URLs", PAGES, start_urls(web, 400, 0.01)),
            ("1 host, 30 KB pages with 40 links", SHOP_PAGES, shop(web)),
        ]:
            compare(title, pages, crawlers.values(), job)
    os.sched_setaffinity(0, cores)


def measure(settings, job):
    if "sitemap_urls" in job:
        return crawl(settings, spider="sitemaps" if settings is STOCK else "seeded", **job)
    return crawl(settings, **job)


def compare(title, pages, crawlers, job):
    rounds = [[measure(each, job) for each in (STOCK, *crawlers)] for _ in range(ROUNDS)]
    assert all(len(result["times"]) == pages for results in rounds for result in results)
    stock, *ours = ([each["cpu"] for each in results] for results in zip(*rounds, strict=True))
    wall = mean(results[1]["took"] / results[0]["took"] for results in rounds)
    ratios = [ratio_and_error(cpu, stock) for cpu in ours]
    limit = 1.1 if title.startswith("1 host") else 1.0
    aim = target(f"{limit:.2f}", ratios[0][0] <= limit)
    cells = (f"{ratio:.3f} ± {error:.3f}" for ratio, error in ratios)
    row(title, f"{mean(stock) / pages * 1e6:,.0f} µs", *cells, f"{wall:.2f}", aim)


def ratio_and_error(ours, stock):
    """Return the ratio of the means, and its standard error from the pairs of runs."""
    ratio = mean(ours) / mean(stock)
    residuals = [own - ratio * peer for own, peer in zip(ours, stock, strict=True)]
    return ratio, stdev(residuals) / len(residuals) ** 0.5 / mean(stock)
