"""Real crawls of sites that block, fail or fall over, and what the project's own code sees."""

import gzip
import json
import logging

import pytest
from scrapy import FormRequest, Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse

from scrapy_robots_ext import SitemapSeedMixin, WaitTooLong
from scrapy_robots_ext.limits.responses import failure_in_error

from ..support.content import index, page, urlset
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn, redirect

EIGHT = {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}
ONE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}
CHALLENGE = Reply("", 202, {"x-amzn-waf-action": "challenge"})
FORBIDDEN = Reply("no", 403)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("scrapy_robots_ext.limits.probing._SILENCE", 0.05)
    monkeypatch.setattr("scrapy_robots_ext.limits.probing._LOGIN_AFTER", 0.3)
    monkeypatch.setattr("scrapy_robots_ext.limits.pages._PAST_RESTART", 0.3)
    monkeypatch.setattr("scrapy_robots_ext.limits.pages._PAST_MINUTE", 0.3)


@pytest.fixture
def _no_suffix_list(web, monkeypatch):
    """With cookies, Scrapy downloads the list of public suffixes."""
    proxy = web.site()
    proxy.default = FORBIDDEN
    monkeypatch.setenv("https_proxy", proxy.url)


def ban(site, reply, after=10, requests=14):
    """Fail so many requests, not seconds, so that a busy machine changes nothing."""
    site.default = in_turn(*[Reply()] * after, *[reply] * requests, Reply())
    return site


def urls_of(result):
    return sorted(item["url"] for item in result.items)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (FORBIDDEN, "blocked"),
        (CHALLENGE, "blocked"),
        (Reply("", 521), "down"),
        (Reply(fault="reset"), "down"),
        (Reply(fault="cut"), "down"),
    ],
    ids=["403", "challenge", "521", "reset", "cut"],
)
def test_a_ban_costs_no_page_and_no_retry(web, log, queue, reply, cause):
    # Clients send a request again by themselves when a reused connection is reset.
    site = ban(web.site(), reply, requests=14 if reply.fault == "reset" else 9)
    result = crawl(site.urls(30), RETRY_TIMES=0, CONCURRENT_REQUESTS_PER_DOMAIN=2, **queue)
    assert (urls_of(result), result.reason) == (sorted(site.urls(30)), "finished")
    assert result.stats[f"robots/{cause}/requeued"] >= 2
    assert result.stats[f"robots/wait_seconds/{cause}"] > 0
    assert log.count("fails every request", logging.WARNING) == 1
    keys = {key for meta in result.spider.metas.values() for key in meta}
    assert not keys & {"dont_retry", "dont_cache", "_robots_role", "_robots_failures"}


def test_retry_after_on_a_403_is_kept(web):
    site = ban(web.site(), Reply("", 403, {"Retry-After": "0.3"}), after=2, requests=1)
    assert len(crawl(site.urls(5), **ONE).items) == 5
    assert site.gaps[2] >= 0.3


@pytest.mark.parametrize(
    ("reply", "reason"), [(FORBIDDEN, "blocked"), (Reply("", 502), "down"), (CHALLENGE, "blocked")]
)
def test_a_site_that_stays_away_is_deferred_with_the_reason(web, log, reply, reason):
    site = ban(web.site(), reply, after=3, requests=100)
    requests = [Request(url, errback=lambda failure: None) for url in site.urls(20)]
    result = crawl(requests, ROBOTS_MAX_WAIT=0.2, **ONE)
    assert (len(result.items), result.reason) == (3, "robots_deferred")
    assert result.stats[f"robots/refused/{reason}"] == 17
    assert log.count("ROBOTS_MAX_WAIT", logging.ERROR) == 1
    assert log.count("AWS WAF's bot challenge", logging.ERROR) == (reply is CHALLENGE)


def test_broken_pages_fail_as_under_plain_scrapy_and_the_crawl_finishes(web, log, queue):
    site = web.site(routes={f"/p{number}": Reply("", 503) for number in range(10, 40)})
    result = crawl(site.urls(40), **EIGHT, **queue)
    assert (len(result.items), result.reason) == (10, "finished")
    assert [error.response.status for error in result.errors] == [503] * 30


