"""A popup's turns. Each navigation holds one until the popup has loaded."""

import asyncio

from scrapy import Request
from scrapy.http import Response

from ...inflight import RequestState
from ...limits import REFUSING_STATUSES
from ...loop import Alarm
from .tab import LONGEST_LOAD, Tab, TabParts


class Popup:
    """`opener` is the tab of the page that opened it. That page may close first."""

    def __init__(self, opener: Tab, parts: TabParts) -> None:
        self._opener = opener
        self._parts = parts
        self._visit: tuple[Request, RequestState] | None = None
        self._answer: Response | None = None
        self._wait: asyncio.Task[object] | None = None
        self._alarm = Alarm(parts.clock.now, self.end)

    async def navigate(self, url: str) -> bool:
        """Wait for the navigation's turn, and tell whether it may leave."""
        parts = self._parts
        self.end()
        if (sequel := parts.identity.sequel(self._opener.request, url)) is None:
            return True
        request, flight = sequel[0], RequestState(sequel[1])
        self._visit = request, flight
        wait = self._wait = asyncio.create_task(parts.take_turn(request, flight))
        await self._opener.wait_for_popup(wait)
        if wait.cancelled() or wait.exception() or wait is not self._wait:
            parts.downloader.end_turn(request, flight, None)
            return False
        self._alarm.set(parts.clock.now() + LONGEST_LOAD)
        return True

    def answered(self, answer: Response | None) -> None:
        """`answer` is None if the request has failed."""
        self._answer = answer
        if answer is None or answer.status in (204, 205, *REFUSING_STATUSES):
            self.end()

    def loaded(self) -> None:
        # Without an answer, it is the document before this navigation that has loaded.
        if self._answer:
            self.end()

    def end(self) -> None:
        self._alarm.cancel()
        if self._wait:
            self._wait.cancel()
        if self._visit:
            self._parts.downloader.end_turn(*self._visit, self._answer)
        self._wait = self._visit = self._answer = None
