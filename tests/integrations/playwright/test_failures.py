"""A site that pushes back at a browser."""

import pytest
from scrapy.http import Response

from scrapy_robots_ext import RobotsRefusal
from scrapy_robots_ext.integrations.playwright.calls import PageCalls

from ...support.server import Reply, in_turn
from .rendering import Keeper, asked, needs_browser, render, rendered

pytestmark = needs_browser

TEXT = ("wait_for_selector", "h1")
SHOW = "text => document.body.innerHTML = text"
FETCH = f"<body><script>fetch('%s').then(each => each.text()).then({SHOW})</script>"
XHR = (
    "<body><script>const call = new XMLHttpRequest(); call.open('POST', '%s');"
    f"call.onload = () => ({SHOW})(call.responseText); call.send()</script>"
)
PASS = (
    "<script>document.cookie = 'passed=1';"
    "onload = () => setTimeout(() => location.reload(), 50)</script>"
)


def headings(result):
    return [(each.status, each.css("h1::text").get()) for each in result.spider.responses.values()]


@pytest.mark.parametrize(("script", "headers"), [(FETCH, {"Retry-After": 1}), (XHR, {})])
def test_a_429_for_a_pages_own_call_pauses_the_site_and_renders_it_again(web, script, headers):
    data = in_turn(Reply("busy", 429, headers), "<h1>data</h1>")
    site = web.site(routes={"/": script % "/api", "/api": data})
    result = render([rendered(f"{site.url}/", TEXT)], RETRY_TIMES=0)
    hits = asked(site)
    assert headings(result) == [(200, "data")]
    assert [hit.path for hit in hits] == ["/", "/api"] * 2
    assert hits[2].at - hits[1].replied_at >= headers.get("Retry-After", 0)


def test_only_an_endpoint_that_never_serves_any_page_is_given_up_on(fake, log):
    def is_limited(path, page, status=429):
        return calls.is_limited(Response(f"http://127.0.0.1{path}", status), page)

    calls = PageCalls(fake.clock.now, unreachable_wait=60)
    assert not is_limited("/api?id=0", "a", 200)
    both = [(path, page) for path in ("/api?id=1", "/tracker") for page in "ab"]
    assert all(is_limited(*each) for each in [*both, ("/only-of-a", "a")])
    fake.now += 50
    assert [is_limited(*each) for each in both] == [True, True, False, False]
    assert is_limited("/only-of-a", "a")
    assert log.count("/tracker has responded") == len(log.warnings) == 1


def test_a_429_of_another_site_or_for_an_image_is_not_the_pages(web):
    busy = Reply("<h1>busy</h1>", 429, {"Access-Control-Allow-Origin": "*", "Retry-After": 600})
    other = web.site(routes={"/api": busy})
    site = web.site(routes={"/": FETCH % f"{other.url}/api" + "<img src=/logo>", "/logo": busy})
    assert headings(render([rendered(f"{site.url}/", TEXT)])) == [(200, "busy")]


def test_a_page_whose_browser_got_past_a_challenge_is_a_page(web):
    def site_with(challenge):
        site = web.site()
        site.default = lambda hit: "<h1>text</h1>" if "cookie" in hit.headers else challenge
        return site

    sites = [
        site_with(Reply(PASS, 403, {"cf-mitigated": "challenge"})),
        site_with(Reply(PASS, 202, {"x-amzn-waf-action": "challenge"})),
        site_with(Reply(f'<script id="anubis_challenge">1</script>{PASS}')),
        site_with(Reply(PASS, 403)),
    ]
    result = render([rendered(f"{site.url}/", TEXT) for site in sites])
    assert headings(result) == [(200, "text")] * 4
    assert [len(asked(site)) for site in sites] == [2] * 4
    assert result.stats["scheduler/enqueued"] == 4


def test_a_challenge_that_the_browser_stays_on_reaches_no_callback(web):
    by_header, by_content = web.site(), web.site()
    by_header.default = Reply("wait", 202, {"x-amzn-waf-action": "challenge"})
    by_content.default = Reply('<script id="anubis_challenge">1</script>')
    requests = [rendered(f"{site.url}/") for site in (by_header, by_content)]
    result = render(requests, ROBOTS_UNREACHABLE_WAIT=0.3)
    assert (result.reason, headings(result)) == ("robots_deferred", [])
    assert [isinstance(each, RobotsRefusal) for each in result.spider.failures.values()] == [
        True
    ] * 2


def test_a_page_that_fails_in_a_browser_costs_no_retry(web):
    class Spider(Keeper):
        def robots_is_ban(self, response):
            return response.css("h1::text").get() == "banned"

        def parse(self, response):
            super().parse(response)
            if response.url.endswith("/first"):
                yield from (rendered(site.url + path) for path in failures)

    def failing(failure):
        """Chromium itself sends a request again when a connection is dropped."""

        def reply(hit):
            return "<h1>text</h1>" if hit.headers.get("x-tries", "1") != "1" else failure

        return reply

    class CountTries:
        def process_request(self, request):
            request.headers["X-Tries"] = int(request.headers.get("X-Tries", 0)) + 1

    failures = {
        "/ban": Reply("<body><script>document.body.innerHTML = '<h1>banned</h1>'</script>"),
        "/empty": Reply("", 502),
        "/reset": Reply(fault="reset"),
    }
    routes = {path: failing(failure) for path, failure in failures.items()}
    site = web.site(routes={"/first": "<h1>text</h1>", **routes})
    settings = {"RETRY_TIMES": 0, "DOWNLOADER_MIDDLEWARES": {CountTries: 600}}
    result = render([rendered(f"{site.url}/first")], Spider, **settings)
    assert headings(result) == [(200, "text")] * 4


def test_an_included_page_is_closed_when_its_request_goes_back_to_the_queue(web):
    """With one page at a time, the next request needs its place."""

    class Spider(Keeper):
        async def parse(self, response):
            super().parse(response)
            await response.meta["playwright_page"].close()

    site = web.site(routes={"/p0": in_turn(Reply("busy", 429), "<h1>text</h1>")})
    site.default = "<h1>text</h1>"
    requests = [rendered(url, playwright_include_page=True) for url in site.urls(2)]
    result = render(requests, Spider, PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1, CONCURRENT_REQUESTS=1)
    assert headings(result) == [(200, "text")] * 2
