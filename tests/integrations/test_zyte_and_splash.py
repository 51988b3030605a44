"""The real scrapy-zyte-api and scrapy-splash, against stand-ins for their services."""

import json
import logging

import pytest
import scrapy.utils.url
import w3lib.url
from scrapy import Request

from scrapy_robots_ext import Disallowed, SitemapSeedMixin

from ..support.content import delay, robots
from ..support.crawling import REACTOR, crawl
from ..support.manual import example
from ..support.server import Reply, in_turn, redirect
from ..support.services import serving, splash, zyte_api
from .playwright.rendering import Keeper

RULES = robots("Disallow: /no")
BUSY = Reply("busy", 429, {"Retry-After": 1})


@pytest.fixture
def zyte():
    if REACTOR == "default":
        pytest.skip("scrapy-zyte-api needs asyncio")
    from tenacity import wait_none
    from zyte_api import RetryFactory

    class AtOnce(RetryFactory):
        throttling_wait = download_error_wait = wait_none()

    with serving(zyte_api) as service:
        service.request = Request
        service.settings = {
            "ADDONS": {"scrapy_robots_ext.Addon": 100, "scrapy_zyte_api.Addon": 500},
            "ZYTE_API_KEY": "not a real key",
            "ZYTE_API_URL": service.url,
            "ZYTE_API_RETRY_POLICY": AtOnce().build(),
        }
        if REACTOR == "none":
            # Its add-on would choose Twisted's.
            handler = "scrapy.core.downloader.handlers._aiohttp.AiohttpDownloadHandler"
            service.settings["ZYTE_API_FALLBACK_HTTP_HANDLER"] = handler
            service.settings["ZYTE_API_FALLBACK_HTTPS_HANDLER"] = handler
        yield service


@pytest.fixture
def splash_server(monkeypatch):
    # scrapy-splash 0.11.1 imports a name that newer Scrapy has dropped.
    dropped = "canonicalize_url", w3lib.url.canonicalize_url
    monkeypatch.setitem(vars(scrapy.utils.url), *dropped)
    from scrapy_splash import SlotPolicy, SplashRequest

    def request(url, endpoint="execute", **options):
        # Its default policy calls a method that Scrapy 2.14 lacks.
        return SplashRequest(url, endpoint=endpoint, slot_policy=SlotPolicy.SINGLE_SLOT, **options)

    with serving(splash) as service:
        service.request = request
        service.settings = {
            **example("SPLASH_URL"),
            "SPLASH_URL": service.url,
            "SPLASH_USER": "splash user",
        }
        yield service


@pytest.fixture(params=["zyte", "splash_server"])
def service(request):
    return request.getfixturevalue(request.param)


def records(path, event):
    lines = map(json.loads, path.read_text().splitlines())
    return [each for each in lines if each["event"] == event]


def urls_of(result):
    return sorted(each.url for each in result.spider.responses)


class Collector(Keeper):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.responses = []

    def parse(self, response):
        self.responses.append(response)

    def failed(self, failure):
        self.errors.append(failure.value)


def test_a_redirect_to_a_forbidden_url_reaches_the_errback_and_the_log(web, service, log, tmp_path):
    other = web.site(RULES + "Content-Usage: train-ai=n\n", {"/no/error": Reply(status=500)})
    routes = {
        "/p0": redirect("/no/here"),
        "/p1": redirect(f"{other.url}/no/error"),
        "/p2": redirect(f"{other.url}/fine"),
    }
    site = web.site(RULES, routes)
    options = {"args": {"tolerant": True}} if "SPLASH_URL" in service.settings else {}
    requests = [service.request(url, **options) for url in [*site.urls(3), f"{site.url}/no/asked"]]
    audit = tmp_path / "audit"
    result = crawl(requests, Collector, ROBOTS_AUDIT_LOG=str(audit), **service.settings)

    assert urls_of(result) == [f"{other.url}/fine"]
    assert result.spider.responses[0].meta["robots_usage"]["ai-train"] is False
    assert [(type(each), each.rule) for each in result.errors] == [
        (Disallowed, "Disallow: /no")
    ] * 3
    assert (site.paths.count("/no/asked"), other.paths.count("/no/error")) == (0, 1)
    assert {each["url"]: "reached" in each for each in records(audit, "refused")} == {
        f"{site.url}/no/here": True,
        f"{other.url}/no/error": True,
        f"{site.url}/no/asked": False,
    }
    assert sorted(each["url"] for each in records(audit, "sent")) == site.urls(3)
    assert log.count("The site has seen that request", logging.WARNING) == 2
    assert not any(call["url"].startswith(service.url) for call in service.calls)
    assert not any("authorization" in hit.headers for hit in site.hits + other.hits)


