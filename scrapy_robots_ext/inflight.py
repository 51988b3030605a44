"""What each request in the downloader holds, from taking it to giving it back."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace
from scrapy import Request
from scrapy.http import Response

from .compat.engine import Download, Engine
from .compat.middlewares import Lenders
from .compat.requests import filter_again, repeat_of
from .compat.slots import Slot, Slots
from .exceptions import CrawlClosing, comes_of_passing_refusal, going_back
from .fetch.watch import leave_fetch
from .identity import Identity
from .limits import Outcome
from .limits.requeue import Requeue, unshield
from .meta_keys import NOT_BEFORE_KEY, TOKEN_KEY, is_own_fetch, is_page
from .policy.decisions import Refuse, Target
from .policy.pacer import Pacer, Turn
from .policy.ready import Waiting
from .rewrites import note_change_in_place, note_replacement
from .services import url_of
from .unfinished import UnfinishedPages

# Stands in for a request that starts over. Unlike an exception, it passes every middleware.
START_OVER = Request("data:,")


class TurnLost(Exception):
    """Sends a request from its download slot back to the gate. No middleware sees it."""


@dataclass(slots=True, eq=False)
class RequestState:
    """One request's way through the downloader, once."""

    # None for a request that is neither judged nor paced.
    target: Target | None
    is_scheduled: bool = False
    # As the request had them before any middleware, to tell a change in place.
    url: str = ""
    meta_keys: tuple[str, ...] = ()
    has_entered: bool = False
    # Our queue chose it because it could be sent, and takes it back if that has changed.
    may_go_back: bool = False
    # Our queue chose it in order that it be refused.
    refusal: Refuse | None = None
    slot: Slot | None = None
    turn: Turn | None = None
    sent_at: float | None = None
    has_skipped_a_wait: bool = False
    # Set when its answer is not simply to be delivered.
    outcome: Outcome | None = None


def _is_stand_in(result: Request, request: Request, flight: RequestState) -> bool:
    """Tell whether a middleware's request replaces one that was not sent, nor cached as moved."""
    is_redirect = result.meta.get("redirect_times") != request.meta.get("redirect_times")
    return flight.sent_at is None and not is_redirect