@pytest.mark.usefixtures("_no_suffix_list")
def test_a_control_is_a_served_page_that_reaches_no_callback_and_keeps_no_cookie(web, tmp_path):
    cookies = [Reply(headers={"Set-Cookie": f"visit={number}"}) for number in range(9)]
    routes = {"/": in_turn(*cookies), "/broken": FORBIDDEN}
    site, audit = web.site(routes=routes), tmp_path / "audit.jsonl"
    paths = ["/", "/find?q=1", "/broken"]
    result = crawl(
        [Request(site.url + path, priority=-number) for number, path in enumerate(paths)],
        HTTPCACHE_ENABLED=True,
        HTTPCACHE_DIR=str(tmp_path),
        ROBOTS_AUDIT_LOG=str(audit),
        CONCURRENT_REQUESTS=1,
        CLOSESPIDER_PAGECOUNT=4,
    )
    controls = result.stats["robots/controls"]
    assert (len(result.items), site.paths.count("/"), result.reason) == (
        2,
        1 + controls,
        "finished",
    )
    assert {hit.headers["cookie"] for hit in site.pages if hit.path == "/broken"} == {"visit=0"}
    records = map(json.loads, audit.read_text().splitlines())
    assert sum(each["event"] == "sent" for each in records) == len(site.pages)


def test_a_control_on_another_host_gets_none_of_the_users_secrets(web):
    class Seeded(SitemapSeedMixin, Recorder):
        pass

    other = web.site(routes={"/map.xml": index("/a.xml"), "/a.xml": Reply("", 503)})
    site = web.site(f"Sitemap: {other.url}/map.xml")
    result = crawl([site.url], Seeded, DEFAULT_REQUEST_HEADERS={"X-Key": "secret"}, **ONE)
    assert result.stats["robots/controls"] > 0
    assert not [hit for hit in other.pages if "x-key" in hit.headers]


def test_a_lone_challenge_goes_to_the_errback_and_counts_as_deferred(web, log, tmp_path):
    site = web.site(routes={"/p3": CHALLENGE})
    job = {"JOBDIR": str(tmp_path / "job"), "HTTPCACHE_ENABLED": True}
    job["HTTPCACHE_DIR"] = str(tmp_path / "pages")
    result = crawl(site.urls(8), **job)
    assert (len(result.items), result.reason) == (7, "robots_deferred")
    assert [(type(error), error.reason) for error in result.errors] == [(WaitTooLong, "blocked")]
    assert log.count("AWS WAF's bot challenge (waiting may not help", logging.ERROR) == 1
    del site.routes["/p3"]
    assert urls_of(crawl(**job)) == [f"{site.url}/p3"]


class Guarded(Recorder):
    def robots_is_ban(self, response):
        assert response.meta is not None
        return "unusual traffic" in response.text


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_spider_can_name_a_ban_page(web, is_packed):
    body = b"<html>unusual traffic</html>"
    reply = (
        Reply(gzip.compress(body), 200, {"Content-Encoding": "gzip"}) if is_packed else Reply(body)
    )
    site = ban(web.site(), reply, after=3, requests=6)
    result = crawl(site.urls(10), Guarded, **ONE)
    assert (urls_of(result), len(site.pages) >= 16) == (sorted(site.urls(10)), True)


def test_a_robots_is_ban_that_raises_costs_no_page(web, log):
    class Faulty(Recorder):
        def robots_is_ban(self, response):
            raise KeyError("x")

    log.expects_tracebacks = True
    assert len(crawl(web.site().urls(3), Faulty).items) == 3
    assert log.count("robots_is_ban raised", logging.ERROR) == 1


