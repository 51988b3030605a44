"""A crawl that could not reach its site logs errors, as it does under plain Scrapy."""

import logging

import pytest
import scrapy

from scrapy_robots_ext import SitemapSeedMixin

from ..support.crawling import Recorder, crawl
from ..support.programs import free_port

QUICK = {"ROBOTS_UNREACHABLE_WAIT": 0.1}
PLAIN = {"ADDONS": {}}


class NoErrback(Recorder):
    async def start(self):
        for url in self.requests:
            yield scrapy.Request(url)


class Awaiting(Recorder):
    async def start(self):
        for url in self.requests:
            request = scrapy.Request(url, scrapy.http.request.NO_CALLBACK)
            try:
                await self.crawler.engine.download_async(request)
            except Exception as error:
                self.errors.append(error)
        yield {}


def named_in_errors(caplog, urls):
    errors = [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]
    caplog.clear()
    return bool(errors), [url for url in urls if any(f"<GET {url}>" in line for line in errors)]


@pytest.mark.parametrize("retries", [True, False])
@pytest.mark.parametrize("spider", [NoErrback, Recorder, Awaiting])
def test_errors_name_the_pages_that_those_of_plain_scrapy_name(caplog, spider, retries):
    urls = [f"http://127.0.0.1:{free_port()}/{page}" for page in "ab"]
    crawl(urls, spider, RETRY_ENABLED=retries, **PLAIN)
    _, plain = named_in_errors(caplog, urls)
    crawl(urls, spider, RETRY_ENABLED=retries, **QUICK)
    assert named_in_errors(caplog, urls) == (True, plain)


def test_a_name_that_does_not_resolve_is_an_error(names, log, queue):
    crawl(["http://gone.test/a"], NoErrback, **queue)
    assert log.count("Error downloading <GET http://gone.test/a>", logging.ERROR) == 1


@pytest.mark.parametrize("path", ["/robots.txt", "/sitemap.xml"])
def test_a_spider_with_only_sitemaps_logs_an_error_too(log, path):
    class Seeded(SitemapSeedMixin, Recorder):
        sitemap_urls = (f"http://127.0.0.1:{free_port()}{path}",)

    crawl(spider=Seeded, **QUICK)
    assert log.count("127.0.0.1", logging.ERROR)
