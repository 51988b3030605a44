"""The time for a page with 50 subrequests in Chromium, with and without the add-on."""

import json
import subprocess
import sys
import time
from statistics import median

import scrapy
from scrapy.crawler import CrawlerProcess

from tests.support.browser import CHROMIUM, PLAYWRIGHT
from tests.support.content import robots
from tests.support.programs import ROOT
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, header, ms, row, target

SUBREQUESTS, PAGES, ROUNDS = 50, 8, 3
# The first pages pay for starting the browser.
WARM_UP = 2


class Renderer(scrapy.Spider):
    """Renders one page at a time, and prints the seconds that each took."""

    name = "renderer"

    async def start(self):
        times = []
        for url in self.urls:
            began = time.perf_counter()
            await self.crawler.engine.download_async(scrapy.Request(url, meta={"playwright": True}))
            times.append(time.perf_counter() - began)
            yield {"url": url}
        print(json.dumps(times[WARM_UP:]))


def build(web, latency):
    """Half of what a page loads is from its own site, and half from another."""
    rules = robots(*(f"Disallow: /private{number}/" for number in range(50)))
    site, other = (web.site(rules, latency=latency) for _ in range(2))
    tags = "<script src={}></script>", "<link rel=stylesheet href={}>", *["<img src={}>"] * 3
    kinds = "text/javascript", "text/css", *["image/png"] * 3
    parts = []
    for number in range(SUBREQUESTS):
        host, path = (site, other)[number % 2], f"/part{number}"
        host.routes[path] = Reply("", headers={"Content-Type": kinds[number % 5]})
        parts.append(tags[number % 5].format(host.url + path))
    site.default = Reply("".join(parts))
    return site, other


def page_times(settings, site, other):
    before = len(site.pages + other.pages)
    job = json.dumps([settings | PLAYWRIGHT | {"LOG_LEVEL": "ERROR"}, site.urls(WARM_UP + PAGES)])
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.browser", job], cwd=ROOT)
    assert len(site.pages + other.pages) - before >= (WARM_UP + PAGES) * (SUBREQUESTS + 1)
    return json.loads(output)


def run(options):
    if not CHROMIUM:
        print("Skipped: chromium is not installed.")
        return
    header("Each answer takes", "Stock Scrapy", "With the add-on", "More time", "Target")
    for latency in (0.0, 0.05):
        stock, ours = [], []
        with Web() as web:
            sites = build(web, latency)
            for _ in range(ROUNDS):
                stock += page_times(STOCK, *sites)
                ours += page_times(OURS, *sites)
        extra = median(ours) / median(stock) - 1
        times = ms(median(stock)), ms(median(ours))
        row(f"{latency * 1000:g} ms", *times, f"{extra:.1%}", target("under 10%", extra < 0.1))


if __name__ == "__main__":
    crawl_settings, urls = json.loads(sys.argv[1])
    process = CrawlerProcess(crawl_settings)
    process.crawl(Renderer, urls=urls)
    process.start()
