"""Slow hosts never slow the rest. Shown by the order of arrivals, not by their times."""

import pytest
from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scheduler import Scheduler
from scrapy.exceptions import CloseSpider

from scrapy_robots_ext import CrawlClosing
from scrapy_robots_ext.loop import sleep

from ..support.content import delay, page, robots
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn
from .test_pacing import Downloading


class UntilDone(Recorder):
    """Closes the crawl once the healthy site has given all its pages."""

    def parse(self, response):
        yield from super().parse(response)
        if sum(url.startswith(self.healthy.url) for url in self.metas) == self.wanted:
            raise CloseSpider("done")


def crawl_until_done(urls, healthy, wanted, **settings):
    arguments = {"healthy": healthy, "wanted": wanted}
    return crawl([*urls, *healthy.urls(wanted)], UntilDone, arguments, **settings)


def test_waiting_requests_take_none_of_the_concurrency(web):
    slow = [web.site(delay(200)) for _ in range(5)]
    urls = [url for site in slow for url in site.urls(10)]
    assert crawl_until_done(urls, web.site(), 30, CONCURRENT_REQUESTS=2).reason == "done"
    assert all(len(site.pages) <= 1 for site in slow)


def test_more_hung_servers_than_the_fetch_bound_do_not_stall_the_crawl(web):
    hung = [web.site(Reply(fault="hang")) for _ in range(100)]
    urls = [site.url for site in hung]
    result = crawl_until_done(urls, web.site(), 20, CONCURRENT_REQUESTS=2, ROBOTS_TIMEOUT=500)
    assert result.reason == "done"


def test_downloads_that_wait_in_the_gate_take_none_of_the_concurrency(web, log):
    class Spider(Downloading):
        async def parse(self, response):
            self.metas[response.url] = None
            if len(self.metas) == 100:
                raise CloseSpider("done")
            await super().parse(response)

    site, images = web.site(), web.site(delay(200))
    result = crawl(site.urls(100), Spider, {"extra": f"{images.url}/"})
    assert result.reason == "done"
    assert len(images.pages) <= 1
    assert {type(error) for error in result.errors} == {CrawlClosing}
    assert log.count(f"not kept for a resume: {images.url}/") == len(result.errors)


