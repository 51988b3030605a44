"""Other ways to run the browser, and what happens when it fails."""

import asyncio
import gc
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request as ClientRequest
from urllib.request import urlopen

import playwright
import pytest
from scrapy import Request
from scrapy.http import HtmlResponse
from scrapy.utils.trackref import live_refs

from scrapy_robots_ext import Disallowed

from ...support.browser import CHROMIUM, HANDLER, LAUNCH_OPTIONS, LOOPBACK_ONLY, PLAYWRIGHT
from ...support.content import robots
from ...support.crawling import crawl_together
from ...support.programs import free_port, is_listening, wait_until
from ...support.server import Reply, gaps_of, redirect
from ...support.services import serving, zyte_api
from .rendering import Keeper, blocked, needs_browser, render, rendered

pytestmark = needs_browser

RULES = robots("Disallow: /no")


@contextmanager
def running_browser(profile):
    port = free_port()
    options = "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}"
    command = [CHROMIUM, *options, *LOOPBACK_ONLY, f"--remote-debugging-port={port}", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def playwright_server():
    """Yield the address of one browser from `launchServer()`, which all its clients share."""
    driver = Path(playwright.__file__).parent / "driver"
    options = {"host": "127.0.0.1", "executablePath": CHROMIUM, "args": LAUNCH_OPTIONS["args"]}
    code = (
        f"require({json.dumps(str(driver / 'package'))}).chromium"
        f".launchServer({json.dumps(options)}).then(server => {{"
        "console.log(server.wsEndpoint());"
        "process.stdin.resume().on('end', () => server.kill().then(() => process.exit()))})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([driver / "node", "-e", code], text=True, **pipes) as process:
        yield process.stdout.readline().strip()


def test_workers_on_a_playwright_server_judge_only_their_own_pages_and_leave_it_working(web):
    body = "<img src=/no/image><iframe srcdoc='<img src=/no/framed>'></iframe>"
    site = web.site(RULES, {"/ours": body, "/theirs": body, "/moved": redirect("/no/moved")})
    has_loaded = {"/ours": False, "/theirs": False}

    def staying_open(path):
        async def wait_for_the_other(page):
            has_loaded[path] = True
            await asyncio.to_thread(wait_until, lambda: all(has_loaded.values()), 30)
            await page.reload()

        return rendered(site.url + path, (wait_for_the_other,))

    with playwright_server() as address:
        settings = PLAYWRIGHT | {"PLAYWRIGHT_CONNECT_URL": address}
        ours, _ = crawl_together(
            ([staying_open("/ours"), rendered(f"{site.url}/moved")], Keeper, (), settings),
            ([staying_open("/theirs")], Keeper, (), settings | {"ADDONS": {}}),
        )
        later = render([rendered(f"{site.url}/later")], ADDONS={}, PLAYWRIGHT_CONNECT_URL=address)
    forbidden = [hit for hit in site.pages if hit.path.startswith("/no")]
    assert [hit.path for hit in forbidden].count("/no/image") == 2
    assert {hit.path for hit in forbidden} == {"/no/framed", "/no/image"}
    assert ours.stats["robots/blocked/rule"] == 4
    assert [type(each) for each in ours.spider.failures.values()] == [Disallowed]
    assert list(later.spider.responses) == [f"{site.url}/later"]


def test_a_playwright_server_is_still_watched_after_the_spider_closes_all_contexts(web):
    site = web.site(RULES, {"/p1": redirect("/no")})

    class Spider(Keeper):
        async def parse(self, response):
            for context in response.meta["playwright_page"].context.browser.contexts:
                await context.close()
            yield rendered(f"{site.url}/p1").replace(errback=self.failed)

    with playwright_server() as address:
        first = rendered(f"{site.url}/p0", playwright_include_page=True)
        result = render([first], Spider, PLAYWRIGHT_CONNECT_URL=address)
    assert [path for path in site.paths if "favicon" not in path] == ["/p0", "/p1"]
    assert [type(each) for each in result.spider.failures.values()] == [Disallowed]


def test_another_programs_pages_in_a_shared_browser_are_left_alone(web, tmp_path):
    ours, theirs = web.site(RULES, {"/": "<img src=/no/image>"}), web.site(RULES)

    async def open_their_page(page):
        request = ClientRequest(f"{address}/json/new?{theirs.url}/no/page", method="PUT")
        await asyncio.to_thread(lambda: urlopen(request).close())
        await asyncio.to_thread(wait_until, lambda: theirs.hits, 20)

    with running_browser(tmp_path / "profile") as address:
        result = render([rendered(f"{ours.url}/", (open_their_page,))], PLAYWRIGHT_CDP_URL=address)
    assert [blocked(each) for each in result.spider.responses.values()] == [
        [f"{ours.url}/no/image"]
    ]
    assert (theirs.hits[0].path, theirs.fetches) == ("/no/page", [])


def test_the_browser_behind_another_handler_is_watched_too(web, tmp_path):
    """scrapy-zyte-api passes on what is not its own. A file's download is a navigation as well."""
    file = Reply("text", headers={"Content-Disposition": "attachment"})
    routes = {"/p0": redirect("/no"), "/p1": redirect("/file"), "/file": file}
    site, audit = web.site(robots("Crawl-delay: 0.3", "Disallow: /no"), routes), tmp_path / "audit"
    both = Request(f"{site.url}/p2", meta={"playwright": True, "zyte_api_automap": True})
    with serving(zyte_api) as zyte:
        result = render(
            [*map(rendered, site.urls(2)), both],
            ADDONS={"scrapy_robots_ext.Addon": 100, "scrapy_zyte_api.Addon": 500},
            ZYTE_API_FALLBACK_HTTP_HANDLER=HANDLER,
            ZYTE_API_TRANSPARENT_MODE=False,
            ZYTE_API_KEY="not a real key",
            ZYTE_API_URL=zyte.url,
            ROBOTS_AUDIT_LOG=str(audit),
        )
    assert site.paths == ["/file", "/p0", "/p1", "/p2"]
    assert min(gaps_of(site.pages)) >= 0.3
    assert [type(each) for each in result.spider.failures.values()] == [Disallowed]
    assert result.spider.responses[f"{site.url}/p1"].body == b"text"
    records = map(json.loads, audit.read_text().splitlines())
    sent = sorted(each["url"] for each in records if each["event"] == "sent")
    assert sent == [site.url + path for path in site.paths]


def test_a_restarted_browser_is_watched_and_a_page_that_cannot_be_is_not_used(web, monkeypatch):
    site = web.site(RULES, {"/p1": redirect("/no")})

    async def fail(context, page):
        raise RuntimeError("no session for this page")

    class Spider(Keeper):
        async def parse(self, response):
            await response.meta["playwright_page"].context.browser.close()
            yield rendered(f"{site.url}/p1").replace(errback=self.break_sessions)

        def break_sessions(self, failure):
            self.failed(failure)
            monkeypatch.setattr("playwright.async_api.BrowserContext.new_cdp_session", fail)
            yield rendered(f"{site.url}/p2").replace(errback=self.failed)

    result = render([rendered(f"{site.url}/p0", playwright_include_page=True)], Spider)
    assert [path for path in site.paths if "favicon" not in path] == ["/p0", "/p1"]
    assert [type(each) for each in result.spider.failures.values()] == [Disallowed, RuntimeError]
    assert result.stats["playwright/browser_count"] == 2


def test_the_purpose_stops_data_that_is_reserved_and_no_script(web):
    other = web.site(robots("Content-Usage: train-ai=n"))
    body = f"<script src={other.url}/library></script><iframe src={other.url}/text></iframe>"
    site = web.site(routes={"/": body})
    result = render([rendered(f"{site.url}/")], ROBOTS_PURPOSE="ai-train")
    assert [blocked(each) for each in result.spider.responses.values()] == [[f"{other.url}/text"]]
    assert "/library" in other.paths


def test_a_page_is_closed_although_chromium_forgets_the_first_request(web, monkeypatch):
    """With one page at a time, the second request needs the first one's place."""

    async def forgotten(page, **how):
        await page.wait_for_event("close", timeout=10_000)

    monkeypatch.setattr("playwright.async_api.Page.close", forgotten)
    site = web.site()
    result = render(list(map(rendered, site.urls(2))), PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1)
    assert (len(result.spider.responses), result.spider.failures) == (2, {})
    assert [path for path in site.paths if "favicon" not in path] == ["/p0", "/p1"]


@pytest.mark.parametrize("status", [200, 500])
def test_a_rendered_page_does_not_outlive_its_callback(web, status):
    """Scrapy counts it against RESPONSE_MAX_ACTIVE_SIZE, and stands still at that limit."""

    class Counting(Keeper):
        def parse(self, response):
            pages = live_refs[HtmlResponse]
            alive.append(len({each.url for each in pages if site.url in each.url and each.body}))

    alive, site = [], web.site()
    site.default = Reply(status=status)
    requests = [rendered(url, handle_httpstatus_all=True, dont_retry=True) for url in site.urls(5)]
    gc.disable()
    try:
        render(requests, Counting, CONCURRENT_REQUESTS=1)
    finally:
        gc.enable()
    assert len(alive) == 5
    assert max(alive) <= 2
