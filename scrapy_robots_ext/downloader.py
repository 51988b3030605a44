"""A request's steps through Scrapy's downloader, in order.

1. Chosen: the scheduler gives it to the engine, or someone calls `engine.download_async`.
2. Judged: `RobotsMiddleware` refuses it, or lets it go on to the HTTP cache and the rest.
3. Waits for its turn: `RobotsGate` holds it after the last middleware.
4. Sent: `RobotsThrottle` checks once more as it leaves its download slot.
5. Learnt from: the response may change the site's pace, or send the request back to the queue.

At each step "not now" is a `Wait` from the admission. A request that may not sit it out here
goes back to the queue.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec.structs import replace
from scrapy import Request
from scrapy.http import Response

from .closing import UnfinishedPages
from .compat.engine import Download, Engine, Send
from .compat.guard import Guard
from .compat.middlewares import ExceptionHooks
from .compat.requests import filter_again, repeat_of
from .exceptions import CrawlClosing, comes_of_passing_refusal, error_for, going_back
from .fetch.attempt import leave_fetch
from .inflight import InFlight, RequestState, TurnLost
from .loop import sleep
from .meta_keys import is_own_fetch, is_page
from .policy.decisions import CLOSING, Cause, Decision, Go, Reason, Refuse, Wait
from .services import Services

_UNTIL_NEXT_RUN = Wait(Cause.BUSY)


class Middleware(Protocol):
    """What the steps need of `RobotsMiddleware`. Scrapy builds it, and the next two."""

    def refuse(self, request: Request, state: RequestState, refusal: Refuse) -> Exception: ...
    def passed(self, request: Request, state: RequestState, go: Go) -> None: ...
    async def judge_final_url(self, request: Request, url: str) -> None: ...


class Gate(Protocol):
    """What the steps need of `RobotsGate`."""

    async def prepare(self, request: Request, state: RequestState) -> None: ...
    async def hold(
        self, request: Request, state: RequestState, *, needs_turn: bool, is_urgent: bool
    ) -> Decision: ...
    def enter_slot(self, request: Request, state: RequestState) -> None: ...


class Throttle(Protocol):
    """What the steps need of `RobotsThrottle`."""

    def check(self, request: Request, state: RequestState) -> Decision: ...
    def start(self, request: Request, state: RequestState) -> bool: ...
    async def send(self, send: Send, request: Request, state: RequestState) -> Response: ...
    def end(
        self, request: Request, state: RequestState, end: Response | Exception | None
    ) -> None: ...


class DownloadWrapper(Protocol):
    """Runs a download that is more than one request to the site, as a browser's is."""

    async def download(self, send: Send, request: Request, state: RequestState) -> Response:
        """Call `send`, with a turn for each request that it makes, and release the state."""


class FailureHandler(Protocol):
    """Learns from each response, and decides what becomes of a request that the site failed."""

    def learn(self, request: Request, end: Response | Exception, state: RequestState) -> bool:
        """Hear how the download ended, before its turn is given back. True is a block page."""

    async def wait_for_first_page(self, request: Request, state: RequestState) -> None:
        """Keep a failure from the middlewares while it may have run ahead of the first page."""

    def goes_back_after(self, request: Request, error: Exception, state: RequestState) -> bool:
        """Tell whether to `settle` a request that has left the middlewares with an error."""

    def settle(
        self, request: Request, result: Response | Request | None, state: RequestState
    ) -> Response | Request | Refuse:
        """Return what the engine is to get for what the middlewares returned."""


