"""Requests that Chromium would send past its DevTools sessions, and the user's own ones."""

import asyncio
import json

from scrapy_robots_ext import Disallowed, robots_turn

from ...support.browser import LAUNCH_OPTIONS
from ...support.content import delay, robots
from ...support.manual import example
from ...support.programs import wait_until
from ...support.server import Reply, gaps_of, redirect
from .rendering import Keeper, asked, blocked, needs_browser, render, rendered, script

pytestmark = needs_browser
RULES = robots("Disallow: /no")


def test_download_links_are_judged_and_paced_while_another_waits(web):
    async def download(page):
        async with page.expect_download() as started:
            await page.click("a")
        file = await started.value
        saved.append((file.suggested_filename, (await file.path()).read_text()))

    link = "<a href=/no/file download>get</a>"
    slow = web.site(delay(3), {"/": "<a href=/file download=mine.txt>get</a>", "/file": "text"})
    saved, refusing = [], [web.site(RULES, {"/": link}) for _ in range(2)]
    clicking = f"{link}<script>setTimeout(() => document.links[0].click(), 1000)</script>"
    framing = web.site(RULES, {"/": "<iframe src=/frame></iframe>", "/frame": clicking})
    steps = ("wait_for_timeout", 700), ("click", "a"), ("wait_for_timeout", 5000)
    result = render(
        [
            rendered(f"{slow.url}/", (download,)),
            rendered(f"{framing.url}/", ("wait_for_timeout", 5000)),
            *(rendered(f"{site.url}/", *steps) for site in refusing),
        ]
    )
    assert not any("/no/file" in site.paths for site in [framing, *refusing])
    assert [type(error) for error in result.spider.failures.values()] == [Disallowed] * 2
    assert blocked(result.spider.responses[f"{framing.url}/"]) == [f"{framing.url}/no/file"]
    assert saved == [("mine.txt", "text")]
    assert [hit.path for hit in asked(slow)] == ["/", "/file"]
    assert gaps_of(asked(slow))[0] >= 3


def test_a_download_takes_one_turn_and_its_redirect_is_judged(web, tmp_path):
    site = web.site(RULES, {"/": "<a href=/file download>get</a>", "/file": redirect("/no")})
    audit = tmp_path / "audit"
    request = rendered(f"{site.url}/", ("click", "a"), ("wait_for_timeout", 5000))
    result = render([request], ROBOTS_AUDIT_LOG=str(audit))
    assert [hit.path for hit in asked(site)] == ["/", "/file"]
    assert isinstance(result.spider.failures[request.url], Disallowed)
    assert audit.read_text().count(f'"{site.url}/file"') == 1


def test_pages_that_open_together_neither_speculate_nor_fetch_in_the_background(web):
    body = """<script type=speculationrules>{"prefetch": [{"urls": ["/no/ahead"]}]}</script>
        <script>
        navigator.serviceWorker.register("/worker.js");
        navigator.serviceWorker.ready
            .then(worker => worker.backgroundFetch.fetch("one", ["/no/behind"]))
            .catch(() => document.write("<h1>refused</h1>"));
        </script>"""
    sites = [web.site(RULES, {"/": body, "/worker.js": script("")}) for _ in range(6)]
    result = render([rendered(f"{site.url}/", ("wait_for_selector", "h1")) for site in sites])
    assert len(result.spider.responses) == 6
    assert not [path for site in sites for path in site.paths if path.startswith("/no")]


def test_robots_turn_in_routes_and_other_tasks_gets_the_turn_from_its_page(web):
    class Spider(Keeper):
        async def start(self):
            async def get(page, path):
                async with robots_turn(self.crawler, page.url + path):
                    await page.request.get(page.url + path)

            async def relay(route):
                async with robots_turn(self.crawler, route.request.url):
                    response = await route.fetch()
                await route.fulfill(response=response)

            async def gather(page):
                await asyncio.gather(get(page, "a"), get(page, "b"))

            async def navigate_in_a_block(page):
                async with robots_turn(self.crawler, f"{page.url}a"):
                    await page.goto(f"{page.url}a")

            async def relay_all(page, request):
                await page.route(lambda url: "favicon" not in url, relay)

            yield rendered(f"{sites[0].url}/", (gather,))
            yield rendered(f"{sites[1].url}/", (navigate_in_a_block,))
            yield rendered(f"{sites[2].url}/", playwright_page_init_callback=relay_all)

    sites = [web.site(delay(0.3)) for _ in range(3)]
    sites[2].routes |= {"/": Reply("<script src=/a></script>"), "/a": script("")}
    result = render([], Spider)
    assert len(result.spider.responses) == 3
    paths = [[hit.path for hit in asked(site)] for site in sites]
    assert paths == [["/", "/a", "/b"], ["/", "/a"], ["/", "/a"]]
    assert min(gap for site in sites for gap in gaps_of(asked(site))) >= 0.3


def speculation(path):
    return json.dumps({"prefetch": [{"urls": [path]}]})


