"""A `RedisSpider`'s start URLs, and the seeding of sites by a cluster."""

import json
from threading import Timer

import pytest
from scrapy import Request
from scrapy.exceptions import DontCloseSpider
from scrapy.utils.asyncio import call_later
from scrapy_redis.spiders import RedisSpider

from scrapy_robots_ext import SitemapSeedMixin
from scrapy_robots_ext.integrations.redis import seeding
from scrapy_robots_ext.integrations.redis.client import QueueClient
from scrapy_robots_ext.meta_keys import is_seed
from scrapy_robots_ext.wiring import Wiring

from ...support.cluster import worker_settings
from ...support.content import delay, page, robots, urlset
from ...support.crawling import Recorder, crawl, crawl_together
from ...support.programs import RedisServer
from ...support.server import Reply, redirect


class Fed(RedisSpider, Recorder):
    pass


class FedAndSeeded(SitemapSeedMixin, Fed):
    pass


class Seeded(SitemapSeedMixin, Recorder):
    pass


def push(server, *urls):
    server.rpush("recorder:start_urls", *(json.dumps({"url": url}) for url in urls))


def listing(web, count, rules=None):
    site = web.site(rules or robots())
    site.routes["/sitemap.xml"] = urlset(*site.urls(count))
    return site


def test_start_urls_are_taken_while_all_that_is_queued_waits(web, cluster, server):
    def home(hit):
        push(server, *later.urls(40))
        return page("/a", "/b")

    later, slow = web.site(), web.site(delay(200), {"/": home})
    push(server, slow.url + "/")
    crawl(spider=Fed, CLOSESPIDER_PAGECOUNT=41, **cluster)
    assert (len(slow.pages), len(later.pages)) == (1, 40)


def test_an_idle_spider_outlives_an_outage_of_redis(web, cluster, server, redis_server):
    class Interrupted(Fed):
        has_been_idle = False

        def spider_idle(self):
            if not self.has_been_idle:
                self.has_been_idle = True
                redis_server.stop()
                call_later(0.6, Wiring.of(self.crawler).engine.wake)
                call_later(1, come_back)
                raise DontCloseSpider
            super().spider_idle()

    def come_back():
        redis_server.start()
        push(server, site.url)

    site = web.site()
    assert len(crawl(spider=Interrupted, CLOSESPIDER_PAGECOUNT=1, **cluster).items) == 1


def test_pushed_urls_seed_their_site_once_for_the_whole_cluster(web, cluster, server):
    site = listing(web, 100)
    push(server, *site.urls(4, "/start"))
    # They close as soon as they are idle.
    worker = ((), FedAndSeeded, {"redis_batch_size": 1, "max_idle_time": -1}, cluster)
    crawl_together(worker, worker)
    push(server, f"{site.url}/late")
    crawl_together(worker)
    assert len(site.pages) == len(set(site.paths)) == 106


def test_workers_with_the_same_start_urls_share_the_seeds_of_one_reading(web, cluster):
    site = listing(web, 150)
    site.default = Reply(delay=0.02)
    results = crawl_together(*[([site.url + "/"], Seeded, (), cluster)] * 2)
    assert len(site.pages) == len(set(site.paths)) == 152
    assert [result.reason for result in results] == ["finished"] * 2


@pytest.mark.parametrize("is_killed", [False, True])
def test_another_worker_finishes_a_seeding_by_the_same_route(web, cluster, monkeypatch, is_killed):
    site = listing(web, 150)
    start = Request(site.url + "/", headers={"Authorization": "secret"})
    with monkeypatch.context() as patch:
        if is_killed:
            patch.setattr(seeding, "DEAD_AFTER", 2)
            heartbeat = seeding.SeedingClaims.heartbeat
            patch.setattr(
                seeding.SeedingClaims,
                "heartbeat",
                lambda self, seeded, **_: heartbeat(self, seeded),
            )
        crawl([start], Seeded, CLOSESPIDER_PAGECOUNT=3, **cluster)
    assert len(site.pages) < 50
    assert crawl([], Seeded, **cluster).reason == "finished"
    assert len(site.pages) - 1 == len(set(site.paths)) == 152
    assert {hit.headers.get("authorization") for hit in site.pages} == {"secret"}


def test_a_seed_that_the_filter_has_seen_is_in_redis_at_once(web, cluster, server, monkeypatch):
    """So a kill at any moment loses no seed that the next worker's filter would stop."""

    def submit(client, push, head=None):
        if head and is_seed(head.request):
            stored.append(server.zscore("recorder:requests", push.data) is not None)
        original(client, push, head)

    stored, original = [], QueueClient.submit
    monkeypatch.setattr(QueueClient, "submit", submit)
    crawl([listing(web, 5).url + "/"], Seeded, **cluster)
    assert stored == [True] * 5


@pytest.mark.usefixtures("redis_server")
def test_seeds_and_links_that_are_found_during_an_outage_are_fetched_once(web, tmp_path):
    def outage(hit):
        server.stop()
        restart.start()
        return page("/", "/a", "/a", "/p0")

    site = listing(web, 100)
    site.routes["/p5"] = outage
    with RedisServer("--appendonly", "yes", "--dir", tmp_path) as server:
        restart = Timer(1, server.start)
        no_retries = {"REDIS_PARAMS": {"retry_on_timeout": False}}
        result = crawl([site.url + "/"], Seeded, **worker_settings(server.url), **no_retries)
        restart.join()
    assert (result.reason, len(site.pages), len(set(site.paths))) == ("finished", 103, 103)


def test_a_worker_that_follows_the_start_page_to_www_repeats_no_seed(web, cluster, monkeypatch):
    def answer(hit):
        if hit.path == "/sitemap.xml":
            return urlset("http://www.shop.test/seed")
        if hit.target != "http://shop.test/":
            return page()
        return redirect("http://www.shop.test/") if has_moved else Reply(status=500, delay=0.1)

    proxy, has_moved = web.site(), False
    proxy.default = answer
    monkeypatch.setenv("http_proxy", proxy.url)
    cluster |= {"CONCURRENT_REQUESTS": 1, "RETRY_TIMES": 100}
    crawl(["http://shop.test/"], Seeded, CLOSESPIDER_ITEMCOUNT=1, **cluster)
    has_moved = True
    crawl([], Seeded, **cluster)
    assert proxy.paths.count("/seed") == 1


def test_the_next_run_of_a_finished_job_gets_new_pages_only(web, cluster):
    site = listing(web, 2)
    crawl([site.url + "/"], Seeded, **cluster)
    site.routes["/sitemap.xml"] = urlset(*site.urls(3))
    crawl([site.url + "/"], Seeded, **cluster)
    assert site.paths == ["/", "/p0", "/p1", "/p2", "/sitemap.xml", "/sitemap.xml"]


def test_workers_whose_sitemaps_are_out_of_reach_do_not_wait_for_each_other(web, cluster):
    sites = [web.site(robots(), {"/sitemap.xml": Reply(status=503)}) for _ in range(2)]
    settings = cluster | {"RETRY_TIMES": 0, "ROBOTS_LEARN_LIMITS": False}
    results = crawl_together(*(([site.url + "/"], Seeded, (), settings) for site in sites))
    assert "robots_deferred" in [result.reason for result in results]
