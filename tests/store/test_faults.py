"""Crawls whose store refuses writes, hangs, is locked, is damaged or is deleted."""

import json
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest
import redis
from scrapy import signals

from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.store.sharing import open_sqlite

from ..support.content import delay, page
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.jobs import StoreJob
from ..support.server import Reply

GAP = 0.2
DAY = 86400


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    package = "scrapy_robots_ext.store"
    monkeypatch.setattr(f"{package}.transaction.RECOVERY", 0.6)
    monkeypatch.setattr(f"{package}.sqlite._BUSY_TIMEOUT", 0.3)
    monkeypatch.setattr(f"{package}.redis._TIMEOUT", 1.0)


@pytest.fixture
def default_store(tmp_path):
    path = tmp_path / "cache" / "scrapy-robots-ext" / "turns.sqlite"
    open_sqlite(path, is_cache=True).close()
    return path


@pytest.fixture
def locker(default_store):
    options = {"isolation_level": None, "check_same_thread": False}
    with closing(sqlite3.connect(default_store, **options)) as database:
        yield database


def two_jobs(site, pages, **settings):
    jobs = ((site.urls(pages, prefix), Recorder, (), settings) for prefix in ("/a", "/b"))
    assert [result.reason for result in crawl_together(*jobs)] == ["finished"] * 2
    assert len(site.pages) == 2 * pages
    assert min(site.gaps) >= GAP


def at_page(site, number, action):
    def reply(hit):
        if len(site.pages) == number:
            action()
        return Reply()

    site.default = reply


@pytest.mark.parametrize("fault", ["replica", "hang", "locked"])
def test_a_store_that_takes_no_writes_ends_the_crawl_with_every_request_accounted_for(
    web, request, fault
):
    if fault == "locked":
        locker, address = request.getfixturevalue("locker"), None
    else:
        server = request.getfixturevalue("redis_server")
        address = server.url

    def fail(hit):
        if fault == "locked":
            locker.execute("BEGIN IMMEDIATE")
        elif fault == "hang":
            server.process.send_signal(signal.SIGSTOP)
        else:
            # It follows itself, and so never has a primary.
            with redis.from_url(address) as client:
                client.execute_command("REPLICAOF", "127.0.0.1", server.port)
        return page(*other.urls(3), *paced.urls(3))

    other, paced = web.site(), web.site(delay(GAP), {"/": fail})
    result = crawl([f"{paced.url}/"], ROBOTS_STORE=address, ROBOTS_UNREACHABLE_WAIT=0.6)
    assert (result.reason, len(paced.pages), len(other.pages)) == ("robots_deferred", 1, 3)
    assert [error.reason for error in result.errors] == ["store"] * 3


def test_jobs_that_start_on_a_locked_store_share_it_once_it_is_free(web, locker, log):
    def free(hit):
        locker.execute("COMMIT")
        return Reply()

    locker.execute("BEGIN IMMEDIATE")
    site, other = web.site(delay(GAP)), web.site(routes={"/p0": Reply(page("/free"), delay=1)})
    other.routes["/free"] = free
    jobs = (site.urls(3, "/a") + other.urls(1), site.urls(3, "/b"))
    crawl_together(*((urls, Recorder, (), {}) for urls in jobs))
    assert len(site.pages) == 6
    assert site.pages[0].at > other.pages[1].at
    assert min(site.gaps) >= GAP
    assert not log.count("keeps its pace alone")


def test_a_stored_pause_is_kept_by_a_job_that_starts_on_a_locked_store(web, locker):
    site = web.site(routes={"/p0": Reply(status=429, headers={"Retry-After": "7200"})})
    crawl(site.urls(1))
    locker.execute("BEGIN IMMEDIATE")
    assert crawl([f"{site.url}/other"]).reason == "robots_deferred"
    assert site.paths == ["/p0"]


