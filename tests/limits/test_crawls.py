"""Real crawls of sites that limit their clients, judged at the server."""

import json
import logging
import shutil
import time
from math import ceil

import pytest
from scrapy import Request

from scrapy_robots_ext import WaitTooLong, signals

from ..support.content import delay
from ..support.crawling import STOCK_QUEUE, Recorder, crawl, crawl_together
from ..support.manual import example
from ..support.server import Reply, in_turn, redirect
from .limiters import Bucket, Closed, Connections, FixedWindow
from .servers import nginx
from .serving import limit

EIGHT = {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}


@pytest.mark.parametrize(("status", "queue"), [(429, {}), (503, STOCK_QUEUE)])
def test_a_bare_limit_costs_no_page_and_no_retry(web, log, queue, status):
    site = limit(web.site(), Bucket(12, 10), status)
    result = crawl(site.urls(60), RETRY_TIMES=0, **EIGHT, **queue)
    assert (len(result.items), result.reason) == (60, "finished")
    assert len(site.refused) < 40
    repeats = result.stats["robots/rate_limit/requeued"] + result.stats.get("robots/controls", 0)
    assert len(site.pages) == 60 + repeats
    assert result.stats[f"downloader/response_status_count/{status}"] == len(site.refused)
    assert result.stats["robots/wait_seconds/rate_limit"] > 0
    assert log.count("Learnt from") >= 1 == result.stats["robots/rate_limit/sites"]
    assert not any(
        {"dont_retry", "dont_cache"} & set(meta) for meta in result.spider.metas.values()
    )


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_nginx_serves_every_page_and_refuses_few(log):
    with nginx(rate=40, burst=15, status=503) as server:
        result = crawl(server.urls(150), **EIGHT)
        statuses = [each.status for each in server.responses]
    assert len(result.items) == 150
    assert statuses.count(200) <= 150 + result.stats.get("robots/controls", 0)
    assert statuses.count(503) < 35


def test_a_limit_on_connections_is_learnt(web):
    site = limit(web.site(), Connections(2, 0.05), work=0.05)
    result = crawl(site.urls(50), RETRY_TIMES=0, **EIGHT)
    assert len(result.items) == 50
    assert len(site.refused) < 25


def test_other_sites_go_on_while_one_is_probed(web):
    busy, other = web.site(), web.site()
    busy.default = lambda hit: Reply(status=200 if len(other.pages) == 20 else 429)
    result = crawl(busy.urls(20) + other.urls(20), CONCURRENT_REQUESTS=4)
    assert (len(result.items), result.reason) == (40, "finished")


@pytest.mark.parametrize(
    ("served", "setting"), [(0, "ROBOTS_UNREACHABLE_WAIT"), (3, "ROBOTS_MAX_WAIT")]
)
def test_a_site_that_refuses_everything_is_probed_and_deferred(web, log, queue, served, setting):
    site = limit(web.site(), Bucket(1e-6, served), 503)
    result = crawl(site.urls(40), **{setting: 1}, **EIGHT, **queue)
    assert (result.reason, len(result.items), len(result.errors)) == (
        "robots_deferred",
        served,
        40 - served,
    )
    assert {(type(error), error.reason) for error in result.errors} == {(WaitTooLong, "rate_limit")}
    assert len(site.refused) <= 16
    assert log.count(setting, logging.ERROR) == 1


def test_a_jobdir_keeps_the_deferred_requests(web, tmp_path):
    site = limit(web.site(), Closed())
    job = {"JOBDIR": str(tmp_path / "job"), "ROBOTS_UNREACHABLE_WAIT": 0.5}
    first = crawl(site.urls(12), **job)
    assert (first.reason, first.errors) == ("robots_deferred", [])
    site.default = Reply()
    assert len(crawl(**job).items) == 12


def test_a_jobdir_keeps_the_learnt_rate(web, tmp_path):
    site = limit(web.site(), Bucket(5, 3))
    job = {"JOBDIR": str(tmp_path / "job"), "ROBOTS_STORE": "memory://"}
    # One at a time, or the failures could also fit a limit on concurrency.
    crawl(site.urls(15), CONCURRENT_REQUESTS=1, **job)
    site.default, site.hits = Reply(), []
    crawl(site.urls(8, "/more"), **job, **EIGHT)
    assert site.pages[-1].at - site.pages[0].at > 7 / 50


def test_a_broken_page_uses_its_retries_and_holds_nothing_up(web, log):
    site = web.site(routes={"/broken": Reply(status=503)})
    result = crawl([Request(f"{site.url}/broken", priority=1), *site.urls(40)])
    # At most two tries more than plain Scrapy makes.
    assert (len(result.items), 3 <= site.paths.count("/broken") <= 5) == (40, True)
    assert (result.stats["retry/max_reached"], result.reason) == (1, "finished")
    assert log.count("Learnt from") == 0


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "0.1"}], ids=["bare", "Retry-After"])
def test_the_last_page_in_the_queue_fails_as_a_page(web, queue, headers):
    site = web.site(routes={"/": '<a href="/last">', "/last": Reply("", 429, headers)})
    result = crawl([f"{site.url}/"], ROBOTS_MAX_WAIT=0.8, **queue)
    assert [error.response.status for error in result.errors] == [429]
    assert result.reason == "finished"
    assert 3 < site.paths.count("/last") < 12
    assert not headers or min(site.gaps[1:]) >= 0.1


