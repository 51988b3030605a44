"""The extension that hears each download start and end, beside AutoThrottle."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ..formats.dates import read_retry_after
from ..formats.urls import origin_of
from .base import Component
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
        if ticket is None or ticket.target is None or ticket.turn is None:
            state.engine.allow_resending(True)
            download = (
                state.fetcher.http.send(send, request) if is_own_fetch(request) else send(request)
            )
            return self._heard(request, await download)
        assert ticket.ruling
        # A new file or a pause may have come while the request was in its slot.
        if state.policy.is_outdated(ticket.target.origin, ticket.ruling):
            state.judge(request, ticket)
        if not state.policy.is_still_lawful(ticket.target, ticket.ruling, ticket.turn):
            raise Requeue
        user_agent = header(request, "User-Agent")
        state.reporter.sending(request, ticket, user_agent)
        state.identity.check_sent(request, ticket.target.token, user_agent)
        state.tickets.mark_sent(ticket)
        state.engine.allow_resending(not (ticket.turn.gap and state.config.enforces))
        try:
            return self._heard(request, await send(request))
        finally:
            state.tickets.release(ticket)

    def _heard(self, request: Request, response: Response) -> Response:
        if response.status in (429, 503) and (origin := origin_of(request.url)):
            seconds = read_retry_after(
                header(response, "Retry-After"), header(response, "Date"), self._state.clock.wall()
            )
            if seconds:
                self._state.pacer.pause(origin.host, seconds)
        return response
