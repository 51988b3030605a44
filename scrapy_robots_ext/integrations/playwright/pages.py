"""Connects Playwright's pages to their tabs. All here runs on Playwright's event loop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy.http import Response

from ...formats.text import printable
from ...inflight import enclosing_turn
from ...logs import logger
from .bridge import LoopBridge
from .chromium import STOP_UNSEEN_REQUESTS, RequestInterceptor
from .devtools import BrowserSession, RemoteBrowser, is_remote
from .popups import Popup, PopupEvents
from .tab import NavigationTurns, Tab
from .timeouts import before_each_call, extend_timeouts, hold_timeouts

if TYPE_CHECKING:
    from playwright import async_api as playwright


Allows = Callable[[Tab | None, str, str], Coroutine[Any, Any, bool]]

_MOST_SEEN_EARLY = 20


class PageHooks:
    """Hooks into each page as it opens, and into its context and browser the first time.

    `allows` runs on Scrapy's loop, with the arguments that `RequestInterceptor` describes.
    """

    def __init__(
        self,
        bridge: LoopBridge,
        allows: Allows,
        turns: NavigationTurns,
        *,
        with_subrequests: bool,
        is_over_cdp: bool,
    ) -> None:
        self._bridge = bridge
        self._allows = allows
        self._turns = turns
        self._with_subrequests = with_subrequests
        self._is_over_cdp = is_over_cdp
        self.sees_redirects = self.holds_timeouts = True
        # The contexts whose new pages get our script. Replaced whole, as Scrapy's thread reads it.
        self.prepared_contexts: frozenset[playwright.BrowserContext] = frozenset()
        self._tabs: dict[playwright.Page, Tab] = {}
        # The URL and status of responses that the interceptor has reported before Playwright.
        self._seen_early: dict[playwright.Page, deque[tuple[str, int]]] = {}
        self._contexts: dict[playwright.BrowserContext, asyncio.Task[None]] = {}
        self._browsers: dict[
            playwright.Browser | None, asyncio.Task[RequestInterceptor | None]
        ] = {}

    async def watch(
        self, page: "playwright.Page", tab: Tab, prepared: "frozenset[playwright.BrowserContext]"
    ) -> None:
        """`prepared` is what `prepared_contexts` was before the page was asked for."""
        self._loop = asyncio.get_running_loop()
        earlier, self._tabs[page] = self._tabs.get(page), tab
        if earlier:
            self._bridge.call(earlier.closed)
        else:
            self._listen(page)
        await self._bridge.run(tab.opened())
        context, browser = page.context, page.context.browser
        if context not in self._contexts:
            self._contexts[context] = asyncio.create_task(self._prepare(context))
        await asyncio.shield(self._contexts[context])
        if not (earlier or context in prepared):
            # Playwright gives a context's new script to no page that is just opening.
            await page.add_init_script(STOP_UNSEEN_REQUESTS)
        if browser not in self._browsers:
            self._browsers[browser] = asyncio.create_task(self._connect(browser))
        if interceptor := await asyncio.shield(self._browsers[browser]):
            await interceptor.watch(page)
            if not earlier:
                self._follow_popups(page, interceptor.popups, self._current_tab(page, tab))
        else:
            # Each time, as scrapy-playwright removes the routes of a page that it uses again.
            await page.route("**", partial(self._route, page))

    async def close(self, page: "playwright.Page | None") -> None:
        """Close a watched page. Unlike the rest, this is called on Scrapy's loop."""
        if page:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(page.close(), self._loop))

    def _listen(self, page: "playwright.Page") -> None:
        self._seen_early[page] = deque(maxlen=_MOST_SEEN_EARLY)
        seen = self._seen_early[page]

        def received(response: "playwright.Response") -> None:
            if (tab := self._tabs.get(page)) is None:
                return
            if not _is_navigation(page, response.request):
                if response.request.resource_type in ("xhr", "fetch"):
                    self._bridge.call(tab.call_ended, _head_of(response))
            elif (key := (response.url, response.status)) in seen:
                seen.remove(key)
            else:
                self._bridge.call(tab.received, _head_of(response))

        def closed(_: object) -> None:
            del self._seen_early[page]
            self._bridge.call(self._tabs.pop(page).closed)

        def loaded(_: object) -> None:
            if page in self._tabs:
                self._bridge.call(self._tabs[page].loaded)

        page.on("response", received)
        page.on("load", loaded)
        page.on("download", loaded)
        page.once("close", closed)
        self._time_calls(page, self._current_tab(page, self._tabs[page]))

    def _received_early(self, page: "playwright.Page", response: Response) -> None:
        """Playwright's own event may come only after the page has begun to reload itself."""
        if page in self._tabs:
            self._seen_early[page].append((response.url, response.status))
            self._bridge.call(self._tabs[page].received, response)

    def _current_tab(self, page: "playwright.Page", first: Tab) -> Callable[[], Tab]:
        # A page that has closed is no longer listed.
        return lambda: self._tabs.get(page, first)

    def _time_calls(self, page: "playwright.Page", tab: Callable[[], Tab]) -> None:
        """Keep a call on the page from timing out over our waits, or waiting for its caller."""

        def note_callers_turn() -> None:
            tab().end_callers_turn = enclosing_turn()

        before_each_call(page, note_callers_turn)
        if not hold_timeouts(page, lambda seconds: tab().stopwatch.countdown(seconds)):
            self.holds_timeouts = False
            extend_timeouts(page, lambda: tab().extra_time)

    def _follow_popups(
        self, page: "playwright.Page", popups: PopupEvents, tab: Callable[[], Tab]
    ) -> None:
        def opened(popup: "playwright.Page") -> None:
            self._time_calls(popup, tab)
            self._follow_popups(popup, popups, tab)

        page.on("popup", opened)
        page.on("popup", popups.watch)

    def _new_popup(self, opener: "playwright.Page") -> Popup | None:
        return Popup(self._tabs[opener], self._turns) if opener in self._tabs else None

    async def _prepare(self, context: "playwright.BrowserContext") -> None:
        def forget(_: object) -> None:
            del self._contexts[context]
            self.prepared_contexts -= {context}

        context.once("close", forget)
        await context.add_init_script(STOP_UNSEEN_REQUESTS)
        if context in self._contexts:
            self.prepared_contexts |= {context}

    async def _connect(self, browser: "playwright.Browser | None") -> RequestInterceptor | None:
        if browser:
            browser.once("disconnected", self._forget)
        try:
            if browser is None:
                raise RuntimeError("this Playwright names no browser for a persistent context")
            new_session = await self._session_maker(browser)
            session = await new_session()
            popups = PopupEvents(session, self._bridge, self._new_popup)
            # Other programs may have pages in a browser that we have only connected to.
            is_shared = self._is_over_cdp or is_remote(browser)
            interceptor = RequestInterceptor(
                session, new_session, popups, self._judge, self._received_early, is_shared=is_shared
            )
            await interceptor.start(with_subrequests=self._with_subrequests)
        except Exception as error:
            logger.warning(
                "This browser does not show its redirects, popups and service workers (%s), so "
                "they may reach forbidden URLs. A page that ends up on one goes to the errback. "
                'PLAYWRIGHT_BROWSER_TYPE = "chromium" stops them before they leave.',
                printable(str(error)),
            )
            self.sees_redirects = False
            return None
        return interceptor

    async def _session_maker(
        self, browser: "playwright.Browser"
    ) -> Callable[[], Awaitable[BrowserSession]]:
        if not is_remote(browser):
            return browser.new_browser_cdp_session
        remote = await RemoteBrowser.connect(browser)
        # A spider that closes all contexts closes that page too. The next request connects anew.
        remote.blank_page.once("close", lambda _: self._forget(browser))
        return remote.new_session

    def _forget(self, browser: "playwright.Browser") -> None:
        self._browsers.pop(browser, None)

    async def _route(self, page: "playwright.Page", route: "playwright.Route") -> None:
        request = route.request
        kind = "navigation" if _is_navigation(page, request) else request.resource_type
        if await self._judge(page, request.url, kind):
            await route.fallback()
        else:
            await route.abort("blockedbyclient")

    async def _judge(self, page: "playwright.Page | None", url: str, kind: str) -> bool:
        return await self._bridge.run(
            self._allows(self._tabs.get(page) if page else None, url, kind)
        )


def _is_navigation(page: "playwright.Page", request: "playwright.Request") -> bool:
    return request.is_navigation_request() and request.frame is page.main_frame


def _head_of(response: "playwright.Response") -> Response:
    return Response(response.url, response.status, response.headers)