@pytest.mark.parametrize(
    "meta",
    [{"dont_retry": True, "handle_httpstatus_list": [429]}, {"handle_httpstatus_list": [429]}],
)
def test_a_spider_that_asks_for_refusals_gets_them(web, meta):
    site = limit(web.site(), Bucket(1e-6, 0))
    result = crawl([Request(url, meta=meta) for url in site.urls(2)], RETRY_TIMES=0)
    assert (len(result.items), len(site.pages)) == (2, 2)


def test_dont_retry_hands_the_refusal_to_the_errback(web):
    site = web.site(routes={"/p0": Reply(status=429, headers={"Retry-After": "1"})})
    result = crawl([Request(*site.urls(1), meta={"dont_retry": True})])
    assert ([error.response.status for error in result.errors], site.paths) == ([429], ["/p0"])


def test_middlewares_see_a_refusal_and_the_cache_does_not_keep_it(web, tmp_path):
    class Watch:
        def process_response(self, request, response):
            seen.append(response.status)
            return response

    seen, site = [], web.site(routes={"/p0": in_turn(Reply("", 429), Reply())})
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    result = crawl(site.urls(1), DOWNLOADER_MIDDLEWARES={Watch: 100}, **settings)
    assert (len(result.items), seen[-2:]) == (1, [429, 200])


def test_files_of_a_media_pipeline_are_not_lost(web, tmp_path):
    class WithFiles(Recorder):
        def parse(self, response):
            yield {"file_urls": files.urls(25)}

    site, files = web.site(), limit(web.site(), Bucket(25, 4))
    pipeline = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}
    result = crawl(site.urls(1), WithFiles, FILES_STORE=str(tmp_path), **pipeline, **EIGHT)
    assert len(result.items[0]["files"]) == 25
    assert files.refused


def test_retry_after_costs_no_retry_and_is_kept(web, queue):
    def headers(hit, is_served):
        return {} if is_served else {"Retry-After": "0.3"}

    site = limit(web.site(), FixedWindow(3, 0.3), headers=headers)
    result = crawl(site.urls(12), RETRY_TIMES=0, CONCURRENT_REQUESTS_PER_DOMAIN=1, **queue)
    assert len(result.items) == 12
    assert all(
        gap >= 0.3 for hit, gap in zip(site.pages, site.gaps, strict=False) if hit in site.refused
    )


def test_retry_after_on_a_redirect_delays_that_request_alone(web, queue):
    moved = redirect("/new")
    moved.headers["Retry-After"] = "3"
    site = web.site(routes={"/old": moved})
    requests = [Request(f"{site.url}/old", priority=1), *site.urls(5)]
    result = crawl(requests, CONCURRENT_REQUESTS_PER_DOMAIN=1, **queue)
    old, new = (hit for hit in site.pages if hit.path in ("/old", "/new"))
    assert (len(result.items), site.pages[-1]) == (6, new)
    assert new.at - old.replied_at >= 3


@pytest.mark.parametrize(
    "fields",
    [
        lambda left, reset: {"RateLimit": f'"default";r={left};t={ceil(reset)}'},
        lambda left, reset: {"ratelimit-remaining": left, "ratelimit-reset": ceil(reset)},
        lambda left, reset: {
            "X-RateLimit-Remaining": left,
            "X-RateLimit-Reset": ceil((time.time() + reset) * 1000),
        },
    ],
    ids=["structured", "separate", "Unix milliseconds"],
)
def test_a_site_that_states_its_quota_never_has_to_refuse(web, fields):
    window = FixedWindow(10, 0.7)
    site = limit(
        web.site(), window, headers=lambda hit, _: fields(*window.quota(hit.at)), work=0.02
    )
    result = crawl(site.urls(25), **EIGHT)
    assert (len(result.items), site.refused) == (25, [])


def test_the_quota_of_one_page_holds_no_other(web):
    login = Reply(headers={"X-RateLimit-Remaining": 4, "X-RateLimit-Reset": 900})
    cached = Reply(headers={"RateLimit": '"default";r=0;t=600'})
    site = web.site(routes={"/login": login, "/p20": cached})
    result = crawl([Request(f"{site.url}/login", priority=1), *site.urls(40)], ROBOTS_MAX_WAIT=5)
    assert (len(result.items), result.reason) == (41, "finished")


def test_flask_limiters_retry_after_on_a_redirect_delays_nothing(web):
    moved = redirect("/new")
    moved.headers |= {
        "X-RateLimit-Remaining": 999,
        "X-RateLimit-Reset": ceil(time.time()) + 3600,
        "Retry-After": 3600,
    }
    site = web.site(routes={"/old": moved})
    assert crawl([f"{site.url}/old"], ROBOTS_MAX_WAIT=5).items == [{"url": f"{site.url}/new"}]


