"""Nothing forbidden leaves a real Chromium. Each crawl shows much, as it is costly."""

import asyncio
import json
import logging

import pytest

from scrapy_robots_ext import Disallowed

from ...support.browser import HANDLER, LAUNCH_OPTIONS
from ...support.content import robots
from ...support.crawling import crawl
from ...support.manual import NO_SOURCE, example
from ...support.server import Reply, redirect
from .rendering import Keeper, blocked, needs_browser, render, rendered, script

pytestmark = needs_browser

RULES = robots("Disallow: /no")


def forbidden_hits(*sites):
    return [site.url + path for site in sites for path in site.paths if path.startswith("/no")]


def until_blocked(url, count):
    """Keep the page open until its workers and popups have made their requests."""
    lists = []

    async def note_list(page, request):
        lists.append(request.meta["robots_blocked"])

    async def wait(page):
        async with asyncio.timeout(30):
            while len(lists[0]) < count:
                await asyncio.sleep(0.02)

    return rendered(url, (wait,), playwright_page_init_callback=note_list)


def test_forbidden_navigations_reach_the_errback_with_their_rule(web):
    """Also with one page at a time and one request for each host, which must not deadlock."""
    other = web.site(RULES)
    site = web.site(RULES)
    twin = web.site(RULES, host=site.host)
    site.routes |= {
        "/hops": redirect("/hop"),
        "/hop": redirect("/no/hop"),
        "/away": redirect(f"{other.url}/no/away"),
        "/script": "<script>location = '/no/script'</script>",
        "/refresh": "<meta http-equiv=refresh content='0; /no/refresh'>",
        "/click": "<form method=post action=/no/form><button>go</button></form>",
        "/port": redirect(f"{twin.url}/fine"),
        "/shown": "<script>history.replaceState(null, '', '/no/shown')</script>",
        "/exempt": redirect("/no/exempt"),
    }
    refused = [
        rendered(f"{site.url}/hops"),
        rendered(f"{site.url}/away"),
        rendered(f"{site.url}/script"),
        rendered(f"{site.url}/refresh", ("wait_for_selector", "#never")),
        rendered(f"{site.url}/click", ("click", "button")),
    ]
    delivered = [
        rendered(f"{site.url}/port"),
        rendered(f"{site.url}/shown"),
        rendered(f"{site.url}/exempt", dont_obey_robotstxt=True),
    ]
    blank = rendered("about:blank", ("goto", f"{other.url}/no/blank"))
    result = render(
        [*refused, blank, *delivered],
        DOWNLOAD_HANDLERS=dict.fromkeys(("http", "about"), HANDLER),
        PLAYWRIGHT_MAX_PAGES_PER_CONTEXT=1,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
    )
    assert forbidden_hits(site, other, twin) == [f"{site.url}/no/exempt"]
    failures = result.spider.failures
    assert failures.keys() == {each.url for each in [*refused, blank]}
    assert {(type(each), each.rule, each.line) for each in failures.values()} == {
        (Disallowed, "Disallow: /no", 2)
    }
    assert [result.spider.responses[each.url].url for each in delivered] == [
        f"{twin.url}/fine",
        f"{site.url}/no/shown",
        f"{site.url}/no/exempt",
    ]
    assert (result.stats["robotstxt/forbidden"], result.reason) == (6, "finished")


