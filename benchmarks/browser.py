"""The time for a page with 50 subrequests in Chromium, with and without the add-on."""

import asyncio
import json
import subprocess
import sys
import time
from operator import truediv
from statistics import median

import scrapy
from scrapy.crawler import CrawlerProcess

from tests.support.browser import CHROMIUM, PLAYWRIGHT
from tests.support.content import robots
from tests.support.programs import ROOT
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, header, ms, row, target

SUBREQUESTS, PAGES = 50, 60
# The first pages pay for starting the browser.
WARM_UP = 3


class Renderer(scrapy.Spider):
    """Renders a page whenever it has the lock, and notes the seconds that each took."""

    name = "renderer"

    async def start(self):
        for url in self.urls:
            request = scrapy.Request(url, meta={"playwright": True})
            async with self.lock:
                began = time.perf_counter()
                await self.crawler.engine.download_async(request)
                self.times.append(time.perf_counter() - began)
            yield {"url": url}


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


def render_by_turns(urls):
    """Two crawls, each with its own browser, take turns, so that drift hits both alike."""
    common = PLAYWRIGHT | {"LOG_LEVEL": "ERROR", "ROBOTS_STORE": "memory://"}
    process, lock, times = CrawlerProcess(common), asyncio.Lock(), ([], [])
    for settings, own_times in zip((STOCK, OURS), times, strict=True):
        spider = type("Renderer", (Renderer,), {"custom_settings": settings})
        process.crawl(spider, urls=urls, lock=lock, times=own_times)
    process.start()
    return [each[WARM_UP:] for each in times]


def run(options):
    if not CHROMIUM:
        print("Skipped: chromium is not installed.")
        return
    header("Each answer takes", "Stock Scrapy", "With the add-on", "More time", "Target")
    for latency in (0.0, 0.05):
        with Web() as web:
            site, other = build(web, latency)
            command = [sys.executable, "-m", "benchmarks.browser", *site.urls(WARM_UP + PAGES)]
            stock, ours = json.loads(subprocess.check_output(command, cwd=ROOT))
        assert len(site.pages + other.pages) >= 2 * (WARM_UP + PAGES) * (SUBREQUESTS + 1)
        assert len(other.fetches) == 1, "the add-on did not judge the subrequests"
        extra = median(map(truediv, ours, stock)) - 1
        times = ms(median(stock)), ms(median(ours))
        row(f"{latency * 1000:g} ms", *times, f"{extra:.1%}", target("under 10%", extra < 0.1))


if __name__ == "__main__":
    print(json.dumps(render_by_turns(sys.argv[1:])))