def test_each_site_keeps_its_own_pace(web, service, queue, tmp_path):
    slow, other, audit = web.site(delay(0.2)), web.site(), tmp_path / "audit"
    requests = [service.request(url) for url in slow.urls(3) + other.urls(2)]
    result = crawl(requests, Collector, ROBOTS_AUDIT_LOG=str(audit), **service.settings, **queue)
    assert urls_of(result) == sorted(slow.urls(3) + other.urls(2))
    assert min(slow.gaps) >= 0.2
    sent = {(each["url"][:-3], each["delay"], each["basis"]) for each in records(audit, "sent")}
    assert sent == {(slow.url, 0.2, "no rule"), (other.url, 0, "no file")}


def test_the_sites_429_pauses_it_and_the_services_own_does_not(web, service, tmp_path):
    site, audit = web.site(routes={"/p0": in_turn(BUSY, Reply())}), tmp_path / "audit"
    service.own_responses.append((429, {"Retry-After": 3000}, {"type": "/limits/over-user-limit"}))
    options = {"args": {"tolerant": True}} if "SPLASH_URL" in service.settings else {}
    request = service.request(f"{site.url}/p0", **options)
    result = crawl([request], Collector, ROBOTS_AUDIT_LOG=str(audit), **service.settings)
    assert [each.status for each in result.spider.responses] == [200]
    assert min(site.gaps) >= 1
    assert [(each["url"], round(each["seconds"])) for each in records(audit, "pause")] == [
        (f"{site.url}/p0", 1)
    ]


@pytest.mark.parametrize(
    ("meta", "settings"),
    [
        ({"zyte_api_automap": {"browserHtml": True}}, {"ZYTE_API_TRANSPARENT_MODE": False}),
        ({}, {"ZYTE_API_AUTOMAP_PARAMS": {"browserHtml": True}}),
    ],
)
def test_robots_txt_goes_through_zyte_api_as_a_plain_file(web, zyte, meta, settings, caplog):
    site = web.site(RULES)
    requests = [Request(site.url + path, meta=meta) for path in ("/yes", "/no")]
    result = crawl(requests, Collector, **zyte.settings, **settings)
    assert urls_of(result) == [f"{site.url}/yes"]
    assert [(call["url"], "browserHtml" in call) for call in zyte.calls] == [
        (f"{site.url}/robots.txt", False),
        (f"{site.url}/yes", True),
    ]
    assert "ban-sensitive header Accept-Encoding" not in caplog.text


@pytest.mark.parametrize("ignores_meta", [False, True])
def test_our_files_use_no_zyte_session(web, zyte, monkeypatch, ignores_meta):
    class Checker:
        def check(self, response, request):
            return b"page" in response.body

    class Spider(SitemapSeedMixin, Collector):
        pass

    if ignores_meta:
        monkeypatch.setattr("scrapy_zyte_api.SessionConfig.enabled", lambda self, request: True)
    site = web.site(RULES + "Sitemap: /map.txt\n")
    site.routes["/map.txt"] = f"{site.url}/seed\n"
    sessions = {
        "ZYTE_API_SESSION_ENABLED": True,
        "ZYTE_API_SESSION_CHECKER": Checker,
        "ZYTE_API_SESSION_POOL_SIZE": 1,
        "ZYTE_API_SESSION_QUEUE_WAIT_TIME": 0.05,
    }
    result = crawl([f"{site.url}/yes", f"{site.url}/no"], Spider, **zyte.settings, **sessions)
    assert urls_of(result) == [f"{site.url}/seed", f"{site.url}/yes"]
    assert {(call["url"].removeprefix(site.url), "session" in call) for call in zyte.calls} == {
        ("/robots.txt", False),
        ("/map.txt", False),
        ("/seed", True),
        ("/yes", True),
    }


