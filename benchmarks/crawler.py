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

from scrapy_robots_ext import SitemapSeedMixin


def memory_mb(kind):
    # `getrusage` would include the peak of the process that started this one.
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class Links(scrapy.Spider):
    """Yields an item for each page, and follows its links."""

    name = "pages"
    urls = ()
    follow = True
    meta = None

    async def start(self):
        for url in self.urls:
            yield self.request(url)

    def parse(self, response):
        self.meter.page(response)
        yield {"url": response.url, "title": response.css("title::text").get()}
        if self.follow:
            for link in dict.fromkeys(response.css("a::attr(href)").getall()):
                yield self.request(response.urljoin(link))

    def request(self, url):
        return scrapy.Request(url, meta=self.meta)


class Seeded(SitemapSeedMixin, Links):
    follow = False


class Sitemaps(SitemapSpider):
    name = "pages"
    follow = False
    parse = Links.parse


class Accounted(SitemapSeedMixin, Links):
    """Notes how each request ends, by the URL that it began with."""

    def parse(self, response):
        self.meter.handled.append(response.meta.get("redirect_urls", [response.url])[0])
        yield from super().parse(response)

    def request(self, url):
        return scrapy.Request(url, errback=self.failed)

    def failed(self, failure):
        request = failure.request
        self.meter.failed.append(request.meta.get("redirect_urls", [request.url])[0])


class Broad(Links):
    """One page each from `count` hosts behind a proxy, with few of them queued at a time."""

    async def start(self):
        for number in range(self.count):
            while number - len(self.meter.times) > 500:
                await asyncio.sleep(0.01)
            yield scrapy.Request(f"http://h{number}.test/")


class LoopbackOnly:
    """Ends the process rather than let a request, or its name look-up, leave this machine."""

    def process_request(self, request):
        if not request.meta.get("proxy", request.url).startswith("http://127."):
            print(f"{request.url} would leave loopback", file=sys.stderr)
            os._exit(1)


SPIDERS = {each.__name__: each for each in (Links, Seeded, Sitemaps, Accounted, Broad)}


class Meter:
    def __init__(self, crawler, seconds):
        self.crawler, self.seconds = crawler, seconds
        self.times, self.pages, self.handled, self.failed, self.memory = [], [], [], [], []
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

    def page(self, response):
        self.times.append(time.monotonic() - self.started)
        self.pages.append(response.url)

    def report(self):
        measured = vars(self) | {
            "cpu": time.process_time() - self.cpu,
            "took": time.monotonic() - self.started,
            "peak_mb": memory_mb("VmHWM"),
            "stats": self.crawler.stats.get_stats(),
        }
        json.dump(measured, sys.stdout, default=str)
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
    quiet = {
        "LOG_LEVEL": "CRITICAL",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
    }
    guard = {"DOWNLOADER_MIDDLEWARES": {LoopbackOnly: 999}} if proxy else {}
    process = AsyncCrawlerProcess(quiet | guard | arguments.pop("settings"))
    crawler = process.create_crawler(SPIDERS[arguments.pop("spider", "Links")])
    meter = Meter(crawler, arguments.pop("seconds", None))
    crawler.signals.connect(meter.opened, signals.spider_opened)
    process.crawl(crawler, meter=meter, **arguments)
    process.start()
    meter.report()


if __name__ == "__main__":
    main()