@pytest.mark.parametrize("has_cache", [False, True])
@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same host", "another host"])
def test_pages_that_were_redirected_to_a_block_page_go_back(web, tmp_path, is_elsewhere, has_cache):
    site, other = web.site(), web.site()
    blocker = other if is_elsewhere else site
    blocker.routes["/blocked"] = Reply("", 429, delay=0.02)
    ban(site, redirect(f"{blocker.url}/blocked"), after=5, requests=14)
    cache = {"HTTPCACHE_ENABLED": has_cache, "HTTPCACHE_DIR": str(tmp_path)}
    result = crawl(site.urls(30), CONCURRENT_REQUESTS_PER_DOMAIN=4, **cache)
    assert (urls_of(result), result.errors) == (sorted(site.urls(30)), [])
    assert not any("redirect_urls" in meta for meta in result.spider.metas.values())


@pytest.mark.parametrize("reply", [FORBIDDEN, CHALLENGE], ids=["403", "challenge"])
def test_a_job_that_was_deferred_at_a_block_page_resumes_whole(web, tmp_path, reply):
    site = ban(web.site(routes={"/blocked": reply}), redirect("/blocked"), after=4, requests=900)
    job = {"JOBDIR": str(tmp_path / "job"), "HTTPCACHE_DIR": str(tmp_path / "pages"), **EIGHT}
    first = crawl(site.urls(20), ROBOTS_MAX_WAIT=0.3, HTTPCACHE_ENABLED=True, **job)
    site.default = in_turn(*[redirect("/blocked")] * 3, Reply())
    second = crawl(HTTPCACHE_ENABLED=True, **job)
    assert sorted(urls_of(first) + urls_of(second)) == sorted(site.urls(20))


def test_a_ban_while_sitemaps_are_read_costs_no_seed(web):
    class Seeded(SitemapSeedMixin, Recorder):
        pass

    def reply(hit):
        if 4 < len(site.pages) <= 10:
            return FORBIDDEN
        return urlset(hit.path.removesuffix(".xml")) if hit.path.endswith(".xml") else Reply()

    children = index(*(f"/m{number}.xml" for number in range(8)))
    site = web.site("Sitemap: /map.xml", {"/map.xml": children})
    site.default = reply
    assert len(crawl([site.url], Seeded, **ONE).items) == 9


@pytest.mark.parametrize(("name", "kind"), [("Timeout", "TIMEOUT"), ("ConnectionError", "LOST")])
def test_another_clients_errors_are_known_by_their_names(name, kind):
    error = type(name, (OSError,), {})
    assert failure_in_error(error()).name == kind
    assert kind == "TIMEOUT" or failure_in_error(type("SSLError", (error,), {})()) is None


def test_redirects_to_one_page_that_is_served_are_filtered_as_ever(web):
    site = web.site(routes={"/home": Reply(delay=0.05)})
    site.default = redirect("/home")
    assert (len(crawl(site.urls(6), **EIGHT).items), len(site.pages)) == (1, 7)


@pytest.mark.parametrize("error", [ValueError, IgnoreRequest])
def test_a_middleware_that_raises_on_an_error_page_costs_no_page(web, error):
    class Raising:
        def process_response(self, request, response):
            if response.status >= 400 and not request.url.endswith("robots.txt"):
                raise error("not a page")
            return response

    site = ban(web.site(), Reply("", 429), after=3, requests=4)
    assert len(crawl(site.urls(10), DOWNLOADER_MIDDLEWARES={Raising: 500}, **ONE).items) == 10


def test_a_response_that_a_middleware_makes_up_for_a_failure_wins(web):
    class Solving:
        def process_response(self, request, response):
            return HtmlResponse(request.url, body=b"page") if response.status == 403 else response

    site = web.site(routes={"/p2": FORBIDDEN})
    result = crawl(site.urls(4), DOWNLOADER_MIDDLEWARES={Solving: 500}, **ONE)
    assert (len(result.items), len(site.pages)) == (4, 4)