@pytest.mark.skipif(REACTOR != "asyncio", reason="scrapy-impersonate needs the asyncio reactor")
def test_robots_txt_is_fetched_with_the_pages_impersonate_args(web):
    pytest.importorskip("scrapy_impersonate")
    site, proxy = web.site(), web.site()
    proxy.routes["/robots.txt"] = lambda hit: RULES if "authorization" in hit.headers else ""
    arguments = {"proxy": proxy.url, "auth": ("user", "secret"), "cookies": {"id": "secret"}}
    meta = {"impersonate": "chrome", "impersonate_args": arguments}
    crawl(
        [Request(site.url + path, meta=meta) for path in ("/yes", "/no")],
        DOWNLOAD_HANDLERS={"http": "scrapy_impersonate.ImpersonateDownloadHandler"},
    )
    assert site.hits == []
    assert [(hit.path, "cookie" in hit.headers) for hit in proxy.hits] == [
        ("/robots.txt", False),
        ("/yes", True),
    ]


def test_the_recipe_keeps_zyte_api_from_following_a_forbidden_redirect(web, zyte):
    site = web.site(RULES, {"/p0": redirect("/no"), "/p1": redirect("/yes")})
    result = crawl(site.urls(2), Collector, **zyte.settings | example("followRedirect"))
    assert (site.paths, urls_of(result)) == (["/p0", "/p1", "/yes"], [f"{site.url}/yes"])


def test_a_cached_redirect_is_judged_by_todays_rules(web, zyte, log, tmp_path):
    site = web.site(RULES, {"/p0": redirect("/no")})
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path), **zyte.settings}
    crawl(site.urls(1), Collector, ROBOTSTXT_OBEY=False, **cache)
    result = crawl(site.urls(1), Collector, **cache)
    assert site.paths == ["/no", "/p0"]
    assert [type(each) for each in result.errors] == [Disallowed]
    assert not log.count("The site has seen that request")


def test_splash_keeps_the_users_exemption_and_grants_none(web, splash_server):
    """scrapy-splash marks all that it rewrites as exempt, and spiders copy a response's meta."""
    site, request = web.site(RULES, {"/p0": redirect("/no/raw")}), splash_server.request

    class Spider(Collector):
        def parse(self, response):
            super().parse(response)
            if response.url.endswith("/p1"):
                yield Request(f"{site.url}/no/copied", meta=response.meta, errback=self.failed)

    requests = [
        request(f"{site.url}/no/exempt", meta={"dont_obey_robotstxt": True}),
        request(f"{site.url}/p0", "render.json", dont_process_response=True),
        request(f"{site.url}/p1", "render.html"),
        request(f"{site.url}/p2", args={"url": f"{site.url}/no/argument"}),
    ]
    result = crawl(requests, Spider, **splash_server.settings)
    assert site.paths == ["/no/exempt", "/no/raw", "/p0", "/p1"]
    assert urls_of(result) == [f"{site.url}/no/exempt", f"{site.url}/p1"]
    assert [type(each) for each in result.errors] == [Disallowed] * 3


def test_a_splash_script_that_fails_on_the_sites_429_is_tried_again(web, splash_server):
    site = web.site(routes={"/p0": in_turn(BUSY, Reply())})
    request = splash_server.request(f"{site.url}/p0")
    result = crawl([request], Collector, RETRY_TIMES=0, **splash_server.settings)
    assert [each.status for each in result.spider.responses] == [200]


def test_zyte_api_retries_a_ban_within_one_turn(web, zyte, tmp_path):
    """The manual says so: the audit log has one request, and no limit is learnt."""
    site, audit = web.site(), tmp_path / "audit.jsonl"
    zyte.own_responses += [(520, {}, {"type": "/download/temporary-error"})] * 2
    result = crawl(site.urls(1), Collector, ROBOTS_AUDIT_LOG=str(audit), **zyte.settings)
    assert urls_of(result) == site.urls(1)
    assert [call["url"] for call in zyte.calls].count(site.urls(1)[0]) == 3
    assert (len(records(audit, "sent")), records(audit, "pause")) == (1, [])
