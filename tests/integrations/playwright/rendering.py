"""Crawls through the real scrapy-playwright and Chromium."""

from importlib.metadata import version

import pytest
from scrapy import Request

from ...support.browser import CHROMIUM, PLAYWRIGHT
from ...support.crawling import REACTOR, Recorder, crawl
from ...support.server import Reply

# Whether this Playwright's time-outs can be stopped, or only made longer.
CAN_HOLD = tuple(map(int, version("playwright").split(".")[:2])) >= (1, 65)
needs_browser = pytest.mark.skipif(
    not CHROMIUM or REACTOR != "asyncio",
    reason="scrapy-playwright needs chromium and the asyncio reactor",
)


class Keeper(Recorder):
    """Keeps each response, and each error, by the URL that was asked for."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.responses, self.failures = {}, {}

    def parse(self, response):
        self.responses[response.request.url] = response

    def failed(self, failure):
        self.failures[failure.request.url] = failure.value


def rendered(url, *methods, callback=None, **meta):
    """A method is the arguments of a PageMethod."""
    from scrapy_playwright.page import PageMethod

    steps = [PageMethod(*method) for method in methods]
    return Request(
        url, callback, meta={"playwright": True, "playwright_page_methods": steps, **meta}
    )


def render(requests, spider=Keeper, **settings):
    return crawl(requests, spider, **PLAYWRIGHT | settings)


def script(text):
    return Reply(text, headers={"Content-Type": "text/javascript"})


def asked(site):
    return [hit for hit in site.pages if hit.path != "/favicon.ico"]


def blocked(response):
    return sorted(each["url"] for each in response.meta["robots_blocked"])
