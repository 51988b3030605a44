"""A popup's navigations take turns, as those of its page do."""

import asyncio

from scrapy_robots_ext import robots_turn

from ...support.content import delay
from ...support.programs import wait_until
from ...support.server import Reply, gaps_of, redirect
from .rendering import CAN_HOLD, Keeper, asked, needs_browser, render, rendered

pytestmark = needs_browser


def test_each_navigation_of_a_popup_takes_a_turn(web):
    """The wait runs out no time-out, and a `robots_turn` around it does not wait for itself."""
    site = web.site(delay(1.5), {"/": "<a href=/hop target=_blank>open</a>"})
    site.routes |= {"/hop": redirect("/popup"), "/popup": Reply(delay=0.3)}
    crowded = web.site(delay(0.5), {"/": "<script>open('/a'); open('/b'); open('/c')</script>"})

    async def wait_for_all(page):
        await asyncio.to_thread(wait_until, lambda: len(asked(crowded)) == 4, 30)

    class Spider(Keeper):
        async def start(self):
            async def follow(page):
                async with page.expect_popup(timeout=2900 if CAN_HOLD else 30_000) as opened:
                    await page.click("a")
                popup = await opened.value
                async with robots_turn(self.crawler, f"{site.url}/next"):
                    await popup.goto(f"{site.url}/next")

            yield rendered(f"{site.url}/", (follow,))

        def parse(self, response):
            super().parse(response)
            if response.url == f"{site.url}/":
                yield rendered(f"{crowded.url}/", (wait_for_all,))

    result = render([], Spider)
    assert (len(result.spider.responses), result.reason) == (2, "finished")
    assert [hit.path for hit in asked(site)] == ["/", "/hop", "/popup", "/next"]
    assert min(gaps_of(asked(site))) >= 1.5
    assert min(gaps_of(asked(crowded))) >= 0.5


def test_a_popups_429_pauses_the_site_and_one_that_still_waits_goes_with_its_page(web):
    busy = web.site(routes={"/popup": Reply("busy", 429, {"Retry-After": 2})})
    slow = web.site(delay(200), {"/": "<script>open('/popup')</script>"})
    site = web.site()

    async def open_popup(page):
        async with page.expect_popup():
            await page.evaluate(f"open('{busy.url}/popup') && 0")

    class Spider(Keeper):
        def parse(self, response):
            super().parse(response)
            if response.url == f"{site.url}/":
                yield response.follow(f"{busy.url}/after")

    requests = [
        rendered(f"{site.url}/", (open_popup,)),
        rendered(f"{slow.url}/", ("wait_for_timeout", 1000)),
    ]
    result = render(requests, Spider)
    assert (len(result.spider.responses), result.reason) == (3, "finished")
    assert [hit.path for hit in asked(slow)] == ["/"]
    assert gaps_of(asked(busy))[0] >= 2


def test_a_popup_that_opens_as_its_page_closes_is_not_early(web):
    body = "<script>onload = () => setTimeout(open, %d, '/popup')</script>"
    sites = [web.site(delay(30), {"/": body % (10 * number)}) for number in range(12)]
    result = render([rendered(f"{site.url}/") for site in sites], CONCURRENT_REQUESTS=2)
    assert (len(result.spider.responses), result.reason) == (12, "finished")
    assert [gap for site in sites for gap in gaps_of(asked(site)) if gap < 30] == []
