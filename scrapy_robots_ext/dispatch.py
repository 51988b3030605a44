"""What any queue of ours asks about a lane's first request, and how it hands one out."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from msgspec import Struct
from scrapy import Request

from .compat.engine import Engine
from .compat.slots import Slots
from .identity import Identity
from .inflight import InFlight, RequestState
from .loop import Alarm
from .policy.admission import Admission
from .policy.decisions import Cause, Decision, Go, Refuse, Target, Wait
from .policy.ready import L, ReadyLanes, WaitQueues
from .services import Services
from .waiting import HeldRequests

# For a request that will not reach a site, such as one that the HTTP cache answers.
NOT_SENT = Go("not sent")
# How long the queue keeps a site's next request back for one that has yet to reach the gate.
# A middleware may hold that one until a later request is answered.
_ON_ITS_WAY = 1.0


class Head(Struct, frozen=True):
    """The first request of a lane, with what it would wait for."""

    request: Request
    target: Target | None
    slot: str

    @property
    def site(self) -> str:
        return self.target.site if self.target else ""

    @property
    def origin(self) -> str:
        return self.target.origin.url if self.target else ""

    @property
    def key(self) -> object:
        """Equal for requests that wait for the same things."""
        return self.target, self.slot


@dataclass(eq=False)
class Dispatcher:
    """Chooses the next request for `ReadyQueue`, and for the queue in Redis. It takes no turn."""

    _now: Callable[[], float]
    _admission: Admission
    _engine: Engine
    _identity: Identity
    _inflight: InFlight
    _held_requests: HeldRequests
    _services: Services
    _slots: Slots
    _waiting: WaitQueues

    def __post_init__(self) -> None:
        self._alarm = Alarm(self._now, self._engine.wake)
        self.release = self._inflight.release

    def open_queue(self, check: Callable[[L], Decision], *, is_persistent: bool) -> ReadyLanes[L]:
        ready = ReadyLanes(self._now, check, self._inflight.load, self._engine.wake)
        self._waiting.places.append(ready)
        self._waiting.queues[ready] = is_persistent
        return ready

    def head(self, request: Request, target: Target | None = None) -> Head:
        target = target or self._identity.target(request)
        return Head(request, target, self._slots.name_for(request))

    def check(self, head: Head) -> Decision:
        request, target = head.request, head.target
        if target is None:
            return NOT_SENT
        url, ask = self._services.site_url(request), self._admission.ask
        # No turn is asked for until the slot could use it.
        slot_wait = self._slots.wait(head.slot)
        # Requests at the gate go first, as something is waiting for each of them.
        behind = (
            inf if target.site in self._held_requests else self._inflight.claimed_until(target.site)
        )
        decision = ask(target, url, request, needs_turn=not slot_wait, behind=behind)
        if slot_wait and isinstance(decision, Go):
            decision = slot_wait
        if isinstance(decision, Wait) and self._is_cached(request, decision):
            decision = ask(target, url, request, needs_turn=False)
            return NOT_SENT if isinstance(decision, Go) else decision
        return decision

    def choose(self, ready: ReadyLanes[L]) -> tuple[L, Go | Refuse] | None:
        choice = ready.choose()
        if choice is None and not self._engine.is_closing:
            self._alarm.set(ready.wake_at)
        return choice

    def reserve(self, head: Head, decision: Go | Refuse, seconds: float = inf) -> RequestState:
        """Keep what a chosen request needs to be sent: a place in its slot, and the next turn."""
        state = RequestState(head.target)
        if isinstance(decision, Refuse):
            state.refusal = decision
        elif decision is not NOT_SENT:
            state.may_go_back = True
            self._inflight.enter_slot(state, head.slot)
            if decision.is_paced:
                self._inflight.claim(state, self._now() + seconds)
        return state

    def hand_out(self, head: Head, decision: Go | Refuse) -> Request:
        return self._inflight.hand_out(head.request, self.reserve(head, decision, _ON_ITS_WAY))

    def close(self) -> None:
        self._alarm.cancel()

    def _is_cached(self, request: Request, wait: Wait) -> bool:
        cache = self._engine.cache
        # A full slot has room again sooner than it is worth reading the cache.
        is_brief = wait.cause is Cause.FETCHING or (
            wait.cause is Cause.BUSY and wait.wake_at == inf
        )
        return cache is not None and not is_brief and cache.will_answer(request)