def expiring(site, pages, token_of):
    """Each token is good for so many pages. /login gives the next."""
    state = {"token": 0, "left": pages}

    def log_in(hit):
        state.update(token=state["token"] + 1, left=pages)
        return Reply(str(state["token"]), headers={"Set-Cookie": f"token={state['token']}"})

    def reply(hit):
        is_good = token_of(hit) == str(state["token"]) and state["left"] > 0
        state["left"] -= is_good
        return Reply() if is_good else FORBIDDEN

    site.routes["/login"], site.default = log_in, reply
    return site


@pytest.mark.usefixtures("_no_suffix_list")
def test_a_middleware_that_renews_a_token_keeps_working(web):
    class Renewing:
        token = "0"

        def __init__(self, crawler):
            self.crawler = crawler

        @classmethod
        def from_crawler(cls, crawler):
            return cls(crawler)

        def process_request(self, request):
            request.headers["Token"] = self.token

        async def process_response(self, request, response):
            if response.status != 403:
                return response
            login = await self.crawler.engine.download_async(Request(f"{site.url}/login"))
            self.token = login.text
            return request.replace(dont_filter=True)

    site = expiring(web.site(), 5, lambda hit: hit.headers["token"])
    result = crawl(site.urls(20), DOWNLOADER_MIDDLEWARES={Renewing: 500}, CONCURRENT_REQUESTS=1)
    assert (len(result.items), result.errors) == (20, [])


@pytest.mark.usefixtures("_no_suffix_list")
def test_a_spider_that_logs_in_again_from_its_errback_keeps_working(web):
    class LoggingIn(Recorder):
        def failed(self, failure):
            again = failure.request.replace(dont_filter=True)
            yield Request(
                f"{site.url}/login", self.logged_in, cb_kwargs={"again": again}, dont_filter=True
            )

        def logged_in(self, response, again):
            yield again

    site = expiring(web.site(), 8, lambda hit: hit.headers.get("cookie", "=0").partition("=")[2])
    result = crawl(site.urls(20), LoggingIn, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (urls_of(result), site.paths.count("/login")) == (sorted(site.urls(20)), 2)


def test_a_page_whose_errback_yields_no_request_goes_back_to_the_queue(web):
    class Waiting(Recorder):
        def failed(self, failure):
            site.default = Reply()
            super().failed(failure)

    site = ban(web.site(), FORBIDDEN, after=3, requests=100)
    result = crawl(site.urls(8), Waiting, **ONE)
    assert (len(result.items), [error.response.status for error in result.errors]) == (8, [403])


@pytest.mark.parametrize(
    ("reply", "settings", "sent"),
    [
        (Reply("", 503), {"RETRY_ENABLED": False}, 1),
        (Reply(fault="reset"), {"RETRY_TIMES": 0}, 1),
        (FORBIDDEN, {}, 1),
        (Reply("", 429), {"RETRY_ENABLED": False}, 2),
        (Reply("", 503), {}, 2),
    ],
)
def test_a_post_goes_back_only_after_a_429_or_where_scrapy_would_retry_it(
    web, reply, settings, sent
):
    site = web.site(routes={"/order": in_turn(reply, Reply())})
    post = FormRequest(f"{site.url}/order", formdata={"a": "1"}, priority=-1)
    crawl([*site.urls(2), post], CONCURRENT_REQUESTS=1, **settings)
    assert site.paths.count("/order") == sent


def test_a_post_that_keeps_failing_is_sent_as_often_as_by_plain_scrapy(web):
    site = web.site(routes={"/order": Reply("", 503)})
    post = FormRequest(f"{site.url}/order", formdata={"a": "1"}, priority=-1)
    crawl([*site.urls(2), post], CONCURRENT_REQUESTS=1)
    assert site.paths.count("/order") == 3


@pytest.mark.parametrize("reply", [Reply("", 502), Reply(fault="cut")], ids=["502", "cut"])
def test_many_pages_that_fail_while_only_a_cache_answers_are_deferred(web, monkeypatch, reply):
    monkeypatch.setattr("scrapy_robots_ext.limits.pages._PAST_OUTAGE", 0.3)
    home = Reply(page(*(f"/p{number}" for number in range(8))), headers={"Age": "5"})
    site = web.site(routes={"/": home})
    site.default = reply
    result = crawl([f"{site.url}/"], **ONE)
    assert (result.reason, len(result.errors)) == ("robots_deferred", 8)
    assert {(type(error), error.reason) for error in result.errors} == {(WaitTooLong, "down")}


def test_an_image_host_that_fails_holds_the_pages_only_for_the_short_wait(web, log, tmp_path):
    class WithFiles(Recorder):
        def parse(self, response):
            yield {"file_urls": [f"{files.url}/{response.url.rpartition('/')[2]}"]}

    log.expects_tracebacks = True
    site, files = web.site(), ban(web.site(), Reply("", 503), after=2, requests=500)
    pipeline = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}
    result = crawl(
        site.urls(20), WithFiles, FILES_STORE=str(tmp_path), ROBOTS_UNREACHABLE_WAIT=0.3, **pipeline
    )
    assert (len(result.items), result.reason) == (20, "robots_deferred")


