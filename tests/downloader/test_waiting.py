"""Waiting loses nothing."""

import json
import os
from pathlib import Path

import pytest
from scrapy import Request, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider

from scrapy_robots_ext import WaitTooLong

from ..support.content import closed_hours, delay, page, robots
from ..support.crawling import STOCK_QUEUE, Recorder, crawl
from ..support.server import Reply, in_turn
from .test_pacing import Downloading


@pytest.fixture
def job(tmp_path):
    return {"JOBDIR": str(tmp_path / "job"), "ROBOTS_STORE": "memory://"}


class StopsEarly(Recorder):
    def parse(self, response):
        yield from super().parse(response)
        raise CloseSpider("stopped")


def test_requests_outlast_the_limit_while_the_crawl_has_other_work(web):
    late = web.site(in_turn(Reply(status=503), Reply(status=503), robots()))
    busy = web.site()
    busy.default = lambda hit: Reply(page() if late.pages else page(hit.path + "x"), delay=0.1)
    result = crawl([*late.urls(3), f"{busy.url}/"], ROBOTS_UNREACHABLE_WAIT=0)
    assert (len(late.pages), result.errors) == (3, [])


def test_work_that_arrives_on_idle_counts_as_other_work(web):
    class Feeding(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.feed, signals.spider_idle)
            yield Request(late.url, errback=self.failed)

        def feed(self):
            if not late.pages:
                self.crawler.engine.crawl(Request(other.url, dont_filter=True))
                raise DontCloseSpider

    late, other = web.site(in_turn(Reply(status=503), robots())), web.site(latency=0.1)
    assert crawl(spider=Feeding, ROBOTS_UNREACHABLE_WAIT=0).errors == []
    assert len(late.pages) == 1


def test_a_time_beyond_the_limit_is_not_waited_for(web, log, queue):
    site = web.site(robots(closed_hours()))
    result = crawl(site.urls(3), **queue)
    assert site.pages == []
    assert [type(error) for error in result.errors] == [WaitTooLong] * 3
    assert "Visit-time" in repr(result.errors[0])
    assert result.reason == "robots_deferred"
    assert len(log.warnings) == 1
    assert site.host in log.warnings[0]
    assert ":00:00 UTC" in log.warnings[0]


def test_a_crawl_that_left_pages_behind_says_so_whatever_else_it_fetched(web):
    busy = web.site(routes={"/p0": Reply(status=429, headers={"Retry-After": "7200"})})
    result = crawl([*busy.urls(1), web.site().url])
    assert "Retry-After" in repr(result.errors[0])
    assert (len(busy.pages), result.reason) == (1, "robots_deferred")


def test_download_async_fails_within_the_same_limits(web):
    site, closed = web.site(), web.site(robots(closed_hours()))
    result = crawl(site.urls(1), Downloading, {"extra": f"{closed.url}/"})
    assert [type(error) for error in result.errors] == [WaitTooLong]


@pytest.mark.parametrize(
    "trouble",
    [Reply(status=503), Reply(fault="hang"), robots(closed_hours())],
    ids=["outage", "hang", "closed"],
)
def test_a_jobdir_job_fetches_every_page_on_its_next_run(web, log, job, trouble):
    site, healthy = web.site(trouble), web.site()
    urls = site.urls(4) + healthy.urls(2)
    first = crawl(urls, ROBOTS_UNREACHABLE_WAIT=0.8, ROBOTS_TIMEOUT=0.5, **job)
    assert (first.reason, first.errors, site.pages) == ("robots_deferred", [], [])
    assert log.count(f"4 requests for {site.host} stay in the queue") == 1
    site.routes["/robots.txt"] = robots()
    assert crawl(urls, **job).reason == "finished"
    assert (len(site.pages), len(healthy.pages)) == (4, 2)


def test_requests_that_cannot_be_stored_reach_their_errback(web, job):
    site = web.site(robots(closed_hours()))
    result = crawl([Request(f"{site.url}/", lambda response: None), *site.urls(1)], **job)
    assert (len(result.errors), result.reason) == (1, "robots_deferred")


