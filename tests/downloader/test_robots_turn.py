"""`robots_turn` gives the user's own client the rules, the pace and the audit log."""

import asyncio
import json
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from scrapy import Request

from scrapy_robots_ext import CrawlClosing, Disallowed, RobotsRefusal, robots_turn
from scrapy_robots_ext.loop import spawn

from ..support.content import delay, robots
from ..support.crawling import REACTOR, Recorder, crawl
from ..support.manual import NO_SOURCE, example
from ..support.programs import ROOT
from ..support.server import Reply, in_turn


class OwnClient(Recorder):
    """Gets each of `own` by itself, from the callback of every page."""

    own = ()

    async def parse(self, response):
        for url in self.own:
            try:
                await self.get(url)
            except (RobotsRefusal, HTTPError) as error:
                self.errors.append(error)

    async def get(self, url):
        async with robots_turn(self.crawler, url) as turn:
            try:
                urlopen(url).close()
            except HTTPError as error:
                turn.answered(error.code, error.headers)
                raise


def test_own_requests_share_the_sites_turns_and_are_recorded(web, queue, tmp_path):
    site = web.site(robots("Crawl-delay: 0.1", "Disallow: /no"), {"/gone": Reply(status=404)})
    own, audit = [site.url + path for path in ("/gone", "/no", "/api")], tmp_path / "audit"
    result = crawl(site.urls(2), OwnClient, {"own": own}, ROBOTS_AUDIT_LOG=str(audit), **queue)
    assert site.paths == ["/api", "/api", "/gone", "/gone", "/p0", "/p1"]
    assert min(site.gaps) >= 0.1
    assert [each.rule for each in result.errors if isinstance(each, Disallowed)] == [
        "Disallow: /no"
    ] * 2
    records = [json.loads(line) for line in audit.read_text().splitlines()]
    logged = [(each["event"], each.get("url")) for each in records]
    assert (logged.count(("sent", own[2])), logged.count(("refused", own[1]))) == (2, 2)


def test_a_429_that_the_caller_reports_pauses_the_site(web):
    first = web.site()
    site = web.site(routes={"/api": in_turn(Reply("", 429, {"Retry-After": 1}), Reply())})
    crawl(first.urls(1), OwnClient, {"own": [f"{site.url}/api", f"{site.url}/other"]})
    assert [hit.headers["user-agent"] for hit in site.fetches] == ["MyBot/1.0"]
    assert min(site.gaps) >= 1


def test_it_works_from_start_and_inside_another_turn(web):
    site = web.site(delay(0.1))

    class Spider(OwnClient):
        async def start(self):
            async with robots_turn(self.crawler, "about:blank"):
                await self.get(f"{site.url}/first")
            async with robots_turn(self.crawler, f"{site.url}/outer"):
                urlopen(f"{site.url}/outer").close()
                await self.get(f"{site.url}/inner")
            yield Request(f"{site.url}/page")

    assert crawl(spider=Spider).reason == "finished"
    assert site.paths == ["/first", "/inner", "/outer", "/page"]
    assert min(site.gaps) >= 0.1


@pytest.mark.skipif(REACTOR == "default", reason="needs asyncio")
def test_giving_up_on_the_wait_leaves_the_site_to_the_others(web):
    site = web.site(delay(0.3))

    class Spider(OwnClient):
        async def start(self):
            await self.get(f"{site.url}/first")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(self.get(f"{site.url}/late"), 0.01)
            await asyncio.gather(*map(self.get, site.urls(2)))
            yield Request(f"{site.url}/page")

    crawl(spider=Spider)
    assert site.paths == ["/first", "/p0", "/p1", "/page"]
    assert min(site.gaps) >= 0.3


@pytest.mark.skipif(REACTOR == "default", reason="needs asyncio")
def test_the_manuals_spider_gets_only_what_is_allowed(web):
    open_site, closed = web.site(), web.site(robots("Disallow: /stock"))
    starts = {"start_urls": [open_site.url, closed.url]}
    result = crawl(spider=example("StockSpider")["StockSpider"], arguments=starts, **NO_SOURCE)
    assert result.items == [{"url": f"{open_site.url}/stock", "status": 200}]
    assert closed.paths == ["/"]


def test_closing_does_not_wait_for_the_turn(web):
    site = web.site(delay(200))

    class Spider(OwnClient):
        async def parse(self, response):
            spawn(self.crawler.engine.close_spider_async(reason="stopped"))
            await super().parse(response)

    result = crawl(site.urls(1), Spider, {"own": [f"{site.url}/api"]})
    assert (site.paths, [type(each) for each in result.errors]) == (["/p0"], [CrawlClosing])


def test_without_the_add_on_it_says_what_is_missing(web, log):
    site = web.site()

    class Spider(OwnClient):
        async def parse(self, response):
            try:
                await self.get(f"{site.url}/api")
            except RuntimeError as error:
                self.errors.append(error)

    result = crawl(site.urls(1), Spider, ADDONS={})
    assert "scrapy_robots_ext.Addon" in str(result.errors[0])
    assert site.paths == ["/p0"]


def test_no_plugin_is_imported_by_a_project_that_does_not_use_it():
    code = "import sys; from scrapy_robots_ext import Addon, robots_turn; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    plugins = {"playwright", "scrapy_playwright", "scrapy_splash", "scrapy_zyte_api", "zyte_api"}
    assert "scrapy" in modules
    assert plugins.isdisjoint(modules)
