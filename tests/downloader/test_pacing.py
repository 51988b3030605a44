"""Never early, judged by arrival times at the server."""

import time
from collections import deque
from email.utils import formatdate
from itertools import pairwise

import pytest
import scrapy
from scrapy import Request
from scrapy.core.scheduler import BaseScheduler, Scheduler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse

from scrapy_robots_ext import WaitTooLong
from scrapy_robots_ext.loop import sleep

from ..support.content import closed_hours, delay, page, robots
from ..support.crawling import STOCK_QUEUE, Recorder, crawl
from ..support.server import Reply, gaps_of, in_turn, redirect

GAP = 0.2


class PlainScheduler(BaseScheduler):
    def __init__(self):
        self.requests = deque()

    def has_pending_requests(self):
        return bool(self.requests)

    def enqueue_request(self, request):
        self.requests.append(request)
        return True

    def next_request(self):
        return self.requests.popleft() if self.requests else None


EAGER_AUTOTHROTTLE = {
    "AUTOTHROTTLE_ENABLED": True,
    "AUTOTHROTTLE_START_DELAY": 0,
    "AUTOTHROTTLE_TARGET_CONCURRENCY": 50,
    "AUTOTHROTTLE_MAX_DELAY": 0.01,
}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        EAGER_AUTOTHROTTLE,
        {"DOWNLOAD_DELAY": GAP},
        {"DOWNLOAD_DELAY": 0.01, "CONCURRENT_REQUESTS_PER_DOMAIN": 1},
        {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"},
        {"SCHEDULER": PlainScheduler},
        {"ROBOTS_STORE": "memory://"},
    ],
    ids=lambda settings: "+".join(settings)[:30],
)
def test_the_gap_runs_from_the_end_of_each_response(web, settings):
    site = web.site(delay(GAP), latency=0.05)
    crawl(site.urls(5), **settings)
    assert len(site.pages) == 5
    assert min(site.gaps) >= GAP


def test_request_rate_sets_the_gap(web):
    site = web.site(robots("Crawl-delay: 0.01", "Request-rate: 5/1s"))
    crawl(site.urls(4))
    assert min(site.gaps) >= GAP


def test_slots_and_ports_of_one_hostname_share_its_pace(web, queue):
    first = web.site(delay(GAP))
    second = web.site(delay(GAP), host=first.host)
    urls = first.urls(3) + second.urls(3)
    crawl([Request(url, meta={"download_slot": url}) for url in urls], **queue)
    assert len(first.pages + second.pages) == 6
    assert min(gaps_of(first.pages + second.pages)) >= GAP


@pytest.mark.parametrize("asked", [0, 0.001])
def test_a_tiny_crawl_delay_never_lowers_the_users_own(web, queue, asked):
    class Spider(Recorder):
        def parse(self, response):
            pass

    no_jitter = (
        {"DOWNLOAD_DELAY_JITTER": 0}
        if scrapy.version_info >= (2, 19)
        else {"RANDOMIZE_DOWNLOAD_DELAY": False}
    )
    site, started = web.site(delay(asked)), time.monotonic()
    crawl(site.urls(4), Spider, DOWNLOAD_DELAY=0.3, **no_jitter, **queue)
    assert all(hit.at - started >= 0.3 * (n + 1) for n, hit in enumerate(site.pages))
    assert len(site.pages) == 4


def test_autothrottle_may_slow_a_host_further(web):
    site, started = web.site(delay(0.01)), time.monotonic()
    settings = {"AUTOTHROTTLE_START_DELAY": 0, "AUTOTHROTTLE_TARGET_CONCURRENCY": 0.1}
    site.latency = 0.05
    crawl(site.urls(4), AUTOTHROTTLE_ENABLED=True, **settings)
    # Its delay is at least 0.5 s, and jitter takes off at most half.
    assert site.pages[-1].at - started >= 4 * 0.25


def test_redirects_retries_and_failed_downloads_take_turns(web, queue):
    routes = {
        "/p0": redirect("/moved"),
        "/p1": in_turn(Reply(status=500), Reply()),
        "/p2": in_turn(Reply(fault="reset"), Reply()),
        "/p3": in_turn(Reply(fault="cut"), Reply()),
    }
    site = web.site(delay(GAP), routes)
    assert len(crawl(site.urls(4), **queue).items) == 4
    assert len(site.pages) == 8
    assert min(site.gaps) >= GAP


def test_the_pace_outlives_a_discarded_download_slot(web):
    class Spider(Recorder):
        def parse(self, response):
            self.crawler.engine.downloader._slot_gc(age=-1000)
            assert not self.crawler.engine.downloader.slots
            yield from super().parse(response)

    site = web.site(delay(0.4), {"/": page("/next")})
    crawl([f"{site.url}/"], Spider)
    assert site.gaps[0] >= 0.4


class Downloading(Recorder):
    """Downloads `extra` outside the scheduler, once for each page."""

    async def parse(self, response):
        url = self.extra + response.url.rpartition("/")[2]
        try:
            await self.crawler.engine.download_async(Request(url))
        except IgnoreRequest as error:
            self.errors.append(error)


