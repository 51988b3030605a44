"""The extension that hears each download start and end, beside AutoThrottle."""

from collections.abc import Awaitable
from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ..decisions.answers import Go
from ..formats.dates import read_retry_after
from ..formats.urls import origin_of
from .base import Component
from .compat.engine import Send
from .compat.requests import header
from .inflight import Flight, TurnLost
from .marks import is_own_fetch
from .wiring import Wiring


class RobotsThrottle(Component):
    """Starts the site's gap when a download ends, failed or not.

    AutoThrottle keeps its own delay in the download slot, and a request needs both its turn
    and its slot: the later of the two wins, and neither can erode the other.
    """

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._admit = wiring.admission.admit
        self._engine = wiring.engine
        self._inflight = wiring.inflight
        self._identity = wiring.identity
        self._pacer = wiring.pacer
        self._reporter = wiring.reporter
        self._site_of = wiring.sites.key
        self._send_fetch = wiring.transfers.send
        self._wall = wiring.clock.wall
        self._paces = wiring.config.paces
        self._engine.around_handler = self._around_handler

    def _around_handler(self, send: Send, request: Request) -> Awaitable[Response]:
        if is_own_fetch(request):
            # It may have to wait for a connection, so the last check comes after that.
            return self._send_fetch(partial(self._download, send), request)
        return self._download(send, request)

    async def _download(self, send: Send, request: Request) -> Response:
        flight = self._inflight.get(request)
        status = None
        try:
            if flight and flight.turn:
                self._start(request, flight)
            else:
                self._engine.allow_resending(True)
            response = await send(request)
            status = response.status
            self._learn(request, response)
            return response
        finally:
            if flight:
                if flight.turn:
                    self._reporter.ended(flight.turn, status)
                self._inflight.release(flight)

    def _start(self, request: Request, flight: Flight) -> None:
        target, turn = flight.target, flight.turn
        assert target
        assert turn
        # A new file or a pause may have come while the request was in its slot.
        go = self._admit(target, request.url, turn=turn)
        if not isinstance(go, Go):
            raise TurnLost
        agent = self._identity.sent_agent(request, target.token)
        if not self._reporter.sending(request.url, target, go, turn, agent):
            raise TurnLost
        self._inflight.mark_sent(flight)
        self._engine.allow_resending(not (turn.gap and self._paces))

    def _learn(self, request: Request, response: Response) -> None:
        if response.status in (429, 503) and (origin := origin_of(request.url)):
            retry_after, date = header(response, "Retry-After"), header(response, "Date")
            if seconds := read_retry_after(retry_after, date, self._wall()):
                self._reporter.paused(request.url, seconds, "retry_after")
                self._pacer.pause(self._site_of(origin.host), seconds)
