"""How Scrapy's spiders choose a callback."""

from collections.abc import Sequence
from typing import Any

from scrapy import Request, Spider
from scrapy.link import Link
from scrapy.spiders import CrawlSpider


def crawl_rules(spider: Spider) -> Sequence[Any]:
    """Return a CrawlSpider's rules, with methods in place of their names."""
    return spider._rules if isinstance(spider, CrawlSpider) else ()


def request_of_rule(spider: Any, number: int, link: Link) -> Request:
    request: Request = spider._build_request(number, link)
    return request


def callback_of(spider: Spider, request: Request) -> Any:
    """Return the callback, also where the request leaves it to the spider."""
    if request.callback:
        return request.callback
    return spider.parse if type(spider)._parse is Spider._parse else spider._parse


def users_callback_of(spider: Spider, request: Request) -> Any:
    """Return the same, but the user's own method where a CrawlSpider's stands before it."""
    callback = callback_of(spider, request)
    if isinstance(spider, CrawlSpider):
        if callback == spider._callback:
            return spider._rules[request.meta["rule"]].callback
        if callback == spider._parse:
            return spider.parse_start_url
    return callback


def has_errback(spider: Spider | None, request: Request) -> bool:
    """A CrawlSpider gives each link one, which only calls its rule's."""
    if isinstance(spider, CrawlSpider) and request.errback == spider._errback:
        is_scrapys = type(spider)._errback is CrawlSpider._errback
        rule = request.meta.get("rule")
        return not is_scrapys or rule is None or spider._rules[rule].errback is not None
    return request.errback is not None