def test_requests_handed_out_in_advance_keep_to_the_slots_concurrency(web):
    site = web.site(latency=0.01)
    crawl(site.urls(30), CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert len(site.pages) == 30
    assert min(site.gaps) >= 0


def test_a_slow_host_fills_its_slot_and_holds_no_more_of_the_downloader(web):
    class Counter:
        def process_request(self, request):
            if request.url.startswith(f"{slow.url}/p"):
                requests.append(request)
                # An answered request has left its slot, and is only passing the middlewares.
                held.append(sum("download_latency" not in each.meta for each in requests))

    requests, held = [], []
    slow, fast = web.site(latency=0.3), web.site()
    settings = {"DOWNLOADER_MIDDLEWARES": {Counter: 1}, "CONCURRENT_REQUESTS_PER_DOMAIN": 2}
    crawl(slow.urls(8) + fast.urls(50), **settings)
    assert max(held) == 2


def test_a_quick_host_that_hangs_with_requests_in_advance_stalls_no_other(web, monkeypatch):
    class Spider(Recorder):
        def parse(self, response):
            if response.url.startswith(healthy.url):
                steps.append(len(quick.pages) > 20)
                if sum(steps) < 10:
                    yield Request(f"{healthy.url}/{len(steps)}")
                else:
                    web.close()

    # The engine's own polling would hide a stall.
    monkeypatch.setattr(ExecutionEngine, "_SLOT_HEARTBEAT_INTERVAL", 500)
    steps, quick, healthy = [], web.site(), web.site()
    quick.default = in_turn(*[Reply()] * 20, Reply(fault="hang"))
    crawl([*quick.urls(60), healthy.url], Spider, CONCURRENT_REQUESTS=50, ROBOTS_MAX_WAIT=0)
    assert sum(steps) == 10


def test_a_quick_host_that_hangs_does_not_stop_the_reading_of_start_requests(web, monkeypatch):
    class Spider(Recorder):
        async def start(self):
            for url in quick.urls(60):
                yield Request(url, errback=self.failed)
            while len(quick.pages) < 28:
                await sleep(0.01)
            for url in [*quick.urls(70, "/more"), healthy.url]:
                yield Request(url, errback=self.failed)

        def parse(self, response):
            if response.url.startswith(healthy.url):
                web.close()

    monkeypatch.setattr(ExecutionEngine, "_SLOT_HEARTBEAT_INTERVAL", 500)
    quick, healthy = web.site(), web.site()
    quick.default = in_turn(*[Reply()] * 20, Reply(fault="hang"))
    crawl((), Spider, CONCURRENT_REQUESTS=50, ROBOTS_MAX_WAIT=0)
    assert len(healthy.pages) == 1


class SlotByPath(Downloader):
    def get_slot_key(self, request):
        return "apart" if request.url.endswith("/apart") else super().get_slot_key(request)


@pytest.mark.parametrize(
    ("first_meta", "meta", "settings"),
    [
        ({}, {"download_slot": "apart"}, {}),
        ({"download_slot": "first"}, {}, {}),
        ({}, {}, {"DOWNLOADER": SlotByPath}),
    ],
)
def test_a_request_does_not_wait_for_the_slot_of_the_one_before(web, first_meta, meta, settings):
    site = web.site(latency=0.2)
    requests = [Request(url, meta=first_meta) for url in site.urls(4)]
    requests.append(Request(f"{site.url}/apart", meta=meta))
    crawl(requests, CONCURRENT_REQUESTS_PER_DOMAIN=1, **settings)
    assert "/apart" in [hit.path for hit in site.pages[:-1]]


def test_a_request_is_not_judged_as_the_one_before_when_their_urls_start_alike(web):
    def answer(hit):
        return "" if hit.headers["host"] == "a.test" else robots("Disallow: /")

    proxy = web.site(answer)
    urls = [f"http://{host}/p" for host in ("a.test", "a.test.b.test", "a.test", "a.test:81")]
    result = crawl([Request(url, meta={"proxy": proxy.url}, dont_filter=True) for url in urls])
    assert [hit.target for hit in proxy.pages] == ["http://a.test/p"] * 2
    assert len(result.errors) == 2


@pytest.mark.parametrize("on_disk", [False, True])
def test_priorities_are_kept_within_a_host_across_its_origins(web, tmp_path, on_disk):
    class Spider(Recorder):
        def parse(self, response):
            if len(seen := self.metas) < 2:
                seen[response.url] = None
                if len(seen) == 2:
                    for rank in (3, 1, 4, 2, 6, 5):
                        yield Request(f"{sites[rank % 2].url}/{rank}", priority=rank)

    sites = [web.site(delay(0.3))]
    sites.append(web.site(delay(0.3), host=sites[0].host))
    crawl([site.url for site in sites], Spider, JOBDIR=str(tmp_path / "job") if on_disk else None)
    hits = sorted(sites[0].pages + sites[1].pages, key=lambda hit: hit.at)
    assert [hit.path for hit in hits[2:]] == ["/6", "/5", "/4", "/3", "/2", "/1"]


def test_no_host_starves(web):
    class Endless(UntilDone):
        def parse(self, response):
            yield from super().parse(response)
            if response.url.startswith(greedy.url):
                yield Request(response.url + "x", priority=100)

    greedy, healthy = web.site(), web.site()
    arguments = {"healthy": healthy, "wanted": 10}
    result = crawl(greedy.urls(20) + healthy.urls(10), Endless, arguments, CONCURRENT_REQUESTS=1)
    assert result.reason == "done"


def test_the_queue_sleeps_rather_than_polls(web):
    class Counting(Scheduler):
        def next_request(self):
            calls.append(None)
            return super().next_request()

    calls = []
    crawl(web.site(delay(1)).urls(3), SCHEDULER=Counting)
    assert len(calls) < 50


def test_pages_are_crawled_while_start_requests_keep_coming(web):
    class Spider(UntilDone):
        async def start(self):
            for url in healthy.urls(10):
                yield Request(url)
            while len(healthy.pages) < 10 and next(spare, None):
                yield Request(slow.url, dont_filter=True)

    # Not endless, as Scrapy reads on without a pause once the crawl is closing.
    spare = iter(range(1, 100_000))
    slow, healthy = web.site(delay(200)), web.site()
    assert crawl((), Spider, {"healthy": healthy, "wanted": 10}).reason == "done"
    assert next(spare, None)


def test_an_error_among_the_start_requests_loses_none_and_is_logged_once(web, log, caplog):
    class Spider(Recorder):
        async def start(self):
            for url in site.urls(40):
                yield Request(url)
            raise ValueError

    site, log.expects_tracebacks = web.site(), True
    crawl((), Spider)
    assert len(site.pages) == 40
    assert caplog.text.count("Error while reading start") == 1


def test_the_crawl_goes_on_at_once_after_a_scheduler_drops_a_request(web):
    """Left to itself, the engine would ask again only after 5 s, and the crawl would time out."""

    class Dropping(Scheduler):
        def next_request(self):
            request = super().next_request()
            return None if request and "drop" in request.url else request

    site = web.site(routes={"/": page(*(f"/drop{number}" for number in range(30)))})
    result = crawl([f"{site.url}/"], SCHEDULER=Dropping)
    assert (result.reason, site.paths) == ("finished", ["/"])
