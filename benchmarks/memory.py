"""Memory in a broad crawl, and under oversized robots.txt files."""

import gzip

from tests.support.content import robots
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, Crawl, crawl, header, row, target


def oversized():
    rules = robots(*(f"Disallow: /section/{number}/page" for number in range(1_400_000))).encode()
    bomb = Reply(gzip.compress(rules * 5, 1), headers={"Content-Encoding": "gzip"})
    header("robots.txt", "Ours", "Stock Scrapy", "Target")
    for title, reply in (
        (f"{len(rules) / 1e6:.0f} MB of rules", rules),
        ("Five times that, gzipped", bomb),
    ):
        with Web() as web:
            urls = web.site(reply).urls(1)
            us, stock = crawl(OURS, urls=urls), crawl(STOCK, urls=urls)
        cells = (f"{each['peak_mb']:,.0f} MB, {each['took']:.1f} s" for each in (us, stock))
        row(title, *cells, target("200 MB", us["peak_mb"] < 200))


def broad(count=100_000):
    rules = robots(*(f"Disallow: /private/{number}/" for number in range(11)))
    with Web() as web:
        # Side by side, as only their memory is compared.
        crawls = {
            name: Crawl(settings, spider="broad", count=count, proxy=web.site(rules).url)
            for name, settings in (("Ours", OURS), ("Stock Scrapy", STOCK))
        }
        results = {name: each.result() for name, each in crawls.items()}
    header(f"Memory in a crawl of {count:,} origins, after", "25%", "50%", "75%", "All")
    for name, result in results.items():
        times, memory = result["times"], result["memory"]
        seconds = (int(times[count * part // 4 - 1]) for part in (1, 2, 3, 4))
        sizes = (f"{memory[min(second, len(memory) - 1)]:,.0f} MB" for second in seconds)
        row(name, *sizes)


def run(options):
    oversized()
    broad()
