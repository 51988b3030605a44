"""Real crawls on scrapy-redis's scheduler, with nothing but the add-on line."""

import logging
import pickle
import subprocess
import sys

import pytest
import scrapy
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.queue import PriorityQueue

from scrapy_robots_ext.compat.requests import past_dupefilter
from scrapy_robots_ext.loop import sleep

from ...support.cluster import PLAIN_QUEUE, queued
from ...support.content import closed_hours, delay, page, robots
from ...support.crawling import Recorder, crawl, crawl_together
from ...support.latency import DistantRedis
from ...support.programs import ROOT
from ...support.server import Reply, in_turn, redirect

GAP = 0.1
KEY = "recorder:requests"


def test_a_paced_site_waits_in_redis_and_holds_up_no_other(web, cluster, server):
    def last_page(hit):
        waiting.append(queued(server))
        return page()

    waiting = []
    paced, free = web.site(delay(60)), web.site(routes={"/p29": last_page})
    crawl(paced.urls(40) + free.urls(30), CLOSESPIDER_PAGECOUNT=31, **cluster)
    assert (len(paced.pages), len(free.pages)) == (1, 30)
    assert waiting[0] >= queued(server) == 39


@pytest.mark.parametrize("naming", ["REDIS_URL", "REDIS_PORT", "REDIS_PARAMS"])
def test_two_machines_keep_one_pace_and_fetch_each_allowed_page_once(
    web, cluster, redis_server, monkeypatch, log, naming
):
    # No cache folder to share, and no ROBOTS_STORE.
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    address = {"host": "127.0.0.1", "port": redis_server.port, "db": 3}
    cluster |= {
        "REDIS_URL": {},
        "REDIS_PORT": {"REDIS_URL": None} | {f"REDIS_{k.upper()}": v for k, v in address.items()},
        "REDIS_PARAMS": {"REDIS_URL": None, "REDIS_PARAMS": address},
    }[naming]
    links = [f"/p{number}" for number in range(6)]
    sites = [web.site(delay(gap) + "Disallow: /p0") for gap in (GAP, 0, 0)]
    for site in sites:
        site.default = Reply(page(*links, *(each.url + "/" for each in sites)))
    starts = [site.url + "/" for site in sites]
    results = crawl_together(*[(starts, Recorder, (), cluster)] * 2)
    assert [site.paths for site in sites] == [["/", *links[1:]]] * 3
    assert min(sites[0].gaps) >= GAP
    assert [result.reason for result in results] == ["finished"] * 2
    assert ([len(site.fetches) for site in sites], log.warnings) == ([1] * 3, [])


def test_a_worker_stays_while_another_has_the_only_page(web, cluster, server):
    """Its flush would empty the duplicate filter, and the home page would be fetched again."""
    site = web.site(routes={"/": Reply(page("/", "/a", "/b"), delay=0.7)})
    worker = ([site.url + "/"], Recorder, (), cluster | {"SCHEDULER_PERSIST": False})
    crawl_together(worker, worker)
    assert site.paths == ["/", "/a", "/b"]
    assert server.keys("recorder:*") == []


def test_an_exchange_that_crosses_the_flush_leaves_no_page_marked_as_seen(web, cluster, server):
    from scrapy_redis.scheduler import Scheduler

    class Overtaken(Scheduler):
        def flush(self):
            super().flush()
            server.sadd(self.df.key, "a link that was on its way")

    crawl(web.site().urls(1), **cluster | {"SCHEDULER": Overtaken, "SCHEDULER_PERSIST": False})
    assert server.keys("recorder:*") == []


def test_a_queue_class_of_the_users_stays_and_is_paced(web, cluster, log):
    site = web.site(delay(GAP))
    crawl(site.urls(2), **cluster, **PLAIN_QUEUE)
    assert site.gaps[0] >= GAP
    assert log.count("Remove that setting") == 1


@pytest.mark.parametrize("gap", [0, 0.01])
def test_priorities_hold_within_a_site_and_equals_keep_their_order(web, cluster, gap):
    site = web.site(Reply(delay(gap), delay=0.3))
    priorities = [0, 5, -3, 5, 0, 100_000, 0, -3]
    requests = [
        scrapy.Request(url, priority=priority)
        for url, priority in zip(site.urls(8), priorities, strict=True)
    ]
    crawl(requests, CONCURRENT_REQUESTS=1, **cluster)
    assert [hit.path for hit in site.pages] == [f"/p{n}" for n in (5, 1, 3, 0, 4, 6, 2, 7)]