def test_forbidden_subrequests_are_stopped_and_listed_with_their_own_page(web, log, tmp_path):
    deep = web.site(RULES, {"/frame": "<img src=/no/deep>"})
    other = web.site(RULES)
    other.routes |= {
        "/frame": f"<iframe src=/inner></iframe><iframe src={deep.url}/frame></iframe>",
        "/inner": "<img src=/no/inner><img src=/yes/inner>",
        "/popup": "<iframe src=/no/in-popup></iframe>",
    }
    ads = web.site(RULES)
    hung, down = web.site(Reply(fault="hang")), web.site(Reply(status=503))
    site = web.site(RULES)
    site.routes |= {
        "/": f"""<script src=/no/script></script><img src=/hop><img src={ads.url}/no/ad>
            <iframe src=/no/frame></iframe><iframe src={other.url}/frame></iframe><script>
            fetch('/no/fetch'); navigator.sendBeacon('/no/beacon');
            open('/no/popup'); open('{other.url}/popup', '_blank', 'noopener');
            new Worker('/worker'); new SharedWorker('/shared');
            navigator.serviceWorker.register('/workers/service');
            addEventListener('pagehide', () => fetch('/no/bye', {{keepalive: true}}))</script>""",
        "/hop": redirect(f"{other.url}/no/hop"),
        "/worker": script("fetch('/no/worker')"),
        "/shared": script("fetch('/no/shared')"),
        "/workers/service": script("fetch('/no/service')"),
    }
    stalled = [f"{hung.url}/{n}.js" for n in range(3)] + [f"{down.url}/0.js"]
    load = "for (const src of %s) await fetch(src).catch(() => 0)"
    second = web.site(RULES, {"/": f"<iframe src={other.url}/inner></iframe><h1>text</h1>"})
    own = ["script", "frame", "fetch", "beacon", "popup", "worker", "shared", "service"]
    expected = [f"{site.url}/no/{name}" for name in own] + [f"{deep.url}/no/deep"]
    expected += [f"{other.url}/no/{name}" for name in ("hop", "inner", "in-popup")]

    async def set_up(page, request):
        await page.add_init_script("window.mark = 'from the callback'")

    first = until_blocked(f"{site.url}/", len(expected))
    third = rendered(
        f"{second.url}/",
        ("evaluate", f"async () => {{ {load % stalled} }}"),
        ("evaluate", "document.title = mark"),
        playwright_page_init_callback=set_up,
        playwright_context="own",
    )
    result = render(
        [first, third],
        PLAYWRIGHT_ABORT_REQUEST=lambda request: request.url.startswith(ads.url),
        ROBOTS_AUDIT_LOG=str(tmp_path / "audit"),
    )

    assert forbidden_hits(site, other, deep) == []
    assert "/yes/inner" in other.paths
    assert ads.hits == hung.pages == down.pages == []
    page, other_page = (result.spider.responses[each.url] for each in (first, third))
    assert [url for url in blocked(page) if not url.endswith("/bye")] == sorted(expected)
    assert blocked(other_page) == sorted([*stalled, f"{other.url}/no/inner"])
    entry = {"url": expected[0], "reason": "rule", "rule": "Disallow: /no", "line": 2}
    assert entry in page.meta["robots_blocked"]
    assert other_page.css("title::text").get() == "from the callback"
    assert other_page.meta["playwright_page_init_callback"] is set_up

    assert (result.reason, result.spider.failures, log.lines(logging.ERROR)) == ("finished", {}, [])
    assert result.stats["robots/blocked/rule"] >= len(expected) + 1
    assert result.stats["robots/blocked/unreachable"] == len(stalled)
    warnings = [line for line in log.warnings if "ROBOTS_CHECK_SUBREQUESTS" in line]
    assert (len(warnings), sum("Disallow: /no" in line for line in warnings)) == (5, 3)
    records = [json.loads(line) for line in (tmp_path / "audit").read_text().splitlines()]
    refused = {each["url"] for each in records if each.get("page") == first.url}
    assert refused - {f"{site.url}/no/bye"} == set(expected)
    sent = [each["url"] for each in records if each["event"] == "sent"]
    assert sorted(sent) == sorted([first.url, third.url, f"{other.url}/popup"])


