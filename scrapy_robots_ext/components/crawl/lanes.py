"""Which of a queue's hosts is ready, at O(log hosts) for each request."""

from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from scrapy import Request
from scrapy.pqueues import ScrapyPriorityQueue

from ...decisions.holds import TURN_IN_USE, Cause, Hold
from ...decisions.policy import Refusal, Target, refusal_for
from ..internals import peek
from ..loop import Alarm
from .heap import KeyedHeap

if TYPE_CHECKING:
    from .state import CrawlState

# The target, None for other schemes than http(s), and the download slot.
LaneKey = tuple[Target | None, str]

_NO_ROOM_TO_FETCH = Hold(Cause.FETCHING, detail="no room")


@dataclass(slots=True)
class Lane:
    key: LaneKey
    name: str
    queue: ScrapyPriorityQueue
    is_resumed: bool = False
    size: int = 0


@dataclass(slots=True)
class HostLanes:
    # Lower for the host that has gone longer without being served.
    place: int
    lanes: dict[LaneKey, Lane] = field(default_factory=dict)
    size: int = 0
    is_given_up: bool = False


class Choice(NamedTuple):
    lane: Lane
    # False when the request will be refused or served from the cache.
    needs_turn: bool = True
    refusal: Refusal | None = None


def _host_of(key: LaneKey) -> str:
    return key[0].origin.host if key[0] else ""


