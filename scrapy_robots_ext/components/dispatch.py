"""What any queue of ours asks about a lane's first request, and how it hands one out."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from msgspec import Struct
from scrapy import Request

from ..decisions.answers import Cause, Decision, Go, Refuse, Target, Wait
from ..decisions.asking import Asker
from ..decisions.ready import L, Ready, Waiting
from .compat.engine import Engine
from .compat.slots import Slot, Slots
from .identity import Identity
from .inflight import Inflight
from .loop import Alarm
from .room import WaitingRoom
from .services import url_of

# For a request that will not reach a site, such as one that the HTTP cache answers.
NOT_SENT = Go("not sent")


class Head(Struct, frozen=True):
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


class Reservation(NamedTuple):
    site: str
    slot: Slot


class Dispatch:
    def __init__(
        self,
        now: Callable[[], float],
        asker: Asker[Request],
        engine: Engine,
        identity: Identity,
        inflight: Inflight,
        room: WaitingRoom,
        slots: Slots,
        waiting: Waiting,
    ) -> None:
        self._now = now
        self._ask = asker.ask
        self._engine = engine
        self._identity = identity
        self._inflight = inflight
        self._room = room
        self._slots = slots
        self._waiting = waiting
        self._alarm = Alarm(now, engine.wake)
        self._reserved: dict[str, int] = {}

    def open_queue(self, check: Callable[[L], Decision], *, is_persistent: bool) -> Ready[L]:
        ready = Ready(self._now, check, self._load, self._engine.wake)
        self._waiting.places.append(ready)
        self._waiting.queues[ready] = is_persistent
        return ready

    def head(self, request: Request) -> Head:
        return Head(request, self._identity.target(request), self._slots.name_for(request))

    def check(self, head: Head) -> Decision:
        request, target, slot = head.request, head.target, head.slot
        if target is None:
            return NOT_SENT
        url = url_of(request)
        # No turn is asked for until the slot could use it.
        slot_wait = self._slots.wait(slot)
        # Requests at the gate go first, as something is waiting for each of them.
        is_claimed = target.site in self._room or target.site in self._reserved
        behind = inf if is_claimed else self._inflight.expected_until(target.site)
        decision = self._ask(target, url, request, needs_turn=not slot_wait, behind=behind)
        if slot_wait and isinstance(decision, Go):
            decision = slot_wait
        if isinstance(decision, Wait) and self._is_cached(request, decision):
            decision = self._ask(target, url, request, needs_turn=False)
            return NOT_SENT if isinstance(decision, Go) else decision
        return decision

    def choose(self, ready: Ready[L]) -> tuple[L, Go | Refuse] | None:
        choice = ready.choose()
        if choice is None and not self._engine.is_closing:
            self._alarm.set(ready.wake_at)
        return choice

    def reserve(self, head: Head) -> Reservation:
        """Keep the turn and a place in the slot for a request that has yet to be fetched."""
        self._reserved[head.site] = self._reserved.get(head.site, 0) + 1
        return Reservation(head.site, self._slots.enter(head.slot))

    def release(self, reservation: Reservation | None) -> None:
        if reservation:
            site, slot = reservation
            self._reserved[site] -= 1
            if not self._reserved[site]:
                del self._reserved[site]
            self._slots.leave(slot, None)
            self._waiting.wake(site)

    def hand_out(self, head: Head, decision: Go | Refuse) -> Request:
        refusal = decision if isinstance(decision, Refuse) else None
        slot = None if refusal or decision is NOT_SENT else head.slot
        return self._inflight.hand_out(head.request, head.target, slot, refusal)

    def close(self) -> None:
        self._alarm.cancel()

    def _load(self, site: str) -> int:
        return self._inflight.load(site) + self._reserved.get(site, 0)

    def _is_cached(self, request: Request, wait: Wait) -> bool:
        cache = self._engine.cache
        # A full slot has room again sooner than it is worth reading the cache.
        is_brief = wait.cause is Cause.FETCHING or (
            wait.cause is Cause.BUSY and wait.wake_at == inf
        )
        return cache is not None and not is_brief and cache.will_answer(request)