def test_an_included_page_stays_watched_in_a_persistent_context(web, tmp_path):
    """With subrequests left alone."""
    site = web.site(RULES, {"/": "<img src=/no/image>", "/hop": redirect("/no/hop")})

    class Spider(Keeper):
        async def parse(self, response):
            page = response.meta["playwright_page"]
            if response.url.endswith("/last"):
                self.responses["last"] = page
                return
            self.responses["first"] = page
            with pytest.raises(Exception, match="ERR_BLOCKED_BY_CLIENT"):
                await page.goto(f"{site.url}/hop")
            await page.wait_for_url("chrome-error://**")
            again = {"playwright_include_page": True, "playwright_page": page}
            yield rendered(f"{site.url}/last", **again)

    contexts = {"default": {"user_data_dir": str(tmp_path / "profile"), **LAUNCH_OPTIONS}}
    result = render(
        [rendered(f"{site.url}/", playwright_include_page=True)],
        Spider,
        PLAYWRIGHT_CONTEXTS=contexts,
        ROBOTS_CHECK_SUBREQUESTS=False,
    )
    assert [path for path in site.paths if "favicon" not in path] == [
        "/",
        "/hop",
        "/last",
        "/no/image",
    ]
    assert result.spider.responses["first"] is result.spider.responses["last"]
    assert result.stats["robots/refused/rule"] == 1


def test_a_browser_without_devtools_is_held_to_all_but_its_redirects(web, log, monkeypatch):
    """Chromium stands in for Firefox and WebKit, whose DevTools session fails like this."""

    async def refuse(browser):
        raise RuntimeError("CDP session is only available in Chromium")

    monkeypatch.setattr("playwright.async_api.Browser.new_browser_cdp_session", refuse)
    site = web.site(RULES)
    site.routes |= {
        "/": "<img src=/no/image>",
        "/script": "<script>location = '/no/script'</script>",
        "/hop": redirect("/no/hop"),
    }
    spider = render([rendered(site.url + path) for path in ("/", "/script", "/hop")]).spider
    assert forbidden_hits(site) == [f"{site.url}/no/hop"]
    assert [blocked(each) for each in spider.responses.values()] == [[f"{site.url}/no/image"]]
    assert [each.rule for each in spider.failures.values()] == ["Disallow: /no"] * 2
    assert log.count("does not show its redirects", logging.WARNING) == 1


def test_report_only_mode_counts_what_a_browser_would_be_refused(web):
    """With the spider from the manual."""
    site = web.site(RULES, {"/": redirect("/no/page"), "/no/page": "<img src=/no/image>"})
    spider, start = example("RenderingSpider")["RenderingSpider"], {"url": f"{site.url}/"}
    settings = {"PLAYWRIGHT_LAUNCH_OPTIONS": LAUNCH_OPTIONS, "ROBOTS_REPORT_ONLY": True}
    result = crawl(spider=spider, arguments=start, **settings, **NO_SOURCE)
    assert forbidden_hits(site) == [f"{site.url}/no/image", f"{site.url}/no/page"]
    assert result.stats["robots/would_refuse/rule"] == result.stats["robots/would_block/rule"] == 1
    assert result.items == [{"url": f"{site.url}/no/page", "missing": []}]


def test_a_page_cannot_prefetch_past_the_rules(web):
    def rules(name):
        wishes = {kind: [{"urls": [f"/no/{name}-{kind}"]}] for kind in ("prefetch", "prerender")}
        return json.dumps(wishes)

    add = f"{{type: 'speculationrules', text: `{rules('added')}`}}"
    body = f"""<script type=speculationrules>{rules("inline")}</script><script>
        const script = Object.assign(document.createElement('script'), {add});
        setTimeout(() => document.head.append(script))
        </script>"""
    routes = {
        "/": Reply(body, headers={"Speculation-Rules": '"/rules"'}),
        "/rules": Reply(
            rules("file"), headers={"Content-Type": "application/speculationrules+json"}
        ),
    }
    site = web.site(RULES, routes)
    result = render([rendered(f"{site.url}/", ("wait_for_timeout", 1500))])
    assert (len(result.spider.responses), forbidden_hits(site)) == (1, [])