@dataclass(eq=False)
class Downloader:
    """`Engine` calls the steps from its hooks in Scrapy's own downloader."""

    _engine: Engine
    _guard: Guard
    _inflight: InFlight
    _failures: FailureHandler
    _services: Services
    _unfinished: UnfinishedPages
    _exception_hooks: ExceptionHooks
    _remove_secrets: Callable[[Request], None]
    # Steps 3 and 4 of a fetch of robots.txt or tdmrep.json run within these two.
    _fetch_at_gate: Callable[[Download, Request], Awaitable[Response | Request]]
    _fetch_at_handler: Callable[[Send, Request], Awaitable[Response]]
    # Answers "is this request yours?" for all wrappers.
    _wrapper_for: Callable[[Request], DownloadWrapper | None]
    # Each sets itself here as Scrapy builds it.
    middleware: Middleware = field(init=False)
    gate: Gate = field(init=False)
    throttle: Throttle = field(init=False)

    # 1. Chosen

    def dequeued(self, request: Request | None) -> Request | None:
        return self._inflight.dequeued(request)

    async def around_middlewares(self, download: Download, request: Request) -> Response | Request:
        """Run steps 2 to 5 through `download`. However they end, all is given back."""
        request, state = self._inflight.enter(request)
        if is_own_fetch(request):
            self._engine.put_in_background(request)
        elif leave_fetch() and state.target and not state.is_scheduled:
            # A token that a middleware gets for tdmrep.json must not wait for that very file.
            state.target = replace(state.target, is_content=False)
        result = None
        try:
            result = await download(request)
            if state.wait:
                self._inflight.release(state)
                await self._exception_hooks.call(request, going_back())
        except CrawlClosing:
            # Its own, or that of a download which a middleware made for it.
            if not state.is_scheduled:
                raise
            state.wait = _UNTIL_NEXT_RUN
        except Exception as error:
            goes_back = self._failures.goes_back_after(request, error, state)
            if goes_back or not is_page(request):
                # Scrapy leaves the error in a reference cycle, and its frames may hold a response.
                error.__traceback__ = None
            if not goes_back:
                if state.is_scheduled and comes_of_passing_refusal(error):
                    self._unfinished.keep(request)
                raise
        finally:
            self._inflight.leave(request)
            filter_again(request)
        if state.wait:
            return repeat_of(request, is_scheduled=state.is_scheduled)
        return self._finish(request, state, result)

    # 2. Judged

    async def admit(
        self, request: Request, state: RequestState, *, needs_turn: bool, is_urgent: bool = False
    ) -> Go | Wait:
        """Raise the request's refusal, or return why it may go on.

        After a Wait the caller returns the request itself. Unlike an exception, that passes
        every middleware, so none can keep it from going back to the queue.
        """
        decision = state.refusal or await self.gate.hold(
            request, state, needs_turn=needs_turn, is_urgent=is_urgent
        )
        if isinstance(decision, Refuse):
            if not (decision.reason is Reason.CLOSING and state.is_scheduled):
                raise self.middleware.refuse(request, state, decision)
            decision = _UNTIL_NEXT_RUN
        if isinstance(decision, Wait):
            state.wait = decision
        return decision

    # 3. Waits for its turn

    def after_middlewares(self, send: Send, request: Request) -> Awaitable[Response | Request]:
        self._remove_secrets(request)
        filter_again(request)
        if is_own_fetch(request):
            return self._fetch_at_gate(partial(self._send_in_turn, send), request)
        return self._send_in_turn(send, request)

    async def _send_in_turn(self, send: Send, request: Request) -> Response | Request:
        if state := self._inflight.get(request):
            await self.gate.prepare(request, state)
        if state is None or state.target is None:
            return await send(request)
        while isinstance(await self.admit(request, state, needs_turn=True), Go):
            self.gate.enter_slot(request, state)
            try:
                response = await send(request)
            except TurnLost:
                self._inflight.release(state)
                # The slot has yet to forget this request, and would take it for the old one.
                await sleep()
                continue
            if state.sent_at is None:
                self._inflight.mark_sent(state, request)
                self._guard.stop("a download went past the check before sending")
            # Here too, not only in our middleware, so a forbidden page is not cached or retried.
            if site_response := self._services.site_response(request, response):
                await self.middleware.judge_final_url(request, site_response.url)
            return response
        return request

    # 4. Sent

    def around_handler(self, send: Send, request: Request) -> Awaitable[Response]:
        state = self._inflight.get(request) or RequestState(None, site_url=request.url)
        if is_own_fetch(request):
            # It may have to wait for a connection, so the last check comes after that.
            return self._fetch_at_handler(partial(self.throttle.send, send, state=state), request)
        if wrapper := self._wrapper_for(request):
            return wrapper.download(send, request, state)
        return self.throttle.send(send, request, state)

    # 5. Learnt from, by the throttle as the download ends. Then the middlewares have their say.

    def _finish(
        self, request: Request, state: RequestState, result: Response | Request | None
    ) -> Response | Request:
        if isinstance(result, Request) and state.sent_at is None:
            is_redirect = result.meta.get("redirect_times") != request.meta.get("redirect_times")
            if not is_redirect:
                self._services.note_replacement(result, state.site_url)
        settled = self._failures.settle(request, result, state)
        if not isinstance(settled, Refuse):
            return settled
        if state.is_scheduled:
            self._unfinished.keep(request)
        raise self.middleware.refuse(request, state, settled)

    # Steps 2 to 5 for a request that no download slot sends: a browser's, or the user's own

    async def take_turn(
        self, request: Request, state: RequestState, *, is_urgent: bool = False
    ) -> Go:
        """Return when the request is to leave, or raise its refusal."""
        state.site_url = request.url
        while True:
            decision = await self.admit(request, state, needs_turn=True, is_urgent=is_urgent)
            if isinstance(decision, Wait):
                raise error_for(CLOSING)
            if self.throttle.start(request, state):
                self.middleware.passed(request, state, decision)
                return decision
            self.end_turn(request, state, None)

    def end_turn(
        self, request: Request, state: RequestState, end: Response | Exception | None
    ) -> None:
        if state.turn:
            self.throttle.end(request, state, end)
