"""Runs one crawl, described by JSON on standard input, and prints what it measured.

Keys: `settings`; `urls`; `proxy`; `seconds`, a time limit; `spider`, a name in SPIDERS;
and the spider's own attributes.
"""

import asyncio
import json
import os
import re
import sys
import time
from pathlib import Path

import scrapy
from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.spiders import SitemapSpider
from scrapy.utils.asyncio import call_later
from scrapy.utils.httpobj import urlparse_cached

from scrapy_robots_ext import SitemapSeedMixin


def memory_mb(kind):
    # `getrusage` would include the peak of the process that started this one.
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class Pages(scrapy.Spider):
    name = "pages"
    urls = ()
    follow = False
    images = None

    async def start(self):
        for url in self.urls:
            yield scrapy.Request(url, errback=self.failed)

    async def parse(self, response):
        self.meter.page(response.meta.get("redirect_urls", [response.url])[0])
        if self.follow:
            for link in response.css("a::attr(href)").getall():
                yield response.follow(link, errback=self.failed)
        if self.images:
            yield {"file_urls": [f"{self.images}/{len(self.meter.times)}"]}

    def failed(self, failure):
        self.meter.failed.append(
            failure.request.meta.get("redirect_urls", [failure.request.url])[0]
        )


class Seeded(SitemapSeedMixin, Pages):
    pass


class StockSitemaps(SitemapSpider):
    name = "sitemaps"

    def parse(self, response):
        self.meter.page(response.url)


class Listed(SitemapSpider):
    """Yields items, by which scrapy-deltafetch goes."""

    name = "listed"

    def parse(self, response):
        self.meter.page(None)
        yield {"url": response.url}


class Recrawled(SitemapSeedMixin, scrapy.Spider):
    name = "recrawled"
    parse = Listed.parse


class Broad(Pages):
    """One page each from `count` hosts behind a proxy, with few of them queued at a time."""

    async def start(self):
        for number in range(self.count):
            while number - len(self.meter.times) > 500:
                await asyncio.sleep(0.01)
            yield scrapy.Request(f"http://h{number}.test/")

    def parse(self, response):
        self.meter.page(None)


class LoopbackOnly:
    """Ends the process rather than let a request, or its name look-up, leave this machine."""

    def process_request(self, request):
        if not request.meta.get("proxy", request.url).startswith("http://127."):
            print(f"{request.url} would leave loopback", file=sys.stderr)
            os._exit(1)


SPIDERS = {
    "listed": Listed,
    "recrawled": Recrawled,
    "pages": Pages,
    "seeded": Seeded,
    "sitemaps": StockSitemaps,
    "broad": Broad,
}


class SlotDelayRecipe:
    """The usual recipe: copy Crawl-delay into the download slot, with jitter off."""

    def __init__(self, crawler):
        self.crawler, self.delays = crawler, {}
        crawler.signals.connect(self.parsed, signals.robots_parsed)
        crawler.signals.connect(self.reached, signals.request_reached_downloader)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def parsed(self, robotparser, request):
        self.delays[urlparse_cached(request).hostname] = robotparser.crawl_delay("Scrapy")

    def reached(self, request):
        if delay := self.delays.get(urlparse_cached(request).hostname):
            slot = self.crawler.engine.downloader.slots[request.meta["download_slot"]]
            slot.delay, slot.jitter = delay, 0


class Meter:
    def __init__(self, seconds):
        self.seconds = seconds
        self.times, self.pages, self.failed, self.memory = [], [], [], []
        self.longest_stall = 0.0

    def opened(self):
        self.started, self.cpu = time.monotonic(), time.process_time()
        self.beat(self.started)
        if self.seconds:
            call_later(self.seconds, self.report_and_exit)

    def beat(self, due):
        now = time.monotonic()
        self.longest_stall = max(self.longest_stall, now - due)
        if now - self.started >= len(self.memory):
            self.memory.append(memory_mb("VmRSS"))
        call_later(0.02, self.beat, now + 0.02)

    def page(self, url):
        self.times.append(time.monotonic() - self.started)
        if url:
            self.pages.append(url)

    def report(self):
        cpu, took = time.process_time() - self.cpu, time.monotonic() - self.started
        json.dump(
            vars(self) | {"cpu": cpu, "took": took, "peak_mb": memory_mb("VmHWM")}, sys.stdout
        )
        sys.stdout.flush()

    def report_and_exit(self):
        # A peer's graceful stop would wait out its slots' delays.
        self.report()
        os._exit(0)


def main():
    arguments = json.load(sys.stdin)
    if proxy := arguments.pop("proxy", None):
        # Not in `meta`, which stock Scrapy ignores when it fetches robots.txt.
        os.environ["http_proxy"] = proxy
    quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    guard = {"DOWNLOADER_MIDDLEWARES": {LoopbackOnly: 999}} if proxy else {}
    process = AsyncCrawlerProcess(quiet | guard | arguments.pop("settings"))
    crawler = process.create_crawler(SPIDERS[arguments.pop("spider", "pages")])
    meter = Meter(arguments.pop("seconds", None))
    crawler.signals.connect(meter.opened, signals.spider_opened)
    process.crawl(crawler, meter=meter, **arguments)
    process.start()
    meter.report()


if __name__ == "__main__":
    main()
