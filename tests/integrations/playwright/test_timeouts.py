"""Playwright's time-outs stand still while a navigation waits, and otherwise run as ever."""

import time

import pytest

from scrapy_robots_ext.integrations.playwright.timeouts import Stopwatch

from ...support.content import delay
from ...support.server import gaps_of, redirect
from .rendering import CAN_HOLD, Keeper, asked, needs_browser, render, rendered

# The time-out leaves room for a busy machine.
GAP, TIMEOUT = 9, 8000
HOPPING = {"/hop": redirect("/landed"), "/landed": "<h1>text</h1>"}


async def hurry(page, request):
    page.set_default_timeout(TIMEOUT)


async def click_a_locator(page):
    await page.locator("a").click()


async def expect_a_navigation(page):
    async with page.expect_navigation():
        await page.evaluate("setTimeout(() => document.querySelector('a').click(), 50)")


async def expect_a_heading(page):
    from playwright.async_api import expect

    await page.evaluate("() => { setTimeout(() => document.querySelector('a').click(), 50) }")
    await expect(page.locator("h1")).to_be_visible(timeout=TIMEOUT if CAN_HOLD else 20_000)


@needs_browser
def test_a_wait_that_nothing_foretold_runs_out_no_timeout(web):
    """Each page leads to a site of its own, whose second hop waits longer than the time-out."""
    later = "() => { setTimeout(() => document.querySelector('a').click(), 50) }"
    ways = [
        [("click", "a")],
        [(click_a_locator,)],
        [(expect_a_navigation,)],
        [("evaluate", later), ("wait_for_selector", "h1")],
        [(expect_a_heading,)],
        [],
    ]
    slow = [web.site(delay(GAP), HOPPING) for _ in ways]
    quick = [web.site(routes={"/": f"<a href={site.url}/hop>go</a>"}) for site in slow]
    quick[-1].routes["/"] = redirect(f"{slow[-1].url}/hop")
    requests = [
        rendered(f"{site.url}/", *methods, playwright_page_init_callback=hurry)
        for site, methods in zip(quick, ways, strict=True)
    ]
    result = render(requests)

    assert result.spider.failures == {}
    for start, end in zip(quick, slow, strict=True):
        assert result.spider.responses[f"{start.url}/"].url == f"{end.url}/landed"
        assert min(gaps_of(asked(end))) >= GAP
        # An older Playwright renders it again.
        assert len(asked(start)) == 1 or not CAN_HOLD


@needs_browser
@pytest.mark.skipif(not CAN_HOLD, reason="an older Playwright's time-outs are only lengthened")
def test_timeouts_still_run_out_as_playwrights_own_do(web):
    from playwright.async_api import TimeoutError, expect

    site = web.site(routes={"/": "<p>empty</p>"})
    seen = {}

    async def attempt(name, call):
        began = time.monotonic()
        try:
            await call
        except TimeoutError as error:
            seen[name] = time.monotonic() - began, error.name, str(error)

    async def try_calls(page):
        await attempt("click", page.click("button", timeout=300))
        await attempt("element", page.locator("h1").evaluate("x => x", timeout=300))
        await attempt("event", page.wait_for_event("popup", timeout=300))
        with pytest.raises(AssertionError, match="Actual value: empty"):
            await expect(page.locator("p")).to_have_text("full", timeout=2000)
        await page.set_content("<button onclick='this.remove()'>late</button>")
        await page.wait_for_timeout(700)

    result = render([rendered(f"{site.url}/", (try_calls,))])
    assert list(seen) == ["click", "element", "event"]
    for seconds, _, message in seen.values():
        assert seconds >= 0.3
        assert "Timeout 300ms exceeded" in message
    assert seen["click"][1] == "TimeoutError"
    assert 'waiting for locator("button")' in seen["click"][2]
    assert result.spider.responses[f"{site.url}/"].css("button"), "the click came after all"


@needs_browser
def test_an_included_page_and_one_that_reloads_for_ever(web):
    slow, quick = web.site(delay(GAP), HOPPING), web.site()
    restless = web.site(delay(0.1), {"/": "<script>location.reload()</script>"})

    class Spider(Keeper):
        async def parse(self, response):
            page = response.meta["playwright_page"]
            await page.goto(f"{slow.url}/hop", timeout=TIMEOUT if CAN_HOLD else 0)
            await page.close()
            super().parse(response)

    requests = [
        rendered(f"{quick.url}/", playwright_include_page=True),
        rendered(f"{restless.url}/", playwright_page_goto_kwargs={"timeout": 2000}),
    ]
    result = render(requests, Spider)
    assert list(result.spider.responses) == [f"{quick.url}/"]
    assert type(result.spider.failures[f"{restless.url}/"]).__name__ == "TimeoutError"


def test_the_stopwatch_leaves_out_twenty_waits_and_no_more(fake):
    watch = Stopwatch(fake.clock.now)
    left = watch.countdown(30)
    for _ in range(20):
        watch.stop()
        fake.now += 100
        watch.resume()
        fake.now += 1
    assert left() == 10
    watch.stop()
    later = watch.countdown(5)
    fake.now += 100
    assert left() < 0
    assert later() == 5
