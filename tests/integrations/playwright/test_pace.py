"""A real Chromium keeps the pace, and waiting for it costs no page."""

import json
import subprocess

import pytest

from scrapy_robots_ext import robots_turn
from scrapy_robots_ext.loop import sleep, spawn

from ...support.content import delay, robots
from ...support.crawling import STOCK_QUEUE
from ...support.programs import ROOT, SCRAPY
from ...support.server import Reply, gaps_of, in_turn, redirect
from .rendering import CAN_HOLD, Keeper, needs_browser, render, rendered, script

pytestmark = needs_browser


def documents(site):
    return [hit for hit in site.pages if not hit.path.endswith((".png", ".ico", ".js"))]


def test_each_navigation_takes_a_turn_and_the_wait_runs_out_no_timeout(web, tmp_path):
    """A time-out that can only be made longer is shorter than each delay here."""
    timeout = 30_000 if CAN_HOLD else 2000
    images = "".join(f"<img src=/{number}.png>" for number in range(20))
    site = web.site(delay(2.5), {"/": f"{images}<a href=/next>next</a>"})
    hopping = web.site(delay(2.5), {"/": redirect("/landed")})
    slow = web.site(delay(4))
    pointing = web.site(routes={"/": redirect(f"{slow.url}/landed")})
    kept = web.site(delay(2.5))

    async def click(page):
        await page.locator("a").click(timeout=timeout)

    class Spider(Keeper):
        async def parse(self, response):
            super().parse(response)
            if response.url == f"{slow.url}/":
                yield rendered(f"{pointing.url}/", playwright_page_goto_kwargs={"timeout": timeout})
            if page := response.meta.get("playwright_page"):
                await page.goto(f"{kept.url}/later", timeout=timeout)
                async with robots_turn(self.crawler, f"{kept.url}/api"):
                    await page.request.get(f"{kept.url}/api")

    requests = [
        rendered(f"{site.url}/", (click,)),
        rendered(f"{hopping.url}/", playwright_page_goto_kwargs={"timeout": timeout}),
        rendered(f"{slow.url}/"),
        rendered(f"{kept.url}/", playwright_include_page=True),
    ]
    audit = tmp_path / "audit"
    result = render(requests, Spider, ROBOTS_AUDIT_LOG=str(audit))

    assert result.spider.failures == {}
    assert {each.url for each in result.spider.responses.values()} == {
        f"{site.url}/next",
        f"{hopping.url}/landed",
        f"{slow.url}/",
        f"{slow.url}/landed",
        f"{kept.url}/",
    }
    assert [hit.path for hit in documents(site)] == ["/", "/next"]
    assert [hit.path for hit in documents(kept)] == ["/", "/later", "/api"]
    assert sum(path.endswith(".png") for path in site.paths) == 20
    for each, gap in ((site, 2.5), (hopping, 2.5), (slow, 4), (kept, 2.5)):
        assert min(gaps_of(documents(each))) >= gap
    records = [json.loads(line) for line in audit.read_text().splitlines()]
    sent = [each["url"] for each in records if each["event"] == "sent"]
    assert [url for url in sent if url.startswith(site.url)] == [f"{site.url}/", f"{site.url}/next"]
    report = subprocess.run([*SCRAPY, "robots", "report", audit], cwd=ROOT, capture_output=True)
    assert report.returncode == 0, report.stdout


@pytest.mark.skipif(CAN_HOLD, reason="this Playwright's time-outs need no estimate")
def test_a_page_method_that_goes_to_a_slower_site_has_time_for_its_turn(web):
    slow, quick = web.site(delay(5)), web.site()

    async def hurry(page, request):
        page.set_default_navigation_timeout(2000)

    class Spider(Keeper):
        def parse(self, response):
            super().parse(response)
            if response.url == f"{slow.url}/":
                goto = "goto", f"{slow.url}/next"
                yield rendered(f"{quick.url}/", goto, playwright_page_init_callback=hurry)

    result = render([rendered(f"{slow.url}/")], Spider)
    assert result.spider.responses[f"{quick.url}/"].url == f"{slow.url}/next"
    assert len(documents(quick)) == 1, "it was rendered again"
    assert min(gaps_of(documents(slow))) >= 5


def test_a_page_that_waits_for_a_turn_is_not_deadlocked_by_the_request_that_has_it(web):
    """One page, one request for each host, and a queue that sends all to the gate at once."""
    site = web.site(delay(0.3))
    pointing = web.site(routes={"/": redirect(f"{site.url}/landed")})
    site.routes |= {"/p0": redirect("/hop"), "/p1": "<a href=/next>next</a>"}

    class Spider(Keeper):
        async def start(self):
            async def own_request(page):
                async with robots_turn(self.crawler, f"{site.url}/api"):
                    await page.request.get(f"{site.url}/api")

            yield rendered(f"{pointing.url}/")
            yield rendered(f"{site.url}/p0")
            yield rendered(f"{site.url}/p1", ("click", "a"))
            yield rendered(f"{site.url}/p2", (own_request,))

    result = render(
        [],
        Spider,
        PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
        **STOCK_QUEUE,
    )
    paths = sorted(hit.path for hit in documents(site))
    assert paths == ["/api", "/hop", "/landed", "/next", "/p0", "/p1", "/p2"]
    assert min(gaps_of(documents(site))) >= 0.3
    assert len(result.spider.responses) == 4


