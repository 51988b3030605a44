"""Crawlers in one process that share a store, and stores that fail."""

import time

import pytest

from scrapy_robots_ext.store.sqlite import SqliteStore

from ..support.content import delay, page, robots
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply

GAP = 0.2


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite://{tmp_path}/store.db"


@pytest.mark.parametrize("named", [False, True])
def test_two_crawlers_keep_one_pace(web, sqlite, queue, named):
    site = web.site(Reply(delay(GAP), delay=0.2))
    settings = {"ROBOTS_STORE": sqlite if named else None, **queue}
    crawl_together(*((site.urls(3, prefix), Recorder, (), settings) for prefix in ("/a", "/b")))
    assert (len(site.pages), len(site.fetches)) == (6, 1 if named else 2)
    assert min(site.gaps) >= GAP


def test_a_pause_is_shared(web):
    site = web.site(routes={"/p0": Reply(status=429, headers={"Retry-After": "7200"})})
    crawl(site.urls(1))
    assert crawl([f"{site.url}/other"]).reason == "robots_deferred"
    assert site.paths == ["/p0"]


@pytest.mark.parametrize("status", [403, 503])
def test_a_new_job_falls_back_on_the_last_good_copy(web, sqlite, status):
    site = web.site(robots("Disallow: /p0"))
    crawl([f"{site.url}/first"], ROBOTS_STORE=sqlite)
    site.routes["/robots.txt"] = Reply(status=status)
    crawl(site.urls(2), ROBOTS_STORE=sqlite, ROBOTS_CACHE_TTL=0.001)
    assert site.paths == ["/first", "/p1"]
    assert len(site.fetches) > 1


def test_a_403_never_enters_the_store(web, sqlite):
    site = web.site(Reply(status=403))
    crawl([f"{site.url}/first"], ROBOTS_STORE=sqlite)
    site.routes["/robots.txt"] = robots("Disallow: /")
    crawl(site.urls(1), ROBOTS_STORE=sqlite)
    assert site.paths == ["/first"]


@pytest.mark.parametrize(
    "address",
    ["redis://:secret@127.0.0.1:1/0", "redis://:secret/x@127.0.0.1:1", "sqlite:///dev/null/store"],
)
def test_a_store_that_cannot_be_opened_stops_the_crawl_without_its_password(address):
    with pytest.raises(Exception, match=r"ROBOTS_STORE .* cannot be opened") as error:
        crawl(ROBOTS_STORE=address)
    assert "secret" not in str(error.value)


def test_a_cache_folder_that_cannot_be_written_brings_one_warning(web, log, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    site = web.site(delay(GAP))
    crawl(site.urls(2))
    assert site.gaps[0] >= GAP
    assert log.count("keeps its pace alone") == len(log.warnings) == 1


def test_while_the_store_is_away_paced_hosts_wait_and_others_go_on(web, redis_server, tmp_path):
    def stop_store(hit):
        redis_server.stop()
        return page(*other.urls(3), *paced.urls(3))

    other, paced = web.site(), web.site(delay(GAP), {"/": stop_store})
    settings = {"ROBOTS_STORE": redis_server.url, "JOBDIR": str(tmp_path / "job")}
    assert (
        crawl([f"{paced.url}/"], ROBOTS_UNREACHABLE_WAIT=1, **settings).reason == "robots_deferred"
    )
    assert (len(paced.pages), len(other.pages)) == (1, 3)
    redis_server.start()
    crawl(**settings)
    assert len(paced.pages) == 4


def test_more_files_are_looked_up_in_one_visit_than_are_fetched_at_once(web, sqlite, monkeypatch):
    def slow_read(store, keys, cursor):
        time.sleep(0.1)
        reads.append(sum(key.startswith("file ") for key in keys))
        return read(store, keys, cursor)

    monkeypatch.setattr("scrapy_robots_ext.fetch.fetcher._AT_ONCE", 5)
    monkeypatch.setattr("scrapy_robots_ext.fetch.fetcher._STALLS_AFTER", 60)
    sites = [web.site(Reply("", delay=0.05)) for _ in range(40)]
    reads, read = [], SqliteStore.read
    monkeypatch.setattr(SqliteStore, "read", slow_read)
    for _ in range(2):
        crawl([site.url for site in sites], ROBOTS_STORE=sqlite, CONCURRENT_REQUESTS=5)
    assert {(len(site.fetches), len(site.pages)) for site in sites} == {(1, 2)}
    assert max(reads) >= 10
    hits = [site.fetches[0] for site in sites]
    assert max(sum(other.at <= hit.at < other.replied_at for other in hits) for hit in hits) <= 5
