"""Runs real crawls in the test process, under whichever event loop the run chose."""

import asyncio
import os
from dataclasses import dataclass

import scrapy
from scrapy.crawler import AsyncCrawlerRunner, Crawler, CrawlerRunner
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import gatherResults

# "asyncio", "default" (the platform's own Twisted reactor) or "none".
REACTOR = os.environ.get("REACTOR", "asyncio")

LOOP_SETTINGS = {
    "asyncio": {},
    "default": {"TWISTED_REACTOR": None},
    "none": {"TWISTED_REACTOR_ENABLED": False},
}[REACTOR]
SETTINGS = {
    "ADDONS": {"scrapy_robots_ext.Addon": 100},
    "USER_AGENT": "MyBot/1.0",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "LOG_INSTALL_ROOT_HANDLER": False,
    **LOOP_SETTINGS,
}
STOCK_QUEUE = {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue"}
_TIMEOUT = 60


class Recorder(scrapy.Spider):
    """Requests what it is given, follows links, and keeps what comes back."""

    name = "recorder"
    requests = ()

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.metas, self.errors = {}, []

    async def start(self):
        for request in self.requests:
            request = scrapy.Request(request) if isinstance(request, str) else request
            yield request.replace(errback=request.errback or self.failed)

    def parse(self, response):
        self.metas[response.url] = response.meta
        yield {"url": response.url}
        if isinstance(response, scrapy.http.HtmlResponse):
            yield from response.follow_all(css="a", errback=self.failed)

    def failed(self, failure):
        self.errors.append(failure.value)


@dataclass
class Result:
    crawler: Crawler
    items: list

    def keep(self, item):
        self.items.append(item)

    @property
    def spider(self):
        return self.crawler.spider

    @property
    def errors(self):
        return self.spider.errors

    @property
    def stats(self):
        return self.crawler.stats.get_stats()

    @property
    def reason(self):
        return self.stats["finish_reason"]


def crawl(requests=(), spider=Recorder, arguments=(), **settings):
    return crawl_together((requests, spider, arguments, settings))[0]


def crawl_together(*jobs):
    results, starts = [], []
    for requests, spider, arguments, settings in jobs:
        result = Result(Crawler(spider, SETTINGS | settings), [])
        result.crawler.signals.connect(result.keep, scrapy.signals.item_scraped)
        results.append(result)
        starts.append((result.crawler, {"requests": requests, **dict(arguments)}))
    if REACTOR == "none":
        asyncio.run(_run_without_reactor(starts))
    else:
        _run_with_reactor(starts)
    assert all("finish_reason" in result.stats for result in results), "the crawl hung"
    return results


async def _run_without_reactor(starts):
    runner = AsyncCrawlerRunner(LOOP_SETTINGS)
    crawls = [runner.crawl(crawler, **arguments) for crawler, arguments in starts]
    await asyncio.wait_for(asyncio.gather(*crawls), _TIMEOUT)


def _run_with_reactor(starts):
    import pytest_twisted
    from twisted.internet import reactor, task

    def start():
        runner = CrawlerRunner(LOOP_SETTINGS)
        crawls = [deferred_from_coro(runner.crawl(each, **arguments)) for each, arguments in starts]
        done = gatherResults(crawls, consumeErrors=True).addTimeout(_TIMEOUT, reactor)
        return done.addErrback(lambda failure: getattr(failure.value, "subFailure", failure))

    pytest_twisted.blockon(task.deferLater(reactor, 0, start))
