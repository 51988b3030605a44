"""A forbidden link is refused as it enters the queue, unless the user's code could tell."""

import json

import pytest
import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from scrapy_robots_ext import signals

from ..support.crawling import STOCK_QUEUE, crawl
from ..support.server import Reply

LINKS = "".join(f'<a href="{path}"></a>' for path in ("/cart?1", "/cart?2", "/cart?1", "/ok"))


@pytest.fixture
def shop(web):
    return web.site(
        "User-agent: *\nDisallow: /cart", {"/": Reply(LINKS, headers={"Content-Type": "text/html"})}
    )


class Links(scrapy.Spider):
    name = "links"
    errback = None

    async def start(self):
        self.refused, self.seen = [], []
        self.crawler.signals.connect(self.note, signals.request_refused)
        yield scrapy.Request(self.requests[0])

    def note(self, request, error):
        self.refused.append((request.url, str(error)))

    def parse(self, response):
        yield from response.follow_all(css="a", errback=self.errback)


class WithErrback(Links):
    def errback(self, failure):
        self.seen.append(failure.request.url)


class ByRule(CrawlSpider, Links):
    rules = [Rule(LinkExtractor())]


class ByRuleWithErrback(CrawlSpider, WithErrback):
    rules = [Rule(LinkExtractor(), errback="errback")]


class SeesRequests:
    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.crawler = crawler
        return middleware

    def process_request(self, request):
        if "cart" in request.url:
            self.crawler.spider.seen.append(request.url)


class SeesErrors(SeesRequests):
    def process_exception(self, request, exception):
        self.process_request(request)


@pytest.mark.parametrize(
    ("spider", "settings"),
    [
        (Links, {}),
        (ByRule, {}),
        (Links, {"DOWNLOADER_MIDDLEWARES": {SeesRequests: 500}}),
        (Links, {"JOBDIR": True}),
    ],
)
def test_a_forbidden_link_is_not_queued(shop, spider, settings, tmp_path):
    if "JOBDIR" in settings:
        settings = {"JOBDIR": str(tmp_path)}
    result = crawl([f"{shop.url}/"], spider, **settings)
    queue = "disk" if "JOBDIR" in settings else "memory"
    counts = ("enqueued", f"enqueued/{queue}", "dequeued")
    assert [result.stats[f"scheduler/{name}"] for name in counts] == [2, 2, 2]
    assert (shop.paths, len(result.spider.refused)) == (["/", "/ok"], 2)


@pytest.mark.parametrize(
    ("spider", "middlewares"),
    [
        (WithErrback, {}),
        (ByRuleWithErrback, {}),
        (Links, {SeesRequests: 90}),
        (Links, {SeesErrors: 500}),
    ],
)
def test_code_that_could_tell_still_gets_the_link(shop, spider, middlewares):
    result = crawl([f"{shop.url}/"], spider, DOWNLOADER_MIDDLEWARES=middlewares)
    assert sorted(result.spider.seen) == [f"{shop.url}/cart?1", f"{shop.url}/cart?2"]
    assert shop.paths == ["/", "/ok"]


def test_the_stats_the_signal_and_the_audit_log_are_those_of_a_queued_link(shop, tmp_path):
    def reported(name, **settings):
        result = crawl([f"{shop.url}/"], Links, ROBOTS_AUDIT_LOG=str(tmp_path / name), **settings)
        prefixes = "robots", "downloader/exception"
        records = map(json.loads, (tmp_path / name).read_text().splitlines())
        refused = [each | {"time": 0, "run": 0} for each in records if each["event"] == "refused"]
        return (
            {key: value for key, value in result.stats.items() if key.startswith(prefixes)},
            sorted(result.spider.refused),
            sorted(refused, key=str),
        )

    stats, _, records = early = reported("early")
    assert early == reported("queued", **STOCK_QUEUE)
    assert (stats["robotstxt/forbidden"], len(records)) == (2, 2)


def test_report_only_mode_still_fetches_the_link(shop):
    crawl([f"{shop.url}/"], Links, ROBOTS_REPORT_ONLY=True)
    assert sorted(shop.paths) == ["/", "/cart?1", "/cart?2", "/ok"]
