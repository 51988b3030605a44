"""A history beside a duplicate filter that outlives the run, in a JOBDIR or in Redis."""

import json

import pytest
import redis
from scrapy.dupefilters import RFPDupeFilter
from scrapy_redis.spiders import RedisSpider

from scrapy_robots_ext import SitemapSeedMixin

from ..support.cluster import PLAIN_QUEUE, worker_settings
from ..support.content import page
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply
from .runs import Shop, dated


class Subclassed(RFPDupeFilter):
    def request_seen(self, request):
        return super().request_seen(request)


class Products(Shop):
    def parse(self, response):
        yield from response.follow_all(css="a[href*=list]")
        yield from response.follow_all(css="a[href*=p]", callback=self.product)

    def product(self, response):
        yield {"url": response.url}


@pytest.fixture(params=["JOBDIR", "Redis", "plain Redis queue"])
def kept(request, tmp_path):
    if request.param == "JOBDIR":
        return {"JOBDIR": str(tmp_path / "job")}
    settings = worker_settings(request.getfixturevalue("redis_server").url)
    return settings if request.param == "Redis" else settings | PLAIN_QUEUE


def test_each_days_changes_reach_their_callbacks_through_one_filter(runs, kept):
    runs.site.routes |= {"/": page("/list"), "/list": page("/p1", "/p2", "/list")}
    for day in (1, 2, 3):
        runs.edit("/p1", "/a")
        runs.list(dated("/p1", day), dated("/p2", 1), dated("/a", day), dated("/b", 1))
        asked = runs.run(Products, **kept)
        if day > 1:
            assert asked == ["/a", "/list", "/p1", "/p1"]
            assert runs.result.items == [{"url": f"{runs.site.url}/p1"}]


def test_a_filter_of_the_users_lets_the_changed_pages_through(runs, tmp_path):
    runs.site.routes["/list"] = page("/p1")
    for day in (1, 2):
        runs.edit("/p1")
        runs.list(dated("/list", 1), dated("/p1", day))
        runs.run(Products, JOBDIR=str(tmp_path / "job"), DUPEFILTER_CLASS=Subclassed)
        assert runs.result.items == [{"url": f"{runs.site.url}/p1"}]


def test_a_run_that_is_stopped_and_resumed_fetches_each_page_once(runs, kept):
    paths = [f"/{number}" for number in range(150)]
    for day in (1, 2):
        runs.edit(*paths)
        runs.list(*(dated(path, day) for path in paths))
        first = runs.run(CLOSESPIDER_PAGECOUNT=10, CONCURRENT_REQUESTS=1, **kept)
        assert len(first) < 150
        assert sorted(first + runs.run(**kept)) == sorted(paths)
    assert runs.run(**kept) == []


def test_workers_that_share_the_file_all_have_their_pages_remembered(runs, redis_server):
    def serve(hit):
        return Reply(page(*paths[:20], f"<p>{runs.body(hit.path)}</p>"), delay=0.01)

    def run():
        runs.site.hits.clear()
        settings = worker_settings(redis_server.url) | {"CONCURRENT_REQUESTS": 2}
        results = crawl_together(
            *[([runs.site.url + "/"], Shop, {"sitemap_history": runs.path}, settings)] * 2
        )
        fetched = sum(
            each.stats[f"robots/history/{name}"] for each in results for name in ("new", "changed")
        )
        gone.extend(url for each in results for url in each.spider.sitemap_gone)
        return [path for path in runs.site.paths if path.startswith("/p")], fetched

    paths, gone = [f"/p{number}" for number in range(80)], []
    runs.remove("/left")
    runs.site.routes |= dict.fromkeys(["/", *paths], serve)
    runs.list(*(dated(path, 1) for path in [*paths, "/left"]))
    assert run()[0] == sorted(paths)
    assert run() == ([], 0)
    runs.edit(*paths[::2])
    runs.list(*(dated(path, 1 + runs.versions[path]) for path in paths))
    assert run() == (sorted(paths[::2]), 40)
    assert (run(), gone) == (([], 0), [f"{runs.site.url}/left"])


def test_a_redis_spider_gets_the_changes_of_a_site_that_is_pushed_again(runs, redis_server):
    class Fed(SitemapSeedMixin, RedisSpider, Recorder):
        # It closes as soon as it is idle.
        max_idle_time = -1

    def run(day):
        runs.site.hits.clear()
        runs.edit("/a")
        runs.list(dated("/a", day), dated("/b", 1))
        with redis.Redis.from_url(redis_server.url) as server:
            server.rpush("recorder:start_urls", json.dumps({"url": f"{runs.site.url}/"}))
        crawl((), Fed, {"sitemap_history": runs.path}, **worker_settings(redis_server.url))
        return runs.site.paths

    assert run(1) == ["/", "/a", "/b", "/sitemap.xml"]
    assert run(2) == ["/", "/a", "/sitemap.xml"]
