"""No response that we fetch or put back outlives its reading, even with the collector off.

Scrapy counts a living response against RESPONSE_MAX_ACTIVE_SIZE, and stands still at that limit.
"""

import gc
from weakref import WeakSet

import pytest
import scrapy
from scrapy.exceptions import IgnoreRequest

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import index, page, robots, urlset
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn, redirect

LARGE = page() + " " * 128_000


class Tracker:
    """The downloader middleware nearest to the network."""

    def __init__(self):
        self.responses, self.count = WeakSet(), 0

    def process_response(self, request, response):
        self.responses.add(response)
        self.count += 1
        return response


class Dropper:
    def process_response(self, request, response):
        if response.status != 200:
            raise IgnoreRequest
        return response


class Inventor:
    def process_exception(self, request, exception):
        return scrapy.http.HtmlResponse(request.url, body=LARGE.encode())


class Forgetful(Recorder):
    def parse(self, response):
        yield {"url": response.url}

    def failed(self, failure):
        pass


@pytest.fixture(autouse=True)
def _collector_off():
    gc.disable()
    yield
    gc.enable()


def left_alive(urls, spider=Forgetful, arguments=(), middleware=None, **settings):
    middlewares = {Tracker: 500 if middleware is Inventor else 990}
    middlewares |= {middleware: 600} if middleware else {}
    settings |= {"DOWNLOADER_MIDDLEWARES": middlewares, "ROBOTS_UNREACHABLE_WAIT": 0.1}
    tracker = crawl(urls, spider, arguments, **settings).crawler.get_downloader_middleware(Tracker)
    assert tracker.count
    # Not at spider_closed, which can be sent while the last fetch's response is being read.
    return sorted(map(str, tracker.responses))


def sites_with_every_robots_txt(web):
    replies = [
        *(Reply(LARGE, status) for status in (200, 403, 404, 503)),
        Reply(LARGE, 403, {"cf-mitigated": "challenge"}),
        Reply(robots("Disallow: /private") + "#" * 200_000),
        Reply(fault="reset"),
        redirect("/moved.txt"),
        redirect("/robots.txt"),
    ]
    return [web.site(reply).url for reply in replies]


@pytest.mark.parametrize("middleware", [None, Dropper, Inventor])
def test_robots_txt(web, middleware):
    assert left_alive(sites_with_every_robots_txt(web), middleware=middleware) == []


def test_robots_txt_with_the_http_cache(web, tmp_path):
    urls = sites_with_every_robots_txt(web)
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    assert left_alive(urls, **cache) == []
    assert left_alive(urls, **cache, HTTPCACHE_IGNORE_MISSING=True) == []


def test_tdmrep(web):
    replies = [Reply(LARGE, 404), Reply("[]"), redirect("/moved.json")]
    urls = [web.site(routes={"/.well-known/tdmrep.json": reply}).url for reply in replies]
    assert left_alive(urls, ROBOTS_PURPOSE="ai-train") == []


def test_pages_that_go_back_to_the_queue(web):
    replies = [Reply(LARGE, status, {"Retry-After": 0}) for status in (429, 503)]
    urls = [web.site(routes={"/": in_turn(reply, Reply())}).url for reply in replies]
    assert left_alive(urls) == []


def test_sitemaps(web):
    class Seeded(SitemapSeedMixin, Forgetful):
        pass

    site, guessed = web.site(), web.site()
    site.routes |= {
        "/robots.txt": f"Sitemap: {site.url}/index.xml",
        "/index.xml": index(*(f"{site.url}/{name}.xml" for name in ("a", "gone", "moved", "page"))),
        "/a.xml": urlset(*site.urls(2)),
        "/gone.xml": Reply(LARGE, 404),
        "/moved.xml": redirect("/a.xml"),
        "/page.xml": LARGE,
    }
    guessed.default, guessed.routes["/"] = Reply(LARGE, 404), Reply()
    urls = [site.url, guessed.url]
    assert left_alive(urls, Seeded, {"start_urls": urls}) == []
    assert "/p1" in site.paths
