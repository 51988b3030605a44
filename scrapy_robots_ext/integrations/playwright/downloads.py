"""Runs a request through scrapy-playwright's handler, with its page watched."""

import asyncio
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from ...compat.engine import Send
from ...compat.handlers import Handlers
from ...inflight import RequestState, TurnLost, enclose
from ...meta_keys import FINAL_URL_KEY
from ...policy.config import Config
from ...policy.decisions import Go
from .bridge import Bridge
from .deadlocks import Deadlocks
from .pages import Pages
from .subrequests import Subrequests
from .tab import Tab, TabParts

if TYPE_CHECKING:
    from playwright.async_api import Page

_INIT_KEY = "playwright_page_init_callback"
_ATTEMPTS = 3


class BrowserDownloads:
    def __init__(
        self,
        settings: BaseSettings,
        config: Config,
        handlers: Handlers,
        jams: Deadlocks,
        subrequests: Subrequests,
        parts: TabParts,
    ) -> None:
        self._handlers = handlers
        self._jams = jams
        self._subrequests = subrequests
        self._parts = parts
        self._checks_subrequests = config.check_subrequests and config.judges
        self._is_over_cdp = bool(settings.get("PLAYWRIGHT_CDP_URL"))

    async def download(self, send: Send, request: Request, flight: RequestState) -> Response:
        tab = Tab(request, flight, self._hand_over_turn(request, flight), self._parts)
        request.meta["robots_blocked"] = tab.blocked
        self._jams.pages[request] = tab.give_way
        self._jams.look_soon()
        response = None
        try:
            response = await self._render_in_time(send, tab)
        except Exception:
            # Page methods fail on a page that only says "too many requests".
            if not tab.is_to_be_put_back:
                raise
        finally:
            del self._jams.pages[request]
            tab.delivered(response)
            self._parts.inflight.release(flight)
        if tab.answer and tab.is_to_be_put_back:
            return (response or tab.answer).replace(status=tab.answer.status)
        assert response is not None
        if tab.has_page and self._pages.sees_redirects:
            # All that was requested is judged. A script may show any URL without requesting it.
            request.meta[FINAL_URL_KEY] = response.url
        return response

    def _hand_over_turn(self, request: Request, flight: RequestState) -> RequestState:
        """Return a flight for the first navigation. The request's own keeps the download slot.

        Opening a page takes time, so the last check is left to that navigation. That cannot be
        done when another handler decides whether the browser gets the request at all.
        """
        if flight.turn is None:
            # Its URL is no site's, as with about:blank.
            return RequestState(None)
        throttle = self._parts.downloader.throttle
        is_sure = self._handlers.is_from("scrapy_playwright", request)
        is_good = (
            isinstance(throttle.check(request, flight), Go)
            if is_sure
            else throttle.start(request, flight)
        )
        if not is_good:
            raise TurnLost
        visit = RequestState(
            flight.target, flight.is_scheduled, turn=flight.turn, sent_at=flight.sent_at
        )
        visit.has_skipped_a_wait, flight.turn = flight.has_skipped_a_wait, None
        if is_sure:
            self._parts.inflight.mark_sent(flight, request)
        return visit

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
        meta, pages, bridge = tab.request.meta, self._pages, self._bridge
        users_callback = meta.pop(_INIT_KEY, None)
        stop_rendering, prepared = None, pages.prepared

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

        meta[_INIT_KEY] = init_page
        rendering = asyncio.ensure_future(send(tab.request))
        try:
            endings: list[asyncio.Future[Any]] = [rendering, tab.failure]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if tab.failure.done():
                raise tab.failure.result() from (
                    rendering.exception() if rendering.done() else None
                )
            return rendering.result()
        finally:
            del meta[_INIT_KEY]
            if users_callback:
                meta[_INIT_KEY] = users_callback
            if rendering.cancel() and stop_rendering:
                await stop_rendering()

    async def _allows(self, tab: Tab | None, url: str, kind: str) -> bool:
        if tab and kind == "navigation":
            return await tab.navigate(url)
        if not self._checks_subrequests:
            return True
        return await self._subrequests.allows(tab, url, kind)

    @cached_property
    def _bridge(self) -> Bridge:
        return Bridge()

    @cached_property
    def _pages(self) -> Pages:
        return Pages(
            self._bridge,
            self._allows,
            self._parts,
            with_subrequests=self._checks_subrequests,
            is_over_cdp=self._is_over_cdp,
        )


async def _stop(task: "asyncio.Task[object] | None", page: "Page", request: Request) -> None:
    """End the handler's work on a page. Left alone, it would wait out its time-outs."""

    async def stop() -> None:
        assert task
        task.cancel()
        if request.meta.get("playwright_page") is not page:
            await page.close()

    assert task
    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stop(), task.get_loop()))
