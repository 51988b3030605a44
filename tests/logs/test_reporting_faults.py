"""No fault in reporting costs a request."""

import logging

import pytest
import scrapy
from scrapy.logformatter import LogFormatter
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import robots, urlset
from ..support.crawling import Recorder, crawl
from ..support.programs import free_port
from ..support.server import Reply, in_turn

RULES = robots("Crawl-delay: 0.02", "Disallow: /no")


class Picky(MemoryStatsCollector):
    """Raises for every stat of the add-on's."""

    def inc_value(self, key, *args, **kwargs):
        assert not key.startswith("robots")
        super().inc_value(key, *args, **kwargs)

    def set_value(self, key, *args, **kwargs):
        assert not key.startswith("robots")
        super().set_value(key, *args, **kwargs)


class Seeded(SitemapSeedMixin, Recorder):
    pass


def test_a_stats_collector_that_raises_costs_no_page(web, log, queue):
    log.expects_tracebacks = True
    busy = in_turn(Reply(status=429, headers={"Retry-After": 1}), Reply())
    site = web.site(RULES, {"/sitemap.xml": urlset("/seed"), "/p1": busy})
    result = crawl([*site.urls(3), f"{site.url}/no"], Seeded, STATS_CLASS=Picky, **queue)
    assert sorted(item["url"] for item in result.items) == [*site.urls(3), f"{site.url}/seed"]
    assert [error.reason for error in result.errors] == ["rule"]
    assert result.reason == "finished"
    assert log.count("may be incomplete", logging.ERROR)


def test_the_stats_collector_of_scrapy_redis_works(web, log, redis_server):
    stats = pytest.importorskip("scrapy_redis.stats")

    class Collector(stats.RedisStatsCollector):
        def open_spider(self, spider=None):
            pass

        def close_spider(self, spider=None, reason=None):
            """Keeps the stats, for the test to read."""

    # Scrapy's own CoreStats and LogStats raise with it.
    site, log.expects_tracebacks = web.site(RULES), True
    urls = [*site.urls(10), f"{site.url}/no"]
    result = crawl(urls, STATS_CLASS=Collector, REDIS_URL=redis_server.url)
    assert (len(result.items), result.reason, log.warnings) == (10, "finished", [])
    assert float(result.stats["robots/wait_seconds/delay"]) > 0
    assert log.count("Most refusals: 1 by Disallow: /no") == 1


def test_a_log_formatter_that_raises_does_not_replace_the_refusal(log):
    class Broken(LogFormatter):
        def download_error(self, *args):
            raise ValueError

    log.expects_tracebacks = True
    request = scrapy.Request(f"http://127.0.0.1:{free_port()}/")
    result = crawl([request], LOG_FORMATTER=Broken, ROBOTS_UNREACHABLE_WAIT=0)
    assert [error.reason for error in result.errors] == ["unreachable"]