def test_no_site_starves_behind_high_priorities(web, cluster):
    big, small = web.site(latency=0.005), web.site()
    requests = [scrapy.Request(url, priority=9) for url in big.urls(60)]
    crawl([*small.urls(2), *requests], CONCURRENT_REQUESTS=1, **cluster)
    assert small.pages[-1].at < big.pages[-1].at


def test_forbidden_pages_between_paced_ones_are_refused(web, cluster):
    site = web.site(delay(0.05) + "Disallow: /*x")
    result = crawl([url + end for url in site.urls(5) for end in ("x", "", "xx")], **cluster)
    assert [hit.path for hit in site.pages] == [f"/p{number}" for number in range(5)]
    assert len(result.errors) == 10
    assert min(site.gaps) >= 0.05


def test_a_request_that_goes_back_to_a_distant_redis_keeps_its_place(web, cluster, redis_server):
    class Trickling(Recorder):
        """Keeps an exchange about the site's lane under way."""

        async def start(self):
            async for request in super().start():
                yield request
                await sleep(0.015)

    site = web.site(delay(0.02) + "Disallow: /*x")
    urls = [url + end for url in site.urls(15) for end in ("x", "", "xx")]
    with DistantRedis(redis_server, 0.03) as distant:
        crawl(urls, Trickling, **cluster | {"REDIS_URL": distant.url})
    assert [hit.path for hit in site.pages] == [f"/p{number}" for number in range(15)]


class Dropping(Recorder):
    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.dropped = []
        crawler.signals.connect(spider.drop, scrapy.signals.request_dropped)
        return spider

    def drop(self, request):
        self.dropped.append(request.url)


class OwnFilter(RFPDupeFilter):
    def request_seen(self, request):
        return request.url.endswith("/p2") or super().request_seen(request)


@pytest.mark.parametrize("own", [False, True])
def test_duplicates_are_dropped_counted_and_signalled_as_by_the_plain_queue(web, cluster, own):
    site = web.site()
    urls = site.urls(3)
    requests = [*urls, urls[0], scrapy.Request(urls[1], dont_filter=True, meta={"again": 1})]
    settings = cluster | ({"DUPEFILTER_CLASS": OwnFilter} if own else {})
    results = [
        crawl(requests, Dropping, SCHEDULER_FLUSH_ON_START=True, **settings, **queue)
        for queue in (PLAIN_QUEUE, {})
    ]
    assert site.paths == sorted(["/p0", "/p1", "/p1", "/p2"][: 4 - own] * 2)
    for result in results:
        assert sorted(result.spider.dropped) == [urls[0], urls[2]][: 1 + own]
        assert result.stats["scheduler/enqueued/redis"] == 4 - own
        assert result.stats["scheduler/dequeued/redis"] == 4 - own


def test_a_filters_own_fingerprints_are_used_even_as_bytes(web, cluster):
    class ByPath(RFPDupeFilter):
        def request_fingerprint(self, request):
            return b"\xff" + request.url.partition("?")[0].encode()

    site = web.site()
    crawl(site.urls(3, "/?"), **cluster | {"DUPEFILTER_CLASS": ByPath})
    assert site.paths == ["/?0"]


def test_a_plain_queue_is_drained_and_its_filter_still_holds(web, cluster, server):
    sites = [web.site(delay(0.01)), web.site()]
    urls = sites[0].urls(5) + sites[1].urls(230)
    plain, seen = (
        PriorityQueue(server, Recorder(), KEY),
        RFPDupeFilter(server, "recorder:dupefilter"),
    )
    for request in map(scrapy.Request, urls):
        seen.request_seen(request)
        plain.push(request)
    assert crawl(urls[:9], **cluster).reason == "finished"
    assert (
        [len(set(site.paths)) for site in sites] == [len(site.pages) for site in sites] == [5, 230]
    )
    assert (len(plain), queued(server)) == (0, 0)


def test_a_request_that_cannot_be_read_is_reported_and_the_rest_go_on(web, cluster, server, log):
    site = web.site()
    server.zadd(KEY, {b"not a pickle": 0, pickle.dumps({"url": site.url, "callback": "gone"}): 0})
    crawl(site.urls(2), **cluster)
    assert site.paths == ["/p0", "/p1"]
    assert log.count("cannot be read", logging.ERROR) == 2