def test_a_stopped_job_loses_nothing_and_is_not_early_after_a_quick_restart(web, job, queue):
    site = web.site(delay(0.6))
    first = crawl(site.urls(4), StopsEarly, **job, **queue)
    assert first.errors == []
    assert len(site.pages) < 4
    crawl(site.urls(4), **job, **queue)
    assert site.paths == ["/p0", "/p1", "/p2", "/p3"]
    assert min(site.gaps) >= 0.6


def test_closing_never_waits_for_a_turn_or_a_fetch(web, job, queue):
    paced, hung = web.site(delay(250)), web.site(Reply(fault="hang"))
    crawl(paced.urls(3) + hung.urls(3), StopsEarly, ROBOTS_TIMEOUT=500, **job, **queue)
    paced.routes["/robots.txt"] = hung.routes["/robots.txt"] = robots()
    crawl(**job, **queue)
    assert paced.paths == hung.paths == ["/p0", "/p1", "/p2"]


class QueueWithoutPeek(list):
    push = list.append

    @classmethod
    def from_crawler(cls, crawler, key):
        return cls()

    def close(self):
        pass


@pytest.mark.parametrize(
    "downstream",
    [
        {"SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleLifoDiskQueue"},
        {"SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleFifoDiskQueue"},
        {"JOBDIR": None, "SCHEDULER_MEMORY_QUEUE": QueueWithoutPeek},
    ],
    ids=["lifo", "fifo", "custom"],
)
def test_looking_at_a_waiting_hosts_next_request_does_not_harm_its_queue(web, job, downstream):
    routes = {"/": page("/a", "/b"), "/a": page("/c"), "/b": page("/d")}
    site = web.site(delay(0.05), routes)
    crawl([f"{site.url}/"], **job | downstream)
    assert site.paths == ["/", "/a", "/b", "/c", "/d"]


PLAIN_QUEUE = {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}


@pytest.mark.parametrize(
    ("writer", "reader"),
    [
        ({"ADDONS": {}}, {}),
        ({"ADDONS": {}, **PLAIN_QUEUE}, {}),
        ({}, {"ADDONS": {}, **STOCK_QUEUE}),
    ],
    ids=["from default", "from plain", "back to default"],
)
def test_a_job_directory_moves_between_our_queue_and_scrapys(web, job, writer, reader):
    sites = [web.site(latency=0.04), web.site(latency=0.04)]
    requests = [Request(url, meta={"download_slot": "one"}) for s in sites for url in s.urls(10)]
    crawl(requests, StopsEarly, CONCURRENT_REQUESTS=1, **job, **writer)
    assert sum(len(site.pages) for site in sites) < 20
    crawl(requests, **job, **reader)
    assert [len(site.pages) for site in sites] == [10, 10]


def test_a_version_1_pace_file_is_obeyed(web, tmp_path, job):
    site = web.site()
    (tmp_path / "job").mkdir()
    saved = {"version": 1, "ended": {"other.test": [0, 5]}, "paused": {site.host: 4e9}}
    (tmp_path / "job" / "robots-pace.json").write_text(json.dumps(saved))
    assert (crawl(site.urls(1), **job).reason, site.hits) == ("robots_deferred", [])


def test_a_jobdir_keeps_few_files_open_however_many_sites_wait(web, job, monkeypatch):
    class Spider(Recorder):
        def parse(self, response):
            yield from super().parse(response)
            paths = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
            open_files.append(sum("requests.queue/" in path for path in paths))
            if len(open_files) == 20:
                raise CloseSpider("stopped")

    monkeypatch.setattr("scrapy_robots_ext.pqueues.most_on_disk", lambda: 3)
    open_files, sites = [], [web.site(routes={"/p0": page("/a", "/b")}) for _ in range(20)]
    urls = [url for site in sites for url in site.urls(2)]
    assert [crawl(urls, Spider, **job).reason for _ in range(2)] == ["stopped", "finished"]
    assert [site.paths for site in sites] == [["/a", "/b", "/p0", "/p1"]] * 20
    assert 0 < max(open_files) <= 9