DAMAGES = {
    "not a database": lambda data: b"garbage " * 1000,
    "cut short": lambda data: data[:5000],
    "later pages": lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_default_store_is_replaced_and_shared(web, default_store, log, damage):
    default_store.write_bytes(DAMAGES[damage](default_store.read_bytes()))
    two_jobs(web.site(delay(GAP)), 2)
    assert log.count("is started anew") >= 1
    assert not log.count("keeps its pace alone")


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_store_that_the_user_named_is_left_as_it_is(default_store, damage):
    default_store.write_bytes(data := DAMAGES[damage](default_store.read_bytes()))
    with pytest.raises(Exception, match=r"ROBOTS_STORE .* cannot be opened"):
        crawl(ROBOTS_STORE=f"sqlite://{default_store}")
    assert default_store.read_bytes() == data


def test_jobs_go_on_sharing_when_the_cache_folder_is_deleted(web, default_store, tmp_path):
    def delete():
        # In one step, as the jobs make the folder again at once.
        shutil.rmtree((tmp_path / "cache").rename(tmp_path / "deleted"))

    at_page(site := web.site(delay(GAP)), 2, delete)
    two_jobs(site, 3)
    with closing(open_sqlite(default_store)) as store:
        assert store.keys("turn ") == [f"turn {site.host}"]


def test_jobs_go_on_sharing_when_redis_is_emptied(web, redis_server):
    with redis.from_url(redis_server.url) as client:
        at_page(site := web.site(delay(GAP), latency=0.1), 2, client.flushall)
        two_jobs(site, 3, ROBOTS_STORE=redis_server.url)


@pytest.mark.parametrize("step", [3600, -3600])
def test_the_default_stores_clock_does_not_step_with_the_wall_clock(
    default_store, monkeypatch, step
):
    if not os.path.exists("/proc/sys/kernel/random/boot_id"):
        pytest.skip("only Linux has a clock for all jobs that nobody can set")
    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + step)
    with closing(open_sqlite(default_store)) as store:
        assert abs(store.read([], 0).now - wall()) < 60


def test_a_job_that_froze_with_a_turn_asks_again_before_it_sends(web, default_store, monkeypatch):
    class Freezing(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.freeze, signals.request_reached_downloader)
            async for request in super().start():
                yield request

        def freeze(self, request):
            if request.url.endswith("/p0") and not other_ended:
                with closing(open_sqlite(default_store)) as store:
                    other = StoreJob(store, Clock())
                    while wait := other.leases.lease_wait(site.host, GAP):
                        if wait.pursue:
                            wait.pursue()
                        other.sync()
                        time.sleep(0.01)
                    other_ended.append(time.monotonic())
                    other.leases.give_back(site.host, was_sent=True)
                    other.sync()

    monkeypatch.setattr("scrapy_robots_ext.store.turns.LEASE", 0.9)
    monkeypatch.setattr("scrapy_robots_ext.store.leases._GOOD_FOR", 0.6)
    site, other_ended = web.site(delay(GAP)), []
    crawl(site.urls(1), Freezing)
    assert site.pages[0].at >= other_ended[0] + GAP


def resume(site, jobdir, text, *, age=0):
    path = jobdir / "robots-pace.json"
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)
    return crawl(site.urls(1), JOBDIR=str(jobdir), ROBOTS_STORE="memory://")


@pytest.mark.parametrize("text", ["", '{"version": 1, "ended": {"127.', "\0\0\0", "[]"])
def test_a_job_with_a_damaged_pace_file_resumes_after_one_whole_delay(web, tmp_path, log, text):
    site, began = web.site(delay(0.5)), time.monotonic()
    assert resume(site, tmp_path, text).reason == "finished"
    assert site.pages[0].at - began >= 0.5
    assert log.count("is damaged") == 1


@pytest.mark.parametrize("tail", ["}", ', "b.te', ', "b.test": 17'])
def test_the_pauses_before_a_cut_in_the_pace_file_are_kept(web, tmp_path, tail):
    site = web.site()
    text = f'{{"version": 1, "ended": {{}}, "paused": {{"{site.host}": {time.time() + 7200}{tail}'
    assert resume(site, tmp_path, text).reason == "robots_deferred"
    assert not site.pages


@pytest.mark.parametrize(("age", "pages"), [(DAY - 7200, 0), (DAY + 1, 1)])
def test_a_pause_of_decades_in_an_old_pace_file_ends_a_day_after_it_was_saved(
    web, tmp_path, age, pages
):
    site = web.site()
    saved = {"version": 1, "ended": {}, "paused": {site.host: 2 * time.time()}}
    resume(site, tmp_path, json.dumps(saved), age=age)
    assert len(site.pages) == pages
    ends = json.loads((tmp_path / "robots-pace.json").read_text())["paused"].values()
    assert all(end < time.time() + 7201 for end in ends)


def test_a_pause_in_the_pace_file_does_not_grow_when_the_clock_is_set_back(web, tmp_path):
    site, saved_at, began = web.site(), time.time() + 7200, time.monotonic()
    saved = {"version": 1, "ended": {}, "paused": {site.host: saved_at + 0.5}, "saved": saved_at}
    assert resume(site, tmp_path, json.dumps(saved)).reason == "finished"
    assert site.pages[0].at - began >= 0.5
