"""The extension that hears each download start and end, beside AutoThrottle."""

from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ..decisions.pacer import Turn
from ..formats.dates import read_retry_after
from ..formats.urls import origin_of
from .base import Component
from .crawl.tickets import Ticket
from .exceptions import Requeue
from .internals import Send, header, is_own_fetch


class RobotsThrottle(Component):
    """Starts the site's gap when a download ends, failed or not.

    AutoThrottle keeps its own delay in the download slot, and a request needs both its turn
    and its slot: the later of the two wins, and neither can erode the other.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._state.engine.around_download = self._download

    async def _download(self, send: Send, request: Request) -> Response:
        state = self._state
        ticket = state.tickets.get(request)
        if ticket and ticket.turn:
            self._start(request, ticket, ticket.turn)
        else:
            state.engine.allow_resending(True)
            if is_own_fetch(request):
                send = partial(state.fetcher.http.send, send)
        try:
            response = await send(request)
            if response.status in (429, 503):
                self._pause(request, response)
            return response
        finally:
            if ticket:
                state.tickets.release(ticket)

    def _start(self, request: Request, ticket: Ticket, turn: Turn) -> None:
        state, target = self._state, ticket.target
        assert target
        # A new file or a pause may have come while the request was in its slot.
        if not (ticket.clearance and state.policy.stands(ticket.clearance)):
            assert ticket.ruling
            if state.policy.is_outdated(target.origin, ticket.ruling):
                state.judge(request, ticket)
            if not state.policy.is_still_lawful(target, turn):
                raise Requeue
        state.reporter.sending(request, ticket, state.identity.sent_agent(request, target.token))
        state.tickets.mark_sent(ticket)
        state.engine.allow_resending(not (turn.gap and state.config.enforces))

    def _pause(self, request: Request, response: Response) -> None:
        if origin := origin_of(request.url):
            seconds = read_retry_after(
                header(response, "Retry-After"), header(response, "Date"), self._state.clock.wall()
            )
            if seconds:
                self._state.pacer.pause(origin.host, seconds)
