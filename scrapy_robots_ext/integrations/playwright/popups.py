"""Tells each `Popup` what happens to it in Chromium. All here runs on Playwright's event loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy.http import Response

from .bridge import Bridge
from .popup import Popup
from .sessions import Event, Session, session_of

if TYPE_CHECKING:
    from playwright.async_api import Page


class Popups:
    """Goes by their targets' ids, as Playwright shows a popup only after its first navigation."""

    def __init__(
        self, session: Session, bridge: Bridge, new_popup: Callable[["Page"], Popup | None]
    ) -> None:
        self._session = session
        self._bridge = bridge
        self._new_popup = new_popup
        self._open: dict[str, Popup] = {}
        # For each, the id of the request that has its turn.
        self._unanswered: dict[str, str] = {}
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
        self._unanswered[frame] = event["requestId"]
        return await self._bridge.run(popup.navigate(event["request"]["url"]))

    def answered(self, event: Event, answer: Response | None) -> None:
        frame = event.get("frameId", "")
        if self._unanswered.get(frame) == event["requestId"]:
            self._bridge.call(self._open[frame].answered, answer)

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
        self._unanswered.pop(event["targetId"], None)
        if popup := self._open.pop(event["targetId"], None):
            self._bridge.call(popup.end)
