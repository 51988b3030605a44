"""What each request in the downloader holds, from taking it to giving it back."""

import asyncio
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf
from typing import Any

from scrapy import Request

from .compat.engine import Engine
from .compat.slots import Slot, Slots
from .formats.usage import NOTHING_SAID
from .identity import Identity
from .meta_keys import NOT_BEFORE_KEY, RESERVED_KEY, TOKEN_KEY, is_own_fetch
from .policy.decisions import Go, Refuse, Target, Wait
from .policy.pacer import Pacer, Turn
from .policy.ready import WaitQueues
from .services import Services

# With its task, as every task and timer that is started meanwhile inherits the value.
# The task is not kept alive, since its result may be a response.
_enclosing: ContextVar[tuple[Callable[[], object], Callable[[], None]]] = ContextVar(
    "enclosing turn"
)


class TurnLost(Exception):
    """Takes a request that must wait after all out of its slot. No middleware sees it."""


@dataclass(slots=True, eq=False)
class RequestState:
    """What one request holds and has met, on one pass through the downloader."""

    # None for a request that is neither judged nor paced.
    target: Target | None
    is_scheduled: bool = False
    # What the site is asked for. It differs from the request's URL where that is a service's.
    site_url: str = ""
    # As the request had them before any middleware, to tell a change in place.
    url: str = ""
    meta_keys: tuple[str, ...] = ()
    has_entered: bool = False
    # Our queue chose it because it could be sent, and takes it back if that has changed.
    may_go_back: bool = False
    # Our queue chose it in order that it be refused.
    refusal: Refuse | None = None
    # Why it is going back to the queue unsent.
    wait: Wait | None = None
    slot: Slot | None = None
    turn: Turn | None = None
    sent_at: float | None = None
    has_skipped_a_wait: bool = False
    # A browser has navigated on from its failure, as past a challenge, so that shows nothing.
    is_superseded: bool = False
    # The `FailureHandler`'s note, when the response is not simply to be delivered.
    outcome: Any = None


