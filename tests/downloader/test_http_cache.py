"""Scrapy's HTTP cache replays pages, but never an error or an old file as today's robots.txt."""

import gzip

import pytest

from ..support.content import closed_hours, delay, robots
from ..support.crawling import crawl
from ..support.server import Reply, redirect

RULES = robots("Disallow: /private")
STOCK = {"ADDONS": {}, "ROBOTSTXT_OBEY": True, "RETRY_ENABLED": False}


@pytest.fixture
def cache(tmp_path):
    return {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "http")}


@pytest.mark.parametrize("old", [Reply(status=503), robots()], ids=["error", "old file"])
def test_the_cached_answer_is_not_replayed(web, cache, old):
    site = web.site(old)
    crawl([f"{site.url}/first"], **cache, **STOCK)
    site.routes["/robots.txt"] = RULES
    crawl([f"{site.url}/open", f"{site.url}/private"], **cache)
    assert site.paths == ["/first", "/open"]


def test_a_cached_error_is_no_permission(web, cache):
    site = web.site(Reply(status=503))
    crawl([f"{site.url}/first"], **cache, **STOCK)
    crawl([f"{site.url}/open"], **cache, ROBOTS_UNREACHABLE_WAIT=0)
    assert site.paths == ["/first"]


@pytest.mark.parametrize("recorder", [{}, STOCK], ids=["ours", "stock"])
@pytest.mark.parametrize("ignore_missing", [False, True])
def test_a_complete_cache_replays_offline(web, cache, recorder, ignore_missing):
    packed = Reply(gzip.compress(RULES.encode()), headers={"Content-Encoding": "gzip"})
    site = web.site(redirect("/rules"), {"/rules": packed})
    urls = [*site.urls(3), f"{site.url}/private"]
    crawl(urls, **cache, **recorder)
    web.close()
    result = crawl(urls, **cache, HTTPCACHE_IGNORE_MISSING=ignore_missing)
    assert len(result.items) == 3
    assert [error.rule for error in result.errors] == ["Disallow: /private"]


@pytest.mark.parametrize("line", ["Crawl-delay: 200", closed_hours()], ids=["delay", "hours"])
def test_a_cached_page_takes_no_turn(web, cache, queue, line):
    site = web.site()
    crawl(site.urls(5), **cache)
    site.routes["/robots.txt"] = robots(line)
    assert len(crawl(site.urls(5), **cache, **queue).items) == 5
    assert len(site.pages) == 5


def test_pages_that_miss_the_cache_keep_the_pace(web, cache, queue):
    site = web.site(delay(0.2))
    crawl(site.urls(6)[::2], **cache)
    assert len(crawl(site.urls(6), **cache, **queue).items) == 6
    assert len(site.pages) == 6
    assert min(site.gaps) >= 0.2
