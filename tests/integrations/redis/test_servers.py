"""A Redis that is full, and one that is reached through Sentinel."""

import socket

import pytest
import redis
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.scheduler import Scheduler

from scrapy_robots_ext.store.backends import Row, StoreError
from scrapy_robots_ext.store.redis import RedisStore

from ...support.cluster import queued
from ...support.content import delay, page, urlset
from ...support.crawling import Recorder, crawl, crawl_together
from ...support.programs import RedisServer
from ...support.seeding import MAP, Seeded
from ...support.server import Reply


def growing_site(web, cluster, server, on_page=lambda: None):
    """Fill Redis with 300 pages that each link to one more."""

    def reply(hit):
        on_page()
        return page(hit.path.replace("p", "q"))

    site = web.site(routes={"/": page(*(f"/p{number}" for number in range(300)))})
    site.default = reply
    crawl([f"{site.url}/"], CLOSESPIDER_PAGECOUNT=1, **cluster)
    server.config_set("maxmemory", 1)
    return site


def test_a_worker_empties_a_full_redis_before_it_adds_to_it(web, cluster, server, log):
    sizes = []
    site = growing_site(web, cluster, server, lambda: sizes.append(queued(server)))
    assert crawl(**cluster).reason == "finished"
    assert len(set(site.paths)) == len(site.pages) == 601
    assert sizes[150] < 200
    assert log.count("Redis is full") == len(log.warnings) == 1


def test_a_crawl_that_outgrows_redis_loses_nothing(web, cluster, server, log):
    class Bulky(Recorder):
        def parse(self, response):
            yield from response.follow_all(css="a", meta={"padding": "x" * 20_000})

    def reply(hit):
        return page(*(hit.path + letter for letter in "abcdefgh" if len(hit.path) < 4))

    site = web.site()
    site.default = reply
    # The 512 deepest requests take 10 MB.
    limit = server.info("memory")["used_memory"] + 3_000_000
    server.config_set("maxmemory", limit)
    assert crawl([f"{site.url}/"], Bulky, **cluster).reason == "finished"
    assert len(set(site.paths)) == len(site.pages) == 1 + 8 + 64 + 512
    assert log.count("Redis is full") == 1


def test_a_worker_that_is_stopped_leaves_its_new_requests_in_a_full_redis(web, cluster, server):
    site = growing_site(web, cluster, server)
    crawl(CLOSESPIDER_PAGECOUNT=80, **cluster)
    assert queued(server) > 250
    crawl(**cluster)
    assert len(set(site.paths)) == len(site.pages) == 601


@pytest.mark.parametrize("spider", [Recorder, Seeded])
def test_a_worker_starts_on_a_full_redis_and_keeps_the_pace(web, cluster, server, spider):
    server.config_set("maxmemory", 1)
    routes = {"/": page("/", "/a", "/b"), "/map.xml": urlset("/a", "/c")}
    site = web.site(delay(0.05) + MAP, routes)
    assert crawl([f"{site.url}/"], spider, **cluster).reason == "finished"
    assert site.paths == ["/", "/a", "/b"] + ["/c", "/map.xml"] * (spider is Seeded)
    assert min(site.gaps) >= 0.05


@pytest.mark.parametrize("late", [0, 0.3])
def test_one_worker_reads_the_sitemap_that_a_start_page_links_to(web, cluster, log, late):
    start = Reply('<html><link rel="sitemap" href="/all.xml">', delay=late)
    site = web.site(routes={"/": start, "/all.xml": urlset("/a")})
    results = crawl_together(*[([f"{site.url}/"], Seeded, (), cluster)] * 2)
    assert [result.reason for result in results] == ["finished"] * 2
    assert (site.paths.count("/all.xml"), site.paths.count("/a")) == (1, 1)


@pytest.fixture
def sentinel(redis_server, tmp_path, monkeypatch):
    """A client of a real Sentinel. Dialling Redis's default port fails the test."""

    class SentinelServer(RedisServer):
        program = ("redis-server", tmp_path / "sentinel.conf", "--sentinel")

    def getaddrinfo(host, port, *args, **kwargs):
        assert port != 6379
        return real(host, port, *args, **kwargs)

    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    config = f"sentinel monitor crawl 127.0.0.1 {redis_server.port} 1\n"
    (tmp_path / "sentinel.conf").write_text(config)
    with SentinelServer() as process:
        yield redis.Sentinel([("127.0.0.1", process.port)])


@pytest.mark.parametrize("given_by", ["redis_cls", "scheduler"])
def test_workers_share_a_pace_through_sentinel(web, cluster, server, sentinel, log, given_by):
    class OwnClient(Scheduler):
        @classmethod
        def from_settings(cls, settings):
            client, queue = sentinel.master_for("crawl"), settings["SCHEDULER_QUEUE_CLASS"]
            return cls(client, True, queue_cls=queue, dupefilter=RFPDupeFilter(client, "seen"))

    if given_by == "redis_cls":
        cluster["REDIS_PARAMS"] = {"redis_cls": lambda **_: sentinel.master_for("crawl")}
    else:
        cluster["SCHEDULER"] = OwnClient
    site = web.site(delay(0.05))
    crawl_together(*[(site.urls(4), Recorder, (), cluster | {"REDIS_URL": None})] * 2)
    assert (len(site.pages), log.warnings) == (4, [])
    assert min(site.gaps) >= 0.05
    assert server.exists("scrapy-robots-ext:version")


def test_the_store_follows_sentinel_to_a_new_primary(sentinel, redis_server):
    store = RedisStore(sentinel.master_for("crawl").connection_pool)
    with RedisServer() as promoted:
        redis_server.stop()
        sentinel.sentinel_remove("crawl")
        sentinel.sentinel_monitor("crawl", "127.0.0.1", promoted.port, 1)
        with pytest.raises(StoreError):
            store.read(["a"], 0)
        store.write({"a": Row("1", 60)}, {}, {})
        assert redis.from_url(promoted.url).get("scrapy-robots-ext:a") == b"1"
    store.close()