def test_speculation_rules_in_a_shadow_root_fetch_nothing(web):
    body = f"""<body><script>
        function add(mode, text, isDetached) {{
            const host = document.createElement("div"), rules = document.createElement("script");
            Object.assign(rules, {{type: "speculationrules", text}});
            if (!isDetached) document.body.append(host);
            host.attachShadow({{mode}}).append(rules, "text");
            if (isDetached) document.body.append(host);
        }}
        add("open", `{speculation("/no/open")}`);
        setTimeout(add, 0, "closed", `{speculation("/no/closed")}`);
        setTimeout(add, 0, "closed", `{speculation("/no/detached")}`, true);
        </script>"""
    site = web.site(RULES, {"/": body, "/later": body, "/opener": "<script>open('/')</script>"})
    steps = ("wait_for_timeout", 1000), ("evaluate", "document.body.children[1].shadowRoot.mode")

    class Spider(Keeper):
        def parse(self, response):
            super().parse(response)
            if response.url == f"{site.url}/":
                yield rendered(f"{site.url}/later", *steps)
                yield rendered(f"{site.url}/opener", steps[0])

    result = render([rendered(f"{site.url}/", *steps)], Spider)
    assert len(result.spider.responses) == 3
    assert sorted(hit.path for hit in asked(site)) == ["/", "/", "/later", "/opener"]


def test_download_links_are_judged_while_another_download_runs(web):
    """Also their redirects, several at once, and those of popups and cross-site frames."""

    async def click_all(page):
        async with page.expect_download():
            await page.evaluate("get('/endless')")
        await page.frames[1].evaluate("get('/no/frame')")
        await until_blocked(1)
        await page.frames[1].evaluate("get('/hop')")
        await until_blocked(2)
        async with page.expect_popup() as opened:
            await page.evaluate("open('/popup') && 0")
        popup = await opened.value
        await popup.wait_for_load_state()
        await popup.evaluate("get('/no/popup')")
        await until_blocked(3)
        await page.frames[2].evaluate("['/hop', '/hop2', '/no/third'].forEach(get)")
        await until_blocked(6)
        async with page.expect_download(lambda each: each.url.endswith("file")) as started:
            await page.evaluate("get('/to-file')")
        saved.append((await (await started.value).path()).read_text())

    async def note_list(page, request):
        lists.append(request.meta["robots_blocked"])

    async def until_blocked(count):
        await asyncio.to_thread(wait_until, lambda: len(lists[0]) + len(leaks()) >= count, 20)

    def leaks():
        return [path for path in site.paths + other.paths if path.startswith("/no")]

    get = """<script>
        get = href => Object.assign(document.createElement("a"), {href, download: ""}).click()
        </script>"""
    routes = {"/frame": get, "/popup": get, "/hop": redirect("/no/1"), "/hop2": redirect("/no/2")}
    site, other, lists, saved = web.site(RULES, routes), web.site(RULES, routes), [], []
    site.routes |= {
        "/": f"{get}<iframe src={other.url}/frame></iframe><iframe src=/frame></iframe>",
        "/endless": Reply("x" * 5000, headers={"Content-Length": 10**6}),
        "/to-file": redirect("/file"),
        "/file": "text",
    }
    request = rendered(f"{site.url}/", (click_all,), playwright_page_init_callback=note_list)
    result = render([request], PLAYWRIGHT_DOWNLOAD_TIMEOUT=1000)
    assert leaks() == []
    assert (len(lists[0]), saved) == (6, ["text"])
    assert result.reason == "finished"


def test_a_frames_forbidden_download_does_not_cost_the_page_that_is_loading(web):
    clicking = "<a href=/no/file download></a><script>document.links[0].click()</script>"
    routes = {"/": "<iframe src=/frame></iframe><img src=/slow>", "/slow": Reply(delay=1.5)}
    site = web.site(RULES, {**routes, "/frame": clicking})
    result = render([rendered(f"{site.url}/")])
    assert [blocked(each) for each in result.spider.responses.values()] == [[f"{site.url}/no/file"]]
    assert "/no/file" not in site.paths


def test_the_manuals_switch_stops_speculation_in_a_declarative_shadow_root(web):
    rules = json.dumps({"prefetch": [{"urls": ["/no/ahead", "/next"]}]})
    body = f"""<div><template shadowrootmode=closed><script type=speculationrules>{rules}</script>
        </template></div><a href=/next>next</a>"""
    site = web.site(RULES, {"/": body})
    switches = example("PrefetchScheduler")["PLAYWRIGHT_LAUNCH_OPTIONS"]["args"]
    options = LAUNCH_OPTIONS | {"args": LAUNCH_OPTIONS["args"] + switches}
    request = rendered(f"{site.url}/", ("wait_for_timeout", 1000), ("click", "a"))
    result = render([request], PLAYWRIGHT_LAUNCH_OPTIONS=options)
    assert result.spider.responses[request.url].url == f"{site.url}/next"
    assert [hit.path for hit in asked(site)] == ["/", "/next"]
