"""Gives each navigation of a popup a turn, which it holds until the popup has loaded."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy.http import Response

from ...limits.values import FAILING_STATUSES
from ...loop import Alarm
from .bridge import LoopBridge
from .devtools import BrowserSession, Event, session_of
from .tab import LONGEST_LOAD, Navigation, NavigationTurns, Tab

if TYPE_CHECKING:
    from playwright.async_api import Page


class Popup:
    """One popup's turn, on Scrapy's loop. The page of its `opener` may close before it does."""

    def __init__(self, opener: Tab, turns: NavigationTurns) -> None:
        self._opener = opener
        self._turns = turns
        self._navigation: Navigation | None = None
        self._response: Response | None = None
        self._wait: asyncio.Task[object] | None = None
        self._alarm = Alarm(turns.clock.now, self.end_turn)

    async def navigate(self, url: str) -> bool:
        """Wait for the navigation's turn, and tell whether it may leave."""
        self.end_turn()
        navigation = self._navigation = self._turns.navigation_to(url, self._opener.request)
        if navigation is None:
            return True
        wait = self._wait = asyncio.create_task(self._turns.take(*navigation))
        await self._opener.wait_for_popup(wait)
        if wait.cancelled() or wait.exception() or wait is not self._wait:
            self._turns.end(*navigation, None)
            return False
        self._alarm.set(self._turns.clock.now() + LONGEST_LOAD)
        return True

    def received(self, response: Response | None) -> None:
        """`response` is None if the connection has failed."""
        self._response = response
        if response is None or response.status in (204, 205, *FAILING_STATUSES):
            self.end_turn()

    def loaded(self) -> None:
        # Without a response, it is the document before this navigation that has loaded.
        if self._response:
            self.end_turn()

    def end_turn(self) -> None:
        self._alarm.cancel()
        if self._wait:
            self._wait.cancel()
        if self._navigation:
            self._turns.end(*self._navigation, self._response)
        self._wait = self._navigation = self._response = None


class PopupEvents:
    """Tells each `Popup` what happens to it in Chromium, from Playwright's loop.

    It goes by their targets' ids, as Playwright shows a popup only after its first navigation.
    """

    def __init__(
        self,
        session: BrowserSession,
        bridge: LoopBridge,
        new_popup: Callable[["Page"], Popup | None],
    ) -> None:
        self._session = session
        self._bridge = bridge
        self._new_popup = new_popup
        self._open: dict[str, Popup] = {}
        # For each, the id of the request that has its turn.
        self._pending_request: dict[str, str] = {}
        self._hears_closing = False
        session.on("Target.targetDestroyed", self._closed)

    def __contains__(self, frame: str) -> bool:
        return frame in self._open

    async def add(self, frame: str, opener: "Page") -> None:
        if frame in self._open or (popup := self._new_popup(opener)) is None:
            return
        self._open[frame] = popup
        if not self._hears_closing:
            self._hears_closing = True
            await self._session.send("Target.setDiscoverTargets", {"discover": True})

    async def navigate(self, event: Event) -> bool:
        """Tell whether the request may leave. It may not if its page closed as it opened this."""
        frame = event["frameId"]
        if (popup := self._open.get(frame)) is None:
            return False
        self._pending_request[frame] = event["requestId"]
        return await self._bridge.run(popup.navigate(event["request"]["url"]))

    def received(self, event: Event, response: Response | None) -> None:
        frame = event.get("frameId", "")
        if self._pending_request.get(frame) == event["requestId"]:
            self._bridge.call(self._open[frame].received, response)

    async def watch(self, page: "Page") -> None:
        """Follow the loading of a popup that Playwright has come to show."""

        def loaded(_: object = None) -> None:
            if popup := self._open.get(frame):
                self._bridge.call(popup.loaded)

        # It may have closed already.
        with suppress(Exception):
            frame = (await session_of(page))[1]["targetId"]
            page.on("load", loaded)
            page.on("download", loaded)
            await page.wait_for_load_state(timeout=0)
            loaded()

    def _closed(self, event: Event) -> None:
        self._pending_request.pop(event["targetId"], None)
        if popup := self._open.pop(event["targetId"], None):
            self._bridge.call(popup.end_turn)
