"""A project's own downloader middlewares cause no hang, no lost page and no false permission."""

import pytest
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, TextResponse

from scrapy_robots_ext import RobotsRefusal
from scrapy_robots_ext.fetch import fetcher
from scrapy_robots_ext.loop import sleep

from ..support.content import robots
from ..support.crawling import crawl
from ..support.server import Reply, in_turn

TDMREP = "/.well-known/tdmrep.json"


class Downloading:
    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.download = lambda *args, **more: crawler.engine.download_async(
            Request(*args, **more)
        )
        return middleware


@pytest.mark.filterwarnings("ignore:.*requires a spider argument")
@pytest.mark.parametrize("is_old_style", [False, True])
def test_a_session_is_taken_back_from_a_request_that_returns_to_the_queue(web, is_old_style):
    class Pool:
        def process_request(self, request):
            lent.append(request.url)

        def process_response(self, request, response):
            lent.remove(request.url)
            return response

        def process_exception(self, request, exception):
            lent.remove(request.url)
            told.append(exception)
            return HtmlResponse(request.url, body=b"made up")

    class OldPool(Pool):
        def process_exception(self, request, exception, spider):
            super().process_exception(request, exception)
            raise exception

    lent, told, site = [], [], web.site()
    # The others reach the download slot while the refusal is on its way.
    site.default = in_turn(Reply(), Reply(), Reply("", 429, {"Retry-After": 1}, 0.05), Reply())
    middlewares = {OldPool if is_old_style else Pool: 543}
    result = crawl(
        site.urls(8), DOWNLOADER_MIDDLEWARES=middlewares, CONCURRENT_REQUESTS_PER_DOMAIN=1
    )
    assert (lent, len(result.items), len(site.pages), result.errors) == ([], 8, 9, [])
    assert all(isinstance(error, RobotsRefusal) and error.is_passing for error in told)
    assert "downloader/exception_count" not in result.stats


def test_tokens_for_the_fetch_of_tdmrep_json_do_not_wait_for_that_file(web, queue):
    class Tokens(Downloading):
        has_token = False

        async def process_request(self, request):
            if not (self.has_token or request.url.endswith(("/robots.txt", "token"))):
                await self.download(f"{site.url}/first-token")
                await self.download(f"{site.url}/token")
                self.has_token = True

    site = web.site(routes={TDMREP: '[{"location": "/p1", "tdm-reservation": 1}]'})
    crawl(site.urls(3), DOWNLOADER_MIDDLEWARES={Tokens: 543}, ROBOTS_PURPOSE="ai-train", **queue)
    assert site.paths == [TDMREP, "/first-token", "/p0", "/p2", "/token"]


def test_a_login_under_a_lock_that_holds_the_fetch_goes_on(web, log, queue, monkeypatch):
    class Login(Downloading):
        is_locked = has_token = False

        async def process_request(self, request):
            while self.is_locked and not request.url.endswith("/token"):
                await sleep(0.02)
            if request.url.endswith("/p0") and not self.has_token:
                self.is_locked = True
                await self.download(f"{site.url}/token", headers={"Authorization": "Basic YTpi"})
                self.is_locked, self.has_token = False, True

    monkeypatch.setattr(fetcher, "_HELD_BEFORE_USING_OLD_COPY", 0.3)
    # Without a file, the first password has it fetched again.
    site = web.site(Reply(status=404))
    result = crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={Login: 543}, **queue)
    assert (site.paths, result.reason) == (["/p0", "/p1", "/token"], "finished")
    assert log.count("is_robotstxt_request") == 1


def test_a_fetch_that_a_middleware_holds_for_good_ends_the_crawl_with_the_cause(web, log, queue):
    class Circular(Downloading):
        async def process_request(self, request):
            if not request.url.endswith("/token"):
                await self.download(f"{site.url}/token")

    site = web.site()
    limits = {"ROBOTS_TIMEOUT": 0.3, "ROBOTS_UNREACHABLE_WAIT": 0.3}
    result = crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={Circular: 543}, **limits, **queue)
    assert (site.hits, result.reason) == ([], "robots_deferred")
    assert "a downloader middleware is holding" in log.warnings[0]


@pytest.mark.parametrize(("status", "body"), [(200, b""), (404, b""), (200, b"it has failed")])
def test_a_response_made_up_for_a_failed_fetch_is_no_permission(web, status, body):
    class CatchAll:
        def process_exception(self, request, exception):
            return HtmlResponse(request.url, status, body=body)

    site = web.site(in_turn(Reply(fault="reset"), robots("Disallow: /p1")))
    crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={CatchAll: 543})
    assert site.paths == ["/p0"]


def test_a_file_that_a_middleware_gets_by_another_way_is_obeyed(web):
    class Fallback:
        def process_exception(self, request, exception):
            if request.url.endswith("/robots.txt"):
                return TextResponse(request.url, body=robots("Disallow: /p1").encode())
            return None

    site = web.site(Reply(fault="reset"))
    crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={Fallback: 543})
    assert site.paths == ["/p0"]


@pytest.mark.parametrize(
    ("answer", "paths"),
    [
        (Reply(status=404), ["/p0", "/p1"]),
        (robots("Disallow: /p1"), ["/p0"]),
        (Reply(status=403), []),
        (Reply("<html>Are you a robot?</html>", headers={"Content-Type": "text/html"}), []),
    ],
)
def test_an_answer_that_a_middleware_drops_counts_unless_it_may_be_a_ban(web, answer, paths):
    class PagesOnly:
        def process_response(self, request, response):
            if "/p" not in request.url:
                raise IgnoreRequest
            return response

    site = web.site(answer)
    result = crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={PagesOnly: 543}, ROBOTS_UNREACHABLE_WAIT=0)
    assert (site.paths, result.reason) == (paths, "finished" if paths else "robots_deferred")


def test_a_middleware_that_drops_seen_urls_takes_a_returning_request_for_a_retry(web):
    class DropsSeen:
        def process_request(self, request):
            if request.url in seen and not request.dont_filter:
                raise IgnoreRequest
            seen.add(request.url)

    refusal, seen = Reply(status=429, headers={"Retry-After": "1"}), set()
    site = web.site(routes={"/p0": in_turn(refusal, Reply("page"))})
    settings = {"DOWNLOADER_MIDDLEWARES": {DropsSeen: 500}, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    result = crawl([Request(url) for url in site.urls(6)], **settings)
    assert (len(result.items), result.errors) == (6, [])


@pytest.mark.parametrize("own_error", [None, IgnoreRequest])
def test_pages_whose_token_was_given_up_on_are_left_for_the_next_run(
    web, queue, tmp_path, own_error
):
    class Tokens(Downloading):
        async def process_request(self, request):
            try:
                if "/p" in request.url:
                    await self.download(f"{tokens.url}/token")
            except RobotsRefusal as refusal:
                raise (own_error or refusal) from None

    site, tokens = web.site(), web.site(Reply(status=503))
    job = {"JOBDIR": str(tmp_path), "ROBOTS_STORE": "memory://", "CONCURRENT_REQUESTS": 1}
    settings = {"DOWNLOADER_MIDDLEWARES": {Tokens: 543}, **job, **queue}
    first = crawl(site.urls(3), ROBOTS_UNREACHABLE_WAIT=0, **settings)
    assert (first.reason, site.paths) == ("robots_deferred", [])
    tokens.routes["/robots.txt"] = robots()
    assert (crawl(**settings).reason, site.paths) == ("finished", ["/p0", "/p1", "/p2"])
