"""Applying what pages ask."""

import pytest
from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from scrapy_robots_ext import Disallowed

from ..support.content import page, robots
from ..support.crawling import Recorder, crawl
from ..support.server import Reply


def tag(content, name="MyBot"):
    return f'<meta name="{name}" content="{content}">'


class AsyncCallback(Recorder):
    async def parse(self, response):
        for output in super().parse(response):
            yield output


class WithRules(CrawlSpider, Recorder):
    rules = [Rule(LinkExtractor(canonicalize=True))]


@pytest.mark.parametrize("spider", [Recorder, AsyncCallback, WithRules])
def test_nofollow_drops_the_pages_links_with_one_warning(web, log, spider):
    closed = page("a#part", " /é?z=1&a=2 ", head=tag("nofollow") + '<base href="/deep/">')
    site = web.site(routes={"/": page("/closed"), "/closed": closed})
    result = crawl([f"{site.url}/"], spider)
    assert site.paths == ["/", "/closed"]
    assert result.stats["robots/dropped/nofollow"] == 2
    assert log.count("ROBOTS_NOFOLLOW") == len(log.warnings) == 1


def test_nofollow_lets_all_else_pass(web):
    class Spider(Recorder):
        def parse(self, response):
            if response.url.endswith("/") and "retry_times" not in response.meta:
                yield {"item": 1}
                yield get_retry_request(response.request, spider=self)
                yield response.follow("/api")
                yield response.follow("/form", method="POST")
                yield response.follow("/a", meta={"dont_obey_nofollow": True})
                yield response.follow("/b", meta={"dont_obey_robotstxt": True})

    site = web.site(routes={"/": page("/", "/form", "/a", "/b", head=tag("none"))})
    assert len(crawl([f"{site.url}/"], Spider).items) == 1
    assert site.paths == ["/", "/", "/a", "/api", "/b", "/form"]


def test_nofollow_applies_to_an_errbacks_links(web):
    class Spider(Recorder):
        def failed(self, failure):
            return failure.value.response.follow_all(css="a")

    site = web.site(routes={"/": Reply(page("/a"), 404, {"X-Robots-Tag": "mybot: nofollow"})})
    assert crawl([f"{site.url}/"], Spider).stats["robots/dropped/nofollow"] == 1
    assert site.paths == ["/"]


@pytest.mark.parametrize("returns_list", [False, True])
def test_a_callback_that_consumes_the_directives_is_still_bound(web, returns_list):
    class Spider(Recorder):
        def parse(self, response):
            del response.meta["robots_directives"]
            outputs = super().parse(response)
            return list(outputs) if returns_list else outputs

    site = web.site(routes={"/": page("/a", head=tag("none"))})
    assert crawl([f"{site.url}/"], Spider, ROBOTS_DROP_NOINDEX=True).items == []
    assert site.paths == ["/"]


@pytest.mark.parametrize(
    ("name", "settings", "is_obeyed"),
    [
        ("robots", {}, False),
        ("MyBot", {}, True),
        ("robots", {"ROBOTS_PURPOSE": "search"}, True),
        ("robots", {"ROBOTS_NOFOLLOW": True}, True),
        ("MyBot", {"ROBOTS_NOFOLLOW": False, "ROBOTS_PURPOSE": "search"}, False),
    ],
)
def test_by_default_a_nofollow_must_name_us_or_meet_a_purpose(web, name, settings, is_obeyed):
    site = web.site(routes={"/": page("/a", head=tag("noindex,nofollow", name))})
    crawl([f"{site.url}/"], **settings)
    assert site.paths == (["/"] if is_obeyed else ["/", "/a"])


@pytest.mark.parametrize("on", [False, True])
def test_rel_nofollow_drops_a_link_only_when_every_copy_is_marked(web, on):
    links = '<a rel="ugc NoFollow" href="/a"></a>', '<a rel=nofollow href="/b"></a>', "/b"
    site = web.site(routes={"/": page(*links)})
    crawl([f"{site.url}/"], ROBOTS_REL_NOFOLLOW=on)
    assert site.paths == (["/", "/b"] if on else ["/", "/a", "/b"])


@pytest.mark.parametrize("on", [False, True])
def test_noindex_reaches_the_callback_and_drops_items_only_on_request(web, on):
    site = web.site(routes={"/": page("/a", head=tag("noindex, noarchive"))})
    result = crawl([f"{site.url}/"], ROBOTS_DROP_NOINDEX=on)
    directives = [meta["robots_directives"] for meta in result.spider.metas.values()]
    assert directives == [{"noindex": True, "noarchive": True}, {}]
    assert len(result.items) == (1 if on else 2)


@pytest.fixture
def reserving(web):
    rules = robots("Content-Signal: search=yes", "Content-Usage: /books/ train-ai=n")
    return web.site(rules, {"/": page("/books/1", "/free", head=tag("noai"))})


def test_without_a_purpose_signals_are_only_reported(reserving):
    result = crawl([Request(f"{reserving.url}/")])
    usages = {url: list(meta["robots_usage"].values()) for url, meta in result.spider.metas.items()}
    assert usages[f"{reserving.url}/"] == usages[f"{reserving.url}/books/1"] == [True, None, False]
    assert usages[f"{reserving.url}/free"] == [True, None, None]
    assert len(result.items) == 3


def test_a_purpose_refuses_reserved_paths_and_drops_the_items_of_reserved_pages(reserving, log):
    result = crawl([f"{reserving.url}/"], ROBOTS_PURPOSE="ai-train")
    assert reserving.paths == ["/", "/.well-known/tdmrep.json", "/free"]
    assert result.items == [{"url": f"{reserving.url}/free"}]
    assert isinstance(result.errors[0], Disallowed)
    assert "Content-Usage: /books/ train-ai=n (line 3)" in repr(result.errors[0])
    assert result.stats["robots/dropped/purpose"] == log.count("ROBOTS_PURPOSE") == 1


@pytest.mark.parametrize("purpose", [None, "search"])
def test_content_signals_use_is_logged_once_for_each_value(web, log, purpose):
    sites = [web.site(robots("Content-Signal: search=yes,use=reference")) for _ in range(2)]
    sites[0].default = Reply(headers={"Content-Signal": "use=immediate"})
    result = crawl([*sites[0].urls(2), *sites[1].urls(2)], ROBOTS_PURPOSE=purpose)
    assert len(result.items) == 4
    assert (log.count("use=reference"), log.count("use=immediate")) == (1, 1)
    assert len(log.warnings) == (2 if purpose else 0)


def test_a_download_that_passes_no_spider_middleware_has_its_directives(web):
    class Spider(Recorder):
        async def parse(self, response):
            other = await self.crawler.engine.download_async(Request(f"{site.url}/other"))
            yield {key: other.meta[key] for key in ("robots_directives", "robots_usage")}

    site = web.site(robots("Content-Signal: search=yes"), {"/other": page(head=tag("noai"))})
    usage = {"search": True, "ai-input": None, "ai-train": False}
    items = crawl([site.url], Spider).items
    assert items == [{"robots_directives": {"noai": True}, "robots_usage": usage}]