def test_download_async_shares_the_pace_with_scheduled_requests(web, queue):
    site = web.site(delay(GAP))
    crawl(site.urls(3), Downloading, {"extra": f"{site.url}/extra-"}, **queue)
    assert len(site.pages) == 6
    assert min(site.gaps) >= GAP


def test_a_download_before_the_spider_opens_is_checked(web, queue):
    class Pipeline:
        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        async def open_spider(self):
            for url in site.urls(3):
                try:
                    await self.crawler.engine.download_async(Request(url, dont_filter=True))
                except IgnoreRequest as error:
                    self.crawler.spider.errors.append(error)

    site = web.site(delay(GAP) + "Disallow: /p0")
    assert len(crawl(ITEM_PIPELINES={Pipeline: 1}, **queue).errors) == 1
    assert site.paths == ["/p1", "/p2"]
    assert min(site.gaps) >= GAP


def test_one_request_object_scheduled_twice_takes_two_turns(web, log, queue):
    class Spider(Recorder):
        async def start(self):
            request = Request(f"{site.url}/", dont_filter=True)
            yield request
            yield request

    # Scrapy itself trips over the second one, after it has been downloaded.
    log.expects_tracebacks = True
    site = web.site(delay(GAP))
    crawl(spider=Spider, **queue)
    assert len(site.pages) == 2
    assert site.gaps[0] >= GAP


@pytest.mark.parametrize("priority", [10, 500, 990])
def test_a_turn_is_given_back_whatever_becomes_of_the_request(web, queue, priority):
    class Meddler:
        def process_request(self, request):
            if request.url.endswith("/p0"):
                raise IgnoreRequest
            if request.url.endswith("/p1"):
                return HtmlResponse(request.url)
            return request.replace(url=f"{request.url}b") if request.url.endswith("/p2") else None

    site = web.site(delay(0.05))
    crawl(site.urls(5), DOWNLOADER_MIDDLEWARES={Meddler: priority}, **queue)
    assert site.paths == ["/p2b", "/p3", "/p4"]


def test_a_turn_is_given_back_when_the_scheduler_drops_the_request(web):
    class Dropping(Scheduler):
        def next_request(self):
            request = super().next_request()
            return self.next_request() if request and request.url.endswith("/p0") else request

    site = web.site(delay(0.05))
    crawl(site.urls(3), SCHEDULER=Dropping, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert site.paths == ["/p1", "/p2"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_the_host_even_for_requests_already_in_its_slot(
    web, log, queue, as_date
):
    def busy(hit):
        value = formatdate(time.time() + 2.3, usegmt=True) if as_date else "1"
        return Reply(status=503 if as_date else 429, headers={"Retry-After": value}, delay=0.2)

    site = web.site()
    site.default = lambda hit: busy(hit) if len(site.pages) == 1 else Reply()
    result = crawl(site.urls(6), CONCURRENT_REQUESTS_PER_DOMAIN=1, **queue)
    assert len(result.items) == 6
    assert site.gaps[0] >= 1
    assert "retry/count" not in result.stats
    assert log.count("Retry-After") <= 1


@pytest.mark.parametrize(
    ("line", "sent"),
    [(f"Crawl-delay: {GAP}", 3), ("Disallow: /p", 1), (closed_hours(), 1)],
    ids=["delay", "rule", "hours"],
)
def test_a_refreshed_file_binds_requests_already_in_the_slot(web, line, sent):
    class Refreshing(Recorder):
        async def start(self):
            async for request in super().start():
                yield request
            while not site.pages:
                await sleep(0.01)
            await sleep(0.3)
            # It is refused, so it never asks for the host's turn.
            yield Request(f"{site.url}/no", errback=self.failed)

    site = web.site(in_turn(robots(), robots("Disallow: /no", line)), {"/first": Reply(delay=2)})
    urls = [f"{site.url}/first", *site.urls(2)]
    # In a slot of their own, so that the fetch does not queue behind them.
    requests = [Request(url, meta={"download_slot": "pages"}) for url in urls]
    settings = {"DOWNLOAD_SLOTS": {"pages": {"concurrency": 1}}, "ROBOTS_CACHE_TTL": 0.25}
    result = crawl(requests, Refreshing, **settings, **STOCK_QUEUE)
    assert (len(site.pages), len(result.errors)) == (sent, 4 - sent)
    assert all(gap >= GAP for gap in site.gaps)


def test_a_delay_beyond_the_limit_fails_the_hosts_requests(web, log, queue):
    site = web.site(delay(301))
    result = crawl(site.urls(3), **queue)
    assert site.pages == []
    assert [type(error) for error in result.errors] == [WaitTooLong] * 3
    assert log.count("ROBOTS_MAX_DELAY") == len(log.warnings) == 1


def test_open_visiting_hours_hold_nothing(web):
    site = web.site(robots(closed_hours(), "Visit-time: 0000-2359"))
    assert len(crawl(site.urls(2)).items) == 2


@pytest.mark.skipif(scrapy.version_info < (2, 20), reason="needs the `delay` meta key")
def test_a_requests_own_delay_does_not_hold_the_hosts_turn(web):
    site = web.site(delay(0.05))
    crawl([Request(f"{site.url}/late", meta={"delay": 3}), *site.urls(2)])
    assert site.pages[-1].path == "/late"
    assert all(after.at - before.at >= 0.05 for before, after in pairwise(site.pages))
