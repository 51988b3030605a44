"""The mixin beside a project's own duplicate filter, fingerprinter and spider middlewares."""

from hashlib import sha1
from urllib.parse import parse_qs, urlsplit

import pytest
import scrapy
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from ..support.content import page, urlset
from ..support.crawling import REACTOR, crawl
from ..support.seeding import MAP, Seeded, with_mixin
from ..support.server import Reply
from ..support.services import serving, zyte_api

PRODUCTS = ["/p?id=1", "/p?id=2", "/p?id=3"]
ONCE_EACH = ["/", "/map.xml", *PRODUCTS, "/p?id=4"]


def product_id(request):
    assert request.url.startswith("http://127.")
    return str(parse_qs(urlsplit(request.url).query).get("id"))


class ByIdFilter(BaseDupeFilter):
    def open(self):
        self.ids = set()

    def request_seen(self, request):
        is_seen = product_id(request) in self.ids
        self.ids.add(product_id(request))
        return is_seen


class ByIdFingerprinter:
    def fingerprint(self, request):
        return sha1(product_id(request).encode()).digest()


def shop(web, late="/"):
    routes = {"/": page(*PRODUCTS), "/map.xml": urlset(*PRODUCTS[1:], "/p?id=4")}
    return web.site(MAP, routes | {late: Reply(routes[late], delay=0.15)})


@pytest.mark.parametrize("late", ["/", "/map.xml"])
@pytest.mark.parametrize(
    "settings",
    [{"DUPEFILTER_CLASS": ByIdFilter}, {"REQUEST_FINGERPRINTER_CLASS": ByIdFingerprinter}],
    ids=["filter", "fingerprinter"],
)
def test_a_users_classes_see_only_real_requests_and_each_page_comes_once(web, settings, late):
    site = shop(web, late)
    assert len(crawl([f"{site.url}/"], Seeded, **settings).items) == 5
    assert site.paths == ONCE_EACH


def test_a_filter_that_lets_the_spider_repeat_a_request_is_obeyed(web):
    routes = {"/": Reply(page("/a", "/a", "/a", "/b", "/b"), delay=0.15), "/map.xml": urlset("/a")}
    site = web.site(MAP, routes)
    crawl([f"{site.url}/"], Seeded, DUPEFILTER_CLASS=BaseDupeFilter)
    assert site.paths == ["/", "/a", "/a", "/a", "/b", "/b", "/map.xml"]


@pytest.mark.parametrize("dupefilter", [RFPDupeFilter, ByIdFilter])
def test_a_resumed_job_repeats_no_seed(web, tmp_path, dupefilter):
    seeds = [f"/p?id={number}" for number in range(100)]
    site = web.site(MAP, {"/map.xml": urlset(*seeds)})
    job = {"JOBDIR": str(tmp_path / "job"), "DUPEFILTER_CLASS": dupefilter}
    crawl([f"{site.url}/"], Seeded, CLOSESPIDER_PAGECOUNT=8, CONCURRENT_REQUESTS=1, **job)
    assert len(site.pages) < 100
    crawl([], Seeded, **job)
    assert [path for path in site.paths if "id=" in path] == sorted(seeds)


def test_deleting_the_filters_file_has_seeds_and_links_fetched_again(web, tmp_path):
    site = shop(web)
    crawl([f"{site.url}/"], Seeded, JOBDIR=str(tmp_path))
    (tmp_path / "requests.seen").unlink()
    crawl([f"{site.url}/"], Seeded, JOBDIR=str(tmp_path))
    assert site.paths == sorted(ONCE_EACH * 2)


class Tracing(BaseSpiderMiddleware):
    def get_processed_request(self, request, response):
        request.meta["trace"] = object()
        request.headers["X-Trace"] = response.url if response else "start"
        return request


class Following(scrapy.Spider):
    name = "following"

    def parse(self, response):
        yield {"url": response.url, "shelf": response.meta.get("shelf")}
        yield from response.follow_all(css="a", meta=response.meta if self.copies else None)


@pytest.fixture(params=["a project's", "scrapy-zyte-api's"])
def middlewares(request):
    if request.param == "a project's":
        yield {"SPIDER_MIDDLEWARES": {Tracing: 500}}
        return
    if REACTOR != "asyncio":
        pytest.skip("scrapy-zyte-api's add-on chooses the asyncio reactor")
    with serving(zyte_api) as service:
        addons = {"scrapy_robots_ext.Addon": 100, "scrapy_zyte_api.Addon": 500}
        yield {"ADDONS": addons, "ZYTE_API_KEY": "not a real key", "ZYTE_API_URL": service.url}


@pytest.mark.parametrize("copies", [False, True], ids=["new meta", "copied meta"])
def test_what_spider_middlewares_add_does_not_make_a_link_another_request(web, middlewares, copies):
    site = shop(web)
    site.routes["/map.xml"] = urlset("/", *PRODUCTS[1:], "/p?id=4")
    arguments = {"start_urls": [f"{site.url}/"], "copies": copies}
    crawl((), with_mixin(Following), arguments, **middlewares)
    assert site.paths == ONCE_EACH


def test_sticky_meta_reaches_a_page_that_was_a_seed_too(web):
    pytest.importorskip("scrapy.spidermiddlewares.stickymeta")

    class Spider(Following):
        async def start(self):
            yield scrapy.Request(f"{site.url}/", meta={"shelf": 1})

    site = shop(web)
    items = crawl((), with_mixin(Spider), {"copies": False}, STICKY_META_KEYS=["shelf"]).items
    assert sum(item["shelf"] == 1 for item in items) == 4
