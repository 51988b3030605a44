"""The AutoThrottle hook: keeps Crawl-delay as the floor beneath the download slot's own delay.

AutoThrottle and DOWNLOAD_DELAY set `slot.delay`, and we never write to it: jitter and
AutoThrottle would erode a Crawl-delay there, and an idle slot is discarded with it. A request
needs both its slot and its site's turn, so the longer of the two waits wins:

    slot.delay    start |-- from one start to the next ----|
    Crawl-delay   start |-- download --| end |-- gap ----------|  next start

AutoThrottle can thus slow a site down further, and can never speed it past what it asks. It
measures latency from the handler's start, so the wait for a turn does not look like a slow site.
"""

from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .compat.engine import Send
from .fetch.responses import never_connected
from .inflight import RequestState, TurnLost
from .logs.listener import Outgoing
from .meta_keys import is_own_fetch
from .policy.decisions import Decision, Go
from .wiring import Component, Wiring


class RobotsThrottle(Component):
    """Checks each download as it leaves its slot, and starts the site's gap when it ends."""

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._admission = wiring.admission
        self._failures = wiring.failures
        self._handlers = wiring.handlers
        self._identity = wiring.identity
        self._inflight = wiring.inflight
        self._reporter = wiring.reporter
        self._services = wiring.services
        self._paces = wiring.config.paces
        wiring.downloader.throttle = self

    async def send(self, send: Send, request: Request, state: RequestState) -> Response:
        turn = state.turn
        end: Response | Exception | None = None
        try:
            if turn and not self.start(request, state, is_by_handler=True):
                raise TurnLost
            if self._paces:
                self._handlers.allow_resending(request, allowed=not (turn and turn.gap))
            if self._reporter.has_listener:
                send = partial(self._send_heard, send, state)
            response = await send(request)
            end = self._services.site_response(request, response)
        except Exception as error:
            end = error
            raise
        finally:
            self.end(request, state, end)
            # The error refers to this frame.
            del end
            if state.outcome:
                await self._failures.wait_for_first_page(request, state)
        return response

    def check(self, request: Request, state: RequestState) -> Decision:
        """Ask whether the turn is still good. A new file or a pause may have come since."""
        assert state.target
        return self._admission.admit(state.target, state.site_url, turn=state.turn)

    def start(self, request: Request, state: RequestState, *, is_by_handler: bool = False) -> bool:
        """Record that the request leaves. It must not if this returns False: its turn is lost."""
        target, turn = state.target, state.turn
        assert target
        assert turn
        go = self.check(request, state)
        if not isinstance(go, Go):
            return False
        agent = self._identity.sent_agent(request, target.token)
        is_indirect = self._reporter.has_listener and not (
            is_by_handler and state.site_url == request.url and self._handlers.is_plain(request)
        )
        sent = Outgoing(state.site_url, agent, target.token, is_indirect)
        if not self._reporter.sending(turn, sent, target, go):
            return False
        state.has_skipped_a_wait = go.waived_wait is not None
        self._inflight.mark_sent(state, request)
        return True

    def end(self, request: Request, state: RequestState, end: Response | Exception | None) -> None:
        """Learn from the site's response or the error, and give the turn back. The gap begins."""
        try:
            shown = None if state.is_superseded else end
            is_ban = shown is not None and self._failures.learn(request, shown, state)
            self._reporter.ended(
                state.turn or state,
                end.status if isinstance(end, Response) else None,
                is_connected=not (isinstance(end, Exception) and never_connected(request, end)),
                is_ban=is_ban,
            )
        finally:
            self._inflight.release(state)

    async def _send_heard(self, send: Send, state: RequestState, request: Request) -> Response:
        """Report the requests that take no turn: those for robots.txt, and resends."""
        if is_own_fetch(request) and not state.turn:
            token = self._identity.token(request)
            agent = self._identity.sent_agent(request, token, warns=False)
            self._reporter.fetching(state, Outgoing(state.site_url or request.url, agent, token))
        with self._handlers.on_resend(request, partial(self._reporter.resent, state.turn or state)):
            return await send(request)