class Readiness:
    """Each host is a candidate, or waits: for a time, for an event, or for room to fetch.

    A candidate is only examined when it comes first. Anything that may help a waiting host
    makes it a candidate again, so a needless wake-up is harmless and nothing is polled.
    """

    def __init__(self, state: "CrawlState", *, is_persistent: bool) -> None:
        self._state = state
        self.is_persistent = is_persistent
        self.hosts: dict[str, HostLanes] = {}
        self.overdue: dict[str, Hold] = {}
        self._candidates = KeyedHeap()
        self._to_fetch = KeyedHeap()
        self._sleepers = KeyedHeap()
        self._by_slot: dict[str, set[str]] = {}
        self._places = count()
        self._alarm = Alarm(state.clock.now, state.engine.wake)

    @property
    def all_overdue(self) -> bool:
        return len(self.overdue) == len(self.hosts)

    def lane(self, key: LaneKey) -> Lane | None:
        host = self.hosts.get(_host_of(key))
        return host.lanes.get(key) if host else None

    def resize(self, lane: Lane, change: int) -> None:
        name = _host_of(lane.key)
        host = self.hosts.get(name)
        if host is None:
            host = self.hosts[name] = HostLanes(next(self._places))
        is_new = not lane.size
        lane.size += change
        host.size += change
        if change < 0:
            # To the back of both lines, so that no host and no lane starves.
            host.place = next(self._places)
            del host.lanes[lane.key]
        if lane.size:
            host.lanes[lane.key] = lane
        if not host.size:
            del self.hosts[name]
            self._candidates.discard(name)
        elif is_new or (change > 0 and self._state.engine.cache):
            self.wake(name)

    def wake(self, name: str) -> None:
        if host := self.hosts.get(name):
            self._sleepers.discard(name)
            self._to_fetch.discard(name)
            self.overdue.pop(name, None)
            busy = self._state.tickets.slots.load(next(iter(host.lanes))[1])
            self._candidates.set(name, (busy, host.place))

    def refresh(self, name: str) -> None:
        """Reorder a candidate whose load has changed."""
        if name in self._candidates:
            self.wake(name)

    def wake_slot(self, slot: str) -> bool:
        """Wake the hosts that wait for a download slot, and tell whether there were any."""
        names = self._by_slot.pop(slot, ())
        for name in names:
            self.wake(name)
        return bool(names)

    def give_up(self) -> None:
        """Hand out the overdue requests, to be refused."""
        for name in list(self.overdue):
            self.hosts[name].is_given_up = True
            self.wake(name)

    def choose(self) -> Choice | None:
        """Return the lane whose request should go next. Asking again gives the same one."""
        if not self.hosts:
            return None
        now, fetcher = self._state.clock.now(), self._state.fetcher
        while (sleeper := self._sleepers.first()) and sleeper[0] <= now:
            self.wake(sleeper[1])
        while True:
            first, unfetched = self._candidates.first(), self._to_fetch.first()
            if unfetched and (not first or unfetched < first) and fetcher.has_room():
                self.wake(unfetched[1])
            elif first is None:
                break
            elif choice := self._examine(first[1], first[0]):
                return choice
        if sleeper := self._sleepers.first():
            self._alarm.set(sleeper[0])
        if unfetched:
            self._alarm.set(fetcher.room_at())
        return None

    def hand_out(self, request: Request, choice: Choice) -> Request:
        target, slot = choice.lane.key
        own = self._state.identity.target(request) if choice.lane.is_resumed else target
        request, ticket = self._state.tickets.hand_out(request, own)
        # Settings that changed since a JOBDIR was written can put a request in the wrong lane.
        if own == target:
            ticket.is_vetted, ticket.refusal = True, choice.refusal
            if choice.needs_turn and target:
                self._state.tickets.take_turn(ticket)
                self._state.tickets.enter_slot(ticket, slot)
        self.wake(_host_of(choice.lane.key))
        return request

    def close(self) -> None:
        self._alarm.cancel()

    def _examine(self, name: str, order: tuple[int, int]) -> Choice | None:
        """Return the host's best ready lane, or put the host to wait."""
        host = self.hosts[name]
        lanes = list(host.lanes.values())
        if len(lanes) > 1:
            lanes.sort(key=lambda lane: lane.queue.curprio or 0)
        holds = []
        for lane in lanes:
            outcome = self._check(name, lane)
            if isinstance(outcome, Choice):
                return outcome
            if outcome.overdue and host.is_given_up:
                return Choice(lane, False, refusal_for(outcome))
            holds.append(outcome)
        host.is_given_up = False
        self._candidates.discard(name)
        if (wake_at := min(hold.wake_at for hold in holds)) < inf:
            self._sleepers.set(name, wake_at)
        if _NO_ROOM_TO_FETCH in holds:
            self._to_fetch.set(name, order)
        if all(hold.overdue for hold in holds):
            self.overdue[name] = holds[0]
        return None

    def _check(self, name: str, lane: Lane) -> Choice | Hold:
        state = self._state
        target, slot = lane.key
        if target is None:
            return Choice(lane, False)
        is_unhindered = state.policy.is_unhindered(target)
        if not is_unhindered and (hold := self._file_hold(target, lane)):
            return self._held(name, hold)
        hold = None if is_unhindered else state.policy.turn_hold(target, ask_store=False)
        is_paced = not is_unhindered and state.config.enforces and state.pacer.gap(name) > 0
        slot_wait = 0.0 if hold else state.tickets.slots.wait(slot)
        if (hold or is_paced or 0 < slot_wait < inf) and self._is_never_sent(target, lane):
            return Choice(lane, False)
        if slot_wait:
            self._by_slot.setdefault(slot, set()).add(name)
            return Hold(Cause.DELAY, state.clock.now() + slot_wait)
        if is_paced and not hold:
            # Requests in the gate go first, as something is waiting for each of them.
            hold = TURN_IN_USE if name in state.room else state.policy.turn_hold(target)
        return self._held(name, hold) if hold else Choice(lane)

    def _file_hold(self, target: Target, lane: Lane) -> Hold | None:
        state = self._state
        hold, needs_fetch = state.policy.file_hold(target)
        if not needs_fetch:
            return hold
        if not state.fetcher.has_room():
            return _NO_ROOM_TO_FETCH
        return state.file_hold(peek(lane.queue), target)

    def _held(self, name: str, hold: Hold) -> Hold:
        if hold.cause is not Cause.FETCHING:
            self._state.reporter.waiting(name, hold)
        return hold

    def _is_never_sent(self, target: Target, lane: Lane) -> bool:
        state, request = self._state, peek(lane.queue)
        refusal = state.policy.judge(target, request.url).refusal
        if refusal and state.policy.is_enforced(refusal):
            return True
        return state.engine.cache is not None and state.engine.cache.will_answer(request)