def test_the_quota_on_robots_txt_holds_for_the_first_requests(web):
    window = FixedWindow(3, 0.5)

    def headers(hit, is_served=True):
        left, reset = window.quota(hit.at)
        return {"RateLimit": f"limit=3, remaining={left}, reset={ceil(reset)}"}

    def robots(hit):
        window.serves(hit.at, hit.at)
        return Reply("", 404, headers(hit))

    site = limit(web.site(robots), window, headers=headers)
    assert (len(crawl(site.urls(5), **EIGHT).items), site.refused) == (5, [])


def test_a_refused_proxy_slows_nothing_while_another_is_served(web, log):
    class Rotate:
        count = 0

        def process_request(self, request):
            self.count += 1
            request.meta["proxy"] = (bad if self.count % 3 == 0 else good).url

    site, good, bad = web.site(), web.site(), limit(web.site(), Closed())
    result = crawl(site.urls(60), DOWNLOADER_MIDDLEWARES={Rotate: 700}, RETRY_TIMES=99)
    assert (len(result.items), log.count("Learnt from")) == (60, 0)
    assert result.stats["retry/count"] >= len(bad.refused) - 4 > 10


def test_the_learnt_rate_is_in_the_audit_log_and_waits_are_signalled(web, tmp_path):
    class Listening(Recorder):
        async def start(self):
            self.causes = set()
            self.crawler.signals.connect(self.waiting, signals.host_waiting)
            async for request in super().start():
                yield request

        def waiting(self, cause):
            self.causes.add(cause)

    site, audit = limit(web.site(), Bucket(8, 5)), tmp_path / "audit.jsonl"
    result = crawl(site.urls(30), Listening, ROBOTS_AUDIT_LOG=str(audit), **EIGHT)
    events = {json.loads(line)["event"] for line in audit.read_text().splitlines()}
    assert {"limit", "pause"} <= events
    assert "rate_limit" in result.spider.causes


@pytest.mark.parametrize(
    "settings",
    [{"ROBOTS_REPORT_ONLY": True}, {"ROBOTS_LEARN_LIMITS": False}, {"ROBOTSTXT_OBEY": False}],
    ids=str,
)
def test_without_enforcement_refusals_are_left_to_scrapy(web, settings):
    site = limit(web.site(), Bucket(1e-6, 3))
    result = crawl(site.urls(30), **settings)
    assert (len(result.items), len(site.refused), result.reason) == (3, 3 * 27, "finished")
    would_wait = result.stats.get("robots/would_delay/rate_limit", 0) > 0
    assert would_wait == ("ROBOTS_REPORT_ONLY" in settings)


def test_robots_pace_learns_a_limit_without_obeying(web):
    site = limit(web.site("User-agent: *\nDisallow: /"), Bucket(25, 5))
    assert len(crawl(site.urls(25), **example("ROBOTS_PACE = ")).items) == 25


def test_a_slower_stated_or_chosen_delay_still_binds(web):
    stated = limit(web.site(delay(0.1)), Bucket(8, 1))
    throttled = limit(web.site(), Bucket(8, 1))
    assert len(crawl(stated.urls(8)).items) == 8
    assert min(stated.gaps) >= 0.1
    settings = {"AUTOTHROTTLE_START_DELAY": 0.05, "DOWNLOAD_DELAY": 0.05}
    assert len(crawl(throttled.urls(12), AUTOTHROTTLE_ENABLED=True, **settings).items) == 12


def test_hostnames_of_one_group_share_one_limit(web, log, monkeypatch):
    bucket = Bucket(10, 5)
    monkeypatch.setenv("http_proxy", limit(web.site(), bucket).url)
    hosts = ["a.shops.example", "www.b.shops.example", "cdn.shops-static.example"]
    result = crawl(
        [f"http://{host}/{page}" for host in hosts for page in range(15)],
        **example("ROBOTS_PACE_GROUPS"),
    )
    assert (len(result.items), result.stats["robots/rate_limit/sites"]) == (45, 1)
    assert log.count("that shops allows") >= 1


def test_a_later_job_on_the_store_starts_at_the_learnt_rate(web):
    site = limit(web.site(), Bucket(5, 3))
    # One at a time, or the failures could also fit a limit on concurrency.
    crawl(site.urls(15), CONCURRENT_REQUESTS=1)
    site.default, site.hits = Reply(), []
    crawl(site.urls(8), **EIGHT)
    assert site.pages[-1].at - site.pages[0].at > 7 / 50


def test_jobs_that_run_together_lose_no_page(web):
    site = limit(web.site(), Bucket(30, 8))
    results = crawl_together(*[(site.urls(40, f"/{job}"), Recorder, (), EIGHT) for job in "ab"])
    assert [len(result.items) for result in results] == [40, 40]
    assert site.refused