@dataclass(eq=False)
class InFlight:
    _now: Callable[[], float]
    _engine: Engine
    _identity: Identity
    _lenders: Lenders
    _pacer: Pacer
    _requeue: Requeue
    _slots: Slots
    _unfinished: UnfinishedPages
    _waiting: Waiting

    def __post_init__(self) -> None:
        self._flights: dict[Request, RequestState] = {}
        self.get = self._flights.get
        self._handed_out: list[Request] = []
        self._claims: dict[str, tuple[RequestState, float]] = {}
        self._loads: dict[str, int] = {}
        # Called with the target of each request that leaves the scheduler.
        self.on_dequeued: list[Callable[[Target], None]] = []

    def load(self, site: str) -> int:
        return self._loads.get(site, 0)

    def claim(self, flight: RequestState, until: float) -> None:
        """Keep the queue from choosing another request for the turn that this one will take."""
        assert flight.target
        self._claims[flight.target.site] = flight, until

    def claimed_until(self, site: str) -> float:
        return self._claims[site][1] if site in self._claims else -inf

    def end_claim(self, flight: RequestState, site: str) -> None:
        if site in self._claims and self._claims[site][0] is flight:
            del self._claims[site]
            self._waiting.wake(site)

    def hand_out(self, request: Request, flight: RequestState) -> Request:
        """Begin the flight of a request that our queue has chosen."""
        self._handed_out.append(request := self._begin(request, flight))
        return request

    def dequeued(self, request: Request | None) -> Request | None:
        is_ours = False
        while self._handed_out:
            # A scheduler may drop or replace what our queue gave it.
            if (handed_out := self._handed_out.pop()) is request:
                is_ours = True
            else:
                self.release(self._flights.pop(handed_out))
                self._engine.wake()
        if request is None:
            return None
        if not is_ours:
            request = self._begin(request, self._flight_for(request))
        flight = self._flights[request]
        flight.is_scheduled = True
        if flight.target:
            for listener in self.on_dequeued:
                listener(flight.target)
        return request

    async def around_middlewares(self, download: Download, request: Request) -> Response | Request:
        flight = self._flights.get(request)
        if flight is None or flight.has_entered:
            request = self._begin(request, flight := self._flight_for(request))
        flight.has_entered, flight.url, flight.meta_keys = True, request.url, tuple(request.meta)
        if is_own_fetch(request):
            self._engine.put_in_background(request)
        elif leave_fetch() and flight.target and not flight.is_scheduled:
            # A token that a middleware gets for tdmrep.json must not wait for that very file.
            flight.target = replace(flight.target, is_content=False)
        try:
            if (result := await download(request)) is START_OVER:
                self.release(flight)
                await self._lenders.tell(request, going_back())
        except CrawlClosing:
            # Its own, or that of a download which a middleware made for it.
            if not flight.is_scheduled:
                raise
            result = START_OVER
        except Exception as error:
            if flight.is_scheduled and comes_of_passing_refusal(error):
                self._unfinished.keep(request)
            if not is_page(request):
                # Scrapy leaves the error in a reference cycle, and its frames may hold a response.
                error.__traceback__ = None
            raise
        finally:
            self.release(self._flights.pop(request))
            filter_again(request)
            if flight.outcome:
                unshield(request)
        if result is START_OVER:
            return repeat_of(request, is_scheduled=flight.is_scheduled)
        if isinstance(result, Request) and _is_stand_in(result, request, flight):
            note_replacement(result, url_of(request))
        if outcome := flight.outcome:
            return self._requeue.settle(request, result, outcome, is_scheduled=flight.is_scheduled)
        return result

    def follow_url(self, flight: RequestState, request: Request) -> None:
        """Take note of a URL that a middleware has changed in place, not in a new request."""
        if request.url == flight.url:
            return
        note_change_in_place(request, flight.url, flight.meta_keys)
        flight.url = request.url
        if url_of(request) == request.url:
            self.release(flight)
            # The queue knows it by its old site, and would hand it out again at once.
            flight.target, flight.may_go_back = self._flight_for(request).target, False
            flight.refusal = None

    def enter_slot(self, flight: RequestState, name: str) -> None:
        """Count the request in its download slot, which a middleware may have renamed."""
        assert flight.target
        before = flight.slot
        if before and before.name == name:
            return
        flight.slot = self._slots.enter(name)
        if before:
            self._slots.leave(before, None)
        else:
            self._loads[flight.target.site] = self._loads.get(flight.target.site, 0) + 1

    def mark_sent(self, flight: RequestState, request: Request) -> None:
        flight.sent_at = self._now()
        if flight.slot:
            self._slots.start(flight.slot)
        request.meta.pop(NOT_BEFORE_KEY, None)
        if turn := flight.turn:
            self._pacer.sending(turn)
            # The site's next start may have waited for this one.
            if turn.site.limit.is_watched:
                self._waiting.wake(turn.name)

    def release(self, flight: RequestState) -> None:
        """Give back the turn and the place in a slot, if the flight still holds them."""
        turn, slot, sent_at = flight.turn, flight.slot, flight.sent_at
        if not (flight.target and (turn or slot)):
            return
        site, flight.turn, flight.slot = flight.target.site, None, None
        self.end_claim(flight, site)
        if turn:
            self._pacer.give_back(turn, was_sent=sent_at is not None)
        if slot:
            self._slots.leave(slot, None if sent_at is None else self._now() - sent_at)
            self._loads[site] -= 1
            if not self._loads[site]:
                del self._loads[site]
        self._waiting.wake(site)

    def _flight_for(self, request: Request) -> RequestState:
        # Fetching robots.txt takes no turn.
        is_unpaced = is_own_fetch(request) and request.meta.get("dont_obey_robotstxt")
        return RequestState(None if is_unpaced else self._identity.target(request))

    def _begin(self, request: Request, flight: RequestState) -> Request:
        if request in self._flights:
            # One object, sent twice at once, must not share one turn.
            request = request.copy()
        if flight.target:
            request.meta[TOKEN_KEY] = flight.target.token
        self._flights[request] = flight
        return request
