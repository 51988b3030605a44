"""The extension that hears each download start and end, beside AutoThrottle."""

from collections.abc import Awaitable
from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .base import Component
from .compat.engine import Send
from .inflight import TurnLost
from .meta_keys import is_own_fetch
from .services import answer_of
from .wiring import Wiring


class RobotsThrottle(Component):
    """Starts the site's gap when a download ends, failed or not.

    AutoThrottle keeps its own delay in the download slot, and a request needs both its turn
    and its slot: the later of the two wins, and neither can erode the other.
    """

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._engine = wiring.engine
        self._handlers = wiring.handlers
        self._flight_of = wiring.inflight.get
        self._sending = wiring.sending
        self._browser = wiring.browser
        self._send_fetch = wiring.transfers.send
        self._paces = wiring.config.paces
        self._engine.around_handler = self._around_handler

    def _around_handler(self, send: Send, request: Request) -> Awaitable[Response]:
        if is_own_fetch(request):
            # It may have to wait for a connection, so the last check comes after that.
            return self._send_fetch(partial(self._download, send), request)
        if self._browser.takes(request) and (flight := self._flight_of(request)):
            return self._browser.download(send, request, flight)
        return self._download(send, request)

    async def _download(self, send: Send, request: Request) -> Response:
        flight, answer = self._flight_of(request), None
        turn = flight.turn if flight else None
        try:
            if flight and turn and not self._sending.start(request, flight):
                raise TurnLost
            if self._paces:
                self._handlers.allow_resending(request, allowed=not (turn and turn.gap))
            response = await send(request)
            answer = answer_of(request, response)
        finally:
            self._sending.end(request, flight, answer)
        return response