def test_deferred_requests_stay_in_a_persistent_queue_for_the_next_run(web, cluster, server, log):
    site = web.site(in_turn(robots(closed_hours()), robots()))
    first = crawl(site.urls(3), **cluster)
    assert (first.reason, first.errors, queued(server)) == ("robots_deferred", [], 3)
    assert log.count("3 requests for 127", logging.ERROR) == 1
    assert crawl(ROBOTS_CACHE_TTL=0.001, **cluster).reason == "finished"
    assert site.paths == ["/p0", "/p1", "/p2"]


def test_without_persistence_they_fail_and_nothing_is_left_in_redis(web, cluster, server):
    site, other = web.site(robots(closed_hours())), web.site()
    result = crawl(site.urls(20) + other.urls(2), **cluster | {"SCHEDULER_PERSIST": False})
    assert (result.reason, len(result.errors), len(other.pages)) == ("robots_deferred", 20, 2)
    assert server.keys("recorder:*") == []


def test_closing_a_busy_worker_keeps_every_request_or_flushes_them_all(web, cluster, server):
    site = web.site()
    site.default = lambda hit: page(f"{hit.path}a", f"{hit.path}b")
    crawl([site.url + "/"], CLOSESPIDER_PAGECOUNT=30, **cluster)
    assert queued(server) == len(site.pages) + 1
    crawl(CLOSESPIDER_PAGECOUNT=30, **cluster | {"SCHEDULER_PERSIST": False})
    assert len(set(site.paths)) == len(site.pages) >= 60
    assert server.keys("recorder:*") == []


def test_the_key_settings_and_flushing_on_start_keep_their_meaning(web, cluster, server):
    closed, site = web.site(robots(closed_hours())), web.site()
    keys = {"SCHEDULER_QUEUE_KEY": "q[%(spider)s]", "SCHEDULER_DUPEFILTER_KEY": "seen"}
    crawl(closed.urls(2) + site.urls(1), **cluster, **keys)
    assert (server.keys("recorder:*"), server.scard("seen")) == ([], 3)
    assert server.hget("q[recorder]:robots:state", "size") == b"2"
    result = crawl(site.urls(1), SCHEDULER_FLUSH_ON_START=True, **cluster, **keys)
    assert (result.reason, site.paths) == ("finished", ["/p0", "/p0"])


class Text:
    @staticmethod
    def dumps(value):
        return pickle.dumps(value).hex()

    @staticmethod
    def loads(text):
        return pickle.loads(bytes.fromhex(text))


def test_a_serialiser_of_text_and_urls_of_other_schemes_work(web, cluster):
    site = web.site(delay(0.01))
    own = {"SCHEDULER_SERIALIZER": Text, "REDIS_DECODE_RESPONSES": True}
    assert len(crawl([*site.urls(3), "data:,x"], **cluster, **own).items) == 4


def test_a_request_that_starts_over_passes_the_filter_but_its_redirect_does_not(web, cluster):
    class StartOver:
        def process_request(self, request):
            if request.url.endswith("/again") and not seen:
                seen.append(request)
                return past_dupefilter(request)
            return None

    seen, site = [], web.site(routes={"/again": redirect("/p0")})
    crawl([*site.urls(1), f"{site.url}/again"], DOWNLOADER_MIDDLEWARES={StartOver: 1}, **cluster)
    assert site.paths == ["/again", "/p0"]


def test_a_queue_of_a_later_release_is_refused_untouched(cluster, server, log):
    log.expects_tracebacks = True
    server.hset(f"{KEY}:robots:state", "version", 2)
    with pytest.raises(Exception, match="later release"):
        crawl(SCHEDULER_FLUSH_ON_START=True, **cluster)
    assert server.exists(f"{KEY}:robots:state")


def test_a_project_without_scrapy_redis_imports_no_redis():
    code = """
import sys, scrapy.crawler
process = scrapy.crawler.CrawlerProcess({"ADDONS": {"scrapy_robots_ext.Addon": 100},
    "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False})
process.crawl(scrapy.Spider, name="empty")
process.start()
loaded = set(sys.modules)
print("scrapy_robots_ext.pqueues" in loaded, {"redis", "scrapy_redis"} & loaded)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "True set()\n"
