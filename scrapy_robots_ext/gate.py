"""The downloader middleware that holds any request until its site's turn."""

from collections.abc import Awaitable
from functools import partial

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .base import Component
from .compat.engine import Send
from .compat.requests import filter_again
from .fetch.route import authorization_of
from .final_url import has_moved
from .inflight import START_OVER, TurnLost
from .loop import sleep
from .meta_keys import is_own_fetch
from .services import answer_of
from .wiring import Wiring


class RobotsGate(Component):
    """It acts after the last middleware, whatever its own priority. So a request holds no
    turn while a middleware downloads something else for it, and a cached page takes none."""

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._engine = wiring.engine
        self._inflight = wiring.inflight
        self._holding = wiring.holding
        self._slots = wiring.slots
        self._guard = wiring.guard
        self._landing = wiring.landing
        self._protect = wiring.privacy.protect
        self._pass_fetch = wiring.http.at_gate
        self._engine.after_middlewares = self._pass

    def _pass(self, send: Send, request: Request) -> Awaitable[Response | Request]:
        self._protect(request)
        filter_again(request)
        if is_own_fetch(request):
            return self._pass_fetch(partial(self._hold, send), request)
        return self._hold(send, request)

    async def _hold(self, send: Send, request: Request) -> Response | Request:
        if flight := self._inflight.get(request):
            self._inflight.follow_url(flight, request)
        if flight is None or flight.target is None:
            return await send(request)
        if self._engine.has_own_delay(request):
            self._inflight.release(flight)
            await self._engine.wait_own_delay(request)
        if not flight.target.has_login and authorization_of(request):
            # A middleware has added it.
            flight.target = replace(flight.target, has_login=True)
        self._inflight.end_claim(flight, flight.target.site)
        while await self._holding.admit(request, flight, needs_turn=True):
            slot = self._slots.name_for(request)
            self._inflight.enter_slot(flight, slot)
            self._slots.settle_delay(slot)
            try:
                response = await send(request)
            except TurnLost:
                self._inflight.release(flight)
                # The slot has yet to forget this request, and would take it for the old one.
                await sleep()
                continue
            if flight.sent_at is None:
                self._inflight.mark_sent(flight, request)
                self._guard.stop("a download went past the check before sending")
            # Here too, not only in our middleware, so a forbidden page is not cached or retried.
            if (answer := answer_of(request, response)) and has_moved(request, answer.url):
                await self._landing.judge(request, answer.url)
            return response
        return START_OVER