def test_a_limit_on_one_part_holds_no_other(web, log):
    def search(hit):
        return Reply() if sum("/p" in each.path for each in site.pages) >= 40 else Reply("", 429)

    site = web.site(routes={f"/search?q={number}": search for number in range(6)})
    paths = ["/p", *site.routes.keys() - {"/robots.txt"}, *(f"/p/{number}" for number in range(39))]
    requests = [Request(site.url + path, priority=-9 * at) for at, path in enumerate(paths)]
    assert len(crawl(requests, CONCURRENT_REQUESTS=1).items) == 46
    assert log.count("only pages under /search") == 1


def test_many_ordinary_errors_on_a_site_that_never_served_a_page_get_one_warning(web, log):
    site = ban(web.site(), FORBIDDEN, after=0, requests=100)
    result = crawl(site.urls(30), **EIGHT)
    assert (len(site.pages), len(result.errors), result.reason) == (30, 30, "finished")
    assert log.count("has served no page", logging.WARNING) == 1


@pytest.mark.parametrize("setting", ["ROBOTS_REPORT_ONLY", "ROBOTS_LEARN_LIMITS"])
@pytest.mark.parametrize("reply", [FORBIDDEN, CHALLENGE], ids=["403", "challenge"])
def test_turned_off_or_only_reporting_it_sends_what_plain_scrapy_sends(web, setting, reply):
    is_reporting = setting == "ROBOTS_REPORT_ONLY"
    site = ban(web.site(), reply, after=3, requests=10)
    result = crawl(site.urls(20), **{setting: is_reporting}, **ONE)
    assert (len(site.pages), result.reason) == (20, "finished")
    assert ("robots/would_delay/blocked" in result.stats) == is_reporting


@pytest.mark.parametrize("keeps", ["store", "JOBDIR"])
def test_a_later_job_keeps_the_pause_of_a_ban(web, tmp_path, monkeypatch, keeps):
    # No pause is shorter than this.
    monkeypatch.setattr("scrapy_robots_ext.limits.probing._SILENCE", 1.0)
    site = ban(web.site(), Reply("", 430), after=2, requests=100)
    job = (
        {"JOBDIR": str(tmp_path / "job"), "ROBOTS_STORE": "memory://"} if keeps == "JOBDIR" else {}
    )
    assert crawl(site.urls(9), ROBOTS_MAX_WAIT=0.6, **ONE, **job).reason == "robots_deferred"
    asked, site.default = len(site.pages), Reply()
    crawl(site.urls(1, "/later"), **job)
    assert site.gaps[asked - 1] >= 0.95


def test_the_forecast_counts_a_pause(web, log):
    def down(hit):
        return Reply() if log.count("closed for another") > 2 else Reply("", 502)

    site = web.site(routes={"/": in_turn(page("/a", "/b", "/c", "/d"), Reply("", 502))})
    site.default = down
    crawl([f"{site.url}/"], LOGSTATS_INTERVAL=0.1)
    assert log.count("closed for another") > 2
    assert not [line for line in log.lines() if "closed for" in line and "0:00:00" in line]
