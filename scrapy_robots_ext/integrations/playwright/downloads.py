"""Runs a request through scrapy-playwright's handler, with its page watched."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from ...compat.engine import Send
from ...compat.handlers import Handlers
from ...inflight import InFlight, RequestState, enclose
from ...limits.responses import is_failure
from ...limits.values import Action
from ...meta_keys import FINAL_URL_KEY
from .bridge import LoopBridge
from .calls import PageCalls
from .deadlocks import Deadlocks
from .pages import PageHooks
from .subrequests import SubrequestFilter
from .tab import NavigationTurns, Tab, with_head

if TYPE_CHECKING:
    from playwright.async_api import Page

_INIT_KEY = "playwright_page_init_callback"
_PAGE_KEY = "playwright_page"
_ATTEMPTS = 3


class BrowserDownloads:
    """The `DownloadWrapper` for requests that a browser renders. Made on Scrapy's loop."""

    def __init__(
        self,
        settings: BaseSettings,
        handlers: Handlers,
        inflight: InFlight,
        deadlocks: Deadlocks,
        turns: NavigationTurns,
        subrequests: SubrequestFilter,
        calls: PageCalls,
    ) -> None:
        self._handlers = handlers
        self._inflight = inflight
        self._deadlocks = deadlocks
        self._turns = turns
        self._subrequests = subrequests
        self._calls = calls
        self._bridge = LoopBridge()
        self._pages = PageHooks(
            self._bridge,
            self._allows,
            turns,
            with_subrequests=subrequests.is_on,
            is_over_cdp=bool(settings.get("PLAYWRIGHT_CDP_URL")),
        )

    async def download(self, send: Send, request: Request, state: RequestState) -> Response:
        is_certain = self._handlers.is_from("scrapy_playwright", request)
        first = self._turns.hand_over(request, state, is_certain=is_certain)
        tab = Tab(request, state, first, self._turns, self._calls)
        try:
            return await self._download_in(tab, send, state)
        finally:
            tab.drop_content()

    async def _download_in(self, tab: Tab, send: Send, state: RequestState) -> Response:
        request = tab.request
        request.meta["robots_blocked"] = tab.blocked
        self._deadlocks.pages[request] = tab.give_up_turn
        self._deadlocks.check_soon()
        response = error = None
        has_users_page = _PAGE_KEY in request.meta
        try:
            response = await self._render_in_time(send, tab)
        except Exception as raised:
            error = raised
        finally:
            del self._deadlocks.pages[request]
            tab.downloaded(response, error)
            self._inflight.release(state)
        goes_back = state.outcome and state.outcome.action is Action.REQUEUE
        if goes_back and (tab.failure or error) and not has_users_page:
            # In the queue it would keep its place in the browser, which the site's probe may need.
            await self._pages.close(request.meta.pop(_PAGE_KEY, None))
        if tab.failure:
            # Even after an error, as page methods fail on a page that only says "forbidden".
            return with_head(response or tab.failure, tab.failure)
        if error:
            raise error
        assert response
        if tab.response and is_failure(response) and not is_failure(tab.response):
            # The browser got past it, but scrapy-playwright reports only its first response.
            response = with_head(response, tab.response)
        if tab.has_page and self._pages.sees_redirects:
            # All that was requested is judged. A script may show any URL without requesting it.
            request.meta[FINAL_URL_KEY] = response.url
        return response

    async def _render_in_time(self, send: Send, tab: Tab) -> Response:
        """Start again, with more time, if our waiting ran out a time-out that it could not hold."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._render(send, tab)
            except Exception as error:
                is_timeout = type(error).__name__ == "TimeoutError"
                if not is_timeout or self._pages.holds_timeouts or not tab.allow_more_time():
                    raise
        return await self._render(send, tab)

    async def _render(self, send: Send, tab: Tab) -> Response:
        """Run the handler, with our init callback round the user's, until it or the tab fails."""
        meta, pages, bridge = tab.request.meta, self._pages, self._bridge
        users_callback = meta.pop(_INIT_KEY, None)
        stop_rendering, prepared = None, pages.prepared_contexts

        async def init_page(page: "Page", request: Request) -> None:
            nonlocal stop_rendering
            stop_rendering = partial(_stop, asyncio.current_task(), page, request)
            try:
                await pages.watch(page, tab, prepared)
            except Exception as error:
                # scrapy-playwright would log the error, and go on with a page that is not watched.
                if not page.is_closed():
                    bridge.call(tab.fail, error)
                    await asyncio.Future()
            enclose(partial(bridge.call, tab.end_turn))
            if users_callback:
                await load_object(users_callback)(page, request)

        # Not the task's result: up to 1.64, Playwright leaves its caller's task in a cycle.
        responses: list[Response] = []

        async def render() -> None:
            responses.append(await send(tab.request))

        meta[_INIT_KEY] = init_page
        rendering = asyncio.create_task(render())
        try:
            either: list[asyncio.Future[Any]] = [rendering, tab.error]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if tab.error.done():
                raise tab.error.result() from (rendering.exception() if rendering.done() else None)
            rendering.result()
            return responses.pop()
        finally:
            del meta[_INIT_KEY]
            if users_callback:
                meta[_INIT_KEY] = users_callback
            if rendering.cancel() and stop_rendering:
                await stop_rendering()

    async def _allows(self, tab: Tab | None, url: str, kind: str) -> bool:
        if tab and kind == "navigation":
            return await tab.navigate(url)
        return await self._subrequests.allows(tab, url, kind)


async def _stop(task: "asyncio.Task[object] | None", page: "Page", request: Request) -> None:
    """End the handler's work on a page. Left alone, it would wait out its time-outs."""

    async def stop() -> None:
        assert task
        task.cancel()
        if request.meta.get(_PAGE_KEY) is not page:
            await page.close()

    assert task
    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stop(), task.get_loop()))