def test_a_429_pauses_the_site_and_the_page_is_rendered_later(web):
    """Also for requests that were already waiting for a page, and on Playwright's own thread."""
    busy, good = Reply("busy", 429, {"Retry-After": 1}), "<h1>text</h1><a href=/next>next</a>"
    site = web.site(robots("Disallow: /no"), {"/p2": redirect("/no")})
    site.default = Reply(good)
    site.routes |= {
        "/p0": in_turn(Reply("", 429, busy.headers), good),
        "/next": in_turn(busy, good),
    }

    requests = [
        rendered(f"{site.url}/p0", ("wait_for_selector", "h1")),
        rendered(f"{site.url}/p1", ("click", "a")),
        rendered(f"{site.url}/p2"),
    ]
    result = render(
        requests,
        PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1,
        RETRY_TIMES=0,
        _PLAYWRIGHT_THREADED_LOOP=True,
    )
    responses = result.spider.responses.values()
    assert [(each.status, each.css("h1::text").get()) for each in responses] == [(200, "text")] * 2
    assert [each.rule for each in result.spider.failures.values()] == ["Disallow: /no"]
    hits = documents(site)
    for path in ("/p0", "/next"):
        refused = next(number for number, hit in enumerate(hits) if hit.path == path)
        assert hits[refused + 1].at - hits[refused].replied_at >= 1


def test_pages_that_a_service_worker_or_a_route_fetches_keep_the_rules_and_the_pace(web):
    routes = {
        "/": "<script>navigator.serviceWorker.register('/worker.js')</script>",
        "/worker.js": script("onfetch = event => event.respondWith(fetch(event.request))"),
        "/p0": redirect("/hop"),
        "/p1": redirect("/no"),
    }
    site, routed = (
        web.site(robots("Crawl-delay: 0.7", "Disallow: /no"), routes),
        web.site(delay(0.7)),
    )

    async def add_route(page, request):
        async def fetch(route):
            await route.fulfill(response=await route.fetch())

        await page.route("**/p*", fetch)

    class Spider(Keeper):
        def parse(self, response):
            super().parse(response)
            if response.url == f"{site.url}/":
                yield from (rendered(url).replace(errback=self.failed) for url in site.urls(2))

    first = rendered(f"{site.url}/", ("evaluate", "navigator.serviceWorker.ready.then(() => 0)"))
    others = [rendered(url, playwright_page_init_callback=add_route) for url in routed.urls(2)]
    result = render([first, *others], Spider)
    assert sorted(hit.path for hit in documents(site)) == ["/", "/hop", "/p0", "/p1"]
    assert [each.rule for each in result.spider.failures.values()] == ["Disallow: /no"]
    assert result.stats["playwright/request_count/navigation"] < 7, "the worker fetched none"
    assert min(gaps_of(documents(site)) + gaps_of(documents(routed))) >= 0.7


def test_closing_does_not_wait_for_a_navigation_and_keeps_its_request(web, tmp_path):
    """Nor for a script's robots.txt. Without a delay, a time-out still runs out."""
    slow, quick = web.site(delay(200), {"/": redirect("/landed")}), web.site()
    hung = web.site(Reply(fault="hang"))
    loading = web.site(routes={"/": f"<script src={hung.url}/script.js></script>"})

    class Spider(Keeper):
        def failed(self, failure):
            super().failed(failure)
            spawn(self.close_soon())
            yield rendered(f"{loading.url}/")

        async def close_soon(self):
            while not hung.fetches:
                await sleep(0.02)
            await self.crawler.engine.close_spider_async(reason="stopped")

        async def start(self):
            yield rendered(f"{slow.url}/")
            while not slow.pages:
                await sleep(0.05)
            waits = ("wait_for_selector", "#never")
            yield rendered(quick.url, waits, playwright_page_init_callback=hurry).replace(
                errback=self.failed
            )

    async def hurry(page, request):
        page.set_default_timeout(1000)
        page.set_default_navigation_timeout(30_000)

    result = render([], Spider, JOBDIR=str(tmp_path / "job"))
    assert [type(each).__name__ for each in result.spider.failures.values()] == ["TimeoutError"]
    assert [[hit.path for hit in documents(each)] for each in (slow, quick)] == [["/"], ["/"]]
    assert result.stats["scheduler/enqueued/disk"] - result.stats["scheduler/dequeued/disk"] == 2


def test_a_429_page_that_reloads_itself_waits_for_the_pause(web, monkeypatch):
    """Playwright's own news of the answer can come too late, so here it never comes."""
    from playwright.async_api import Page

    def listen(page, event, listener):
        if event != "response" or "scrapy_robots_ext" not in listener.__module__:
            on(page, event, listener)

    on = Page.on
    monkeypatch.setattr(Page, "on", listen)
    busy = Reply("<script>location.reload()</script>", 429, {"Retry-After": 2})
    site = web.site(routes={"/": in_turn(busy, "<h1>text</h1>")})
    result = render([rendered(f"{site.url}/", ("wait_for_selector", "h1"))], RETRY_TIMES=0)
    assert [each.css("h1::text").get() for each in result.spider.responses.values()] == ["text"]
    assert gaps_of(documents(site))[0] >= 2