@dataclass(eq=False)
class InFlight:
    """The state of each request in the downloader, and how busy that makes each site."""

    _now: Callable[[], float]
    _engine: Engine
    _identity: Identity
    _pacer: Pacer
    _services: Services
    _slots: Slots
    _waiting: WaitQueues

    def __post_init__(self) -> None:
        self._states: dict[Request, RequestState] = {}
        self.get = self._states.get
        self._handed_out: list[Request] = []
        self._claims: dict[str, tuple[RequestState, float]] = {}
        self._loads: dict[str, int] = {}
        # Called with the target of each request that leaves the scheduler.
        self.on_dequeued: list[Callable[[Target], None]] = []

    def load(self, site: str) -> int:
        return self._loads.get(site, 0)

    def claim(self, state: RequestState, until: float) -> None:
        """Keep the queue from choosing another request for the turn that this one will take."""
        assert state.target
        self._claims[state.target.site] = state, until

    def claimed_until(self, site: str) -> float:
        return self._claims[site][1] if site in self._claims else -inf

    def end_claim(self, state: RequestState, site: str) -> None:
        if site in self._claims and self._claims[site][0] is state:
            del self._claims[site]
            self._waiting.wake(site)

    def hand_out(self, request: Request, state: RequestState) -> Request:
        """Keep the state of a request that our queue has chosen."""
        self._handed_out.append(request := self._begin(request, state))
        return request

    def dequeued(self, request: Request | None) -> Request | None:
        is_ours = False
        while self._handed_out:
            # A scheduler may drop or replace what our queue gave it.
            if (handed_out := self._handed_out.pop()) is request:
                is_ours = True
            else:
                self.release(self._states.pop(handed_out))
                self._engine.wake()
        if request is None:
            return None
        if not is_ours:
            request = self._begin(request, self._state_for(request))
        state = self._states[request]
        state.is_scheduled = True
        if state.target:
            for listener in self.on_dequeued:
                listener(state.target)
        return request

    def enter(self, request: Request) -> tuple[Request, RequestState]:
        """Note a request that enters the middlewares. `leave` must follow."""
        state = self._states.get(request)
        if state is None or state.has_entered:
            request = self._begin(request, state := self._state_for(request))
        state.has_entered, state.url, state.meta_keys = True, request.url, tuple(request.meta)
        state.site_url = self._services.site_url(request)
        return request, state

    def leave(self, request: Request) -> None:
        self.release(self._states.pop(request))

    def follow_url(self, state: RequestState, request: Request) -> None:
        """Take note of a URL that a middleware has changed in place, not in a new request."""
        if request.url == state.url:
            return
        self._services.note_change_in_place(request, state.url, state.meta_keys)
        state.url, state.site_url = request.url, self._services.site_url(request)
        if state.site_url == request.url:
            self.release(state)
            # The queue knows it by its old site, and would hand it out again at once.
            state.target, state.may_go_back = self._state_for(request).target, False
            state.refusal = None

    def enter_slot(self, state: RequestState, name: str) -> None:
        """Count the request in its download slot, which a middleware may have renamed."""
        assert state.target
        before = state.slot
        if before and before.name == name:
            return
        state.slot = self._slots.enter(name)
        if before:
            self._slots.leave(before, None)
        else:
            self._loads[state.target.site] = self._loads.get(state.target.site, 0) + 1

    def mark_sent(self, state: RequestState, request: Request) -> None:
        state.sent_at = self._now()
        if state.slot:
            self._slots.start(state.slot)
        request.meta.pop(NOT_BEFORE_KEY, None)
        if turn := state.turn:
            self._pacer.sending(turn)
            # The site's next start may have waited for this one.
            if self._pacer.is_limited(turn.name):
                self._waiting.wake(turn.name)

    def release(self, state: RequestState) -> None:
        """Give back the turn and the place in a slot, if the state still holds them."""
        turn, slot, sent_at = state.turn, state.slot, state.sent_at
        if not (state.target and (turn or slot)):
            return
        site, state.turn, state.slot = state.target.site, None, None
        self.end_claim(state, site)
        if turn:
            self._pacer.give_back(turn, was_sent=sent_at is not None)
        if slot:
            self._slots.leave(slot, None if sent_at is None else self._now() - sent_at)
            self._loads[site] -= 1
            if not self._loads[site]:
                del self._loads[site]
        self._waiting.wake(site)

    def _state_for(self, request: Request) -> RequestState:
        # Fetching robots.txt takes no turn.
        is_unpaced = is_own_fetch(request) and request.meta.get("dont_obey_robotstxt")
        return RequestState(None if is_unpaced else self._identity.target(request))

    def _begin(self, request: Request, state: RequestState) -> Request:
        if request in self._states:
            # One object, sent twice at once, must not share one turn.
            request = request.copy()
        if state.target:
            request.meta[TOKEN_KEY] = state.target.token
        self._states[request] = state
        return request


def note_verdict(request: Request, url: str, go: Go) -> None:
    """Tell the callback why the URL was lawful, and to which uses its content may be put."""
    meta = request.meta
    meta["robots_basis"] = go.basis
    meta["robots_usage"] = go.rules.usage(url) if go.rules else NOTHING_SAID.copy()
    if go.is_reserved is not None or RESERVED_KEY in meta:
        meta[RESERVED_KEY] = go.is_reserved


def enclose(end_turn: Callable[[], None]) -> None:
    """Note how to end the turn within which the calling code runs."""
    task = _current_task()
    _enclosing.set((weakref.ref(task) if task else lambda: None, end_turn))


def enclosing_turn() -> Callable[[], None]:
    """Return how to end it. Code that waited for a turn while it held one could wait for itself."""
    enclosing = _enclosing.get(None)
    return enclosing[1] if enclosing and enclosing[0]() is _current_task() else lambda: None


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
