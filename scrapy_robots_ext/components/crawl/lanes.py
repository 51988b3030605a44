"""Which of a queue's hosts is ready, at O(log hosts) for each request."""

from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.pqueues import ScrapyPriorityQueue

from ...decisions.holds import TURN_IN_USE, Cause, Hold
from ...decisions.policy import Clearance, Refusal, Target, refusal_for
from ..internals import peek
from ..loop import Alarm
from .heap import KeyedHeap
from .slots import Slot
from .tickets import Ticket

if TYPE_CHECKING:
    from .state import CrawlState

# The target, None for other schemes than http(s), and the download slot.
LaneKey = tuple[Target | None, str]

_NO_ROOM_TO_FETCH = Hold(Cause.FETCHING, detail="no room")
# So many requests in advance keep a slot busy until more have come. With fewer, the batches
# that replace them cost more in garbage collection than they save.
_STOCK = 6


@dataclass(slots=True, eq=False)
class Lane:
    key: LaneKey
    name: str
    queue: ScrapyPriorityQueue
    is_resumed: bool = False
    size: int = 0
    clearance: Clearance | None = None
    host: str = field(init=False)

    def __post_init__(self) -> None:
        self.host = self.key[0].origin.host if self.key[0] else ""


@dataclass(slots=True)
class HostLanes:
    # Lower for the host that has gone longer without being served.
    place: int
    lanes: list[Lane] = field(default_factory=list)
    is_given_up: bool = False

    @property
    def size(self) -> int:
        return sum(lane.size for lane in self.lanes)


@dataclass(slots=True)
class Choice:
    lane: Lane
    # False when the request will be refused or served from the cache.
    needs_turn: bool = True
    refusal: Refusal | None = None


class Backlog:
    """How many lanes all queues hold and, when a lone one is being served, its slot."""

    def __init__(self) -> None:
        self.lanes = 0
        self.lone_slot: Slot | None = None

    def count_lanes(self, change: int) -> None:
        self.lanes += change
        self.lone_slot = None

    def is_stocked(self) -> bool:
        """Tell whether all queued requests wait for one slot, which has work in advance.

        Nothing is then lost by asking for them later, and each download's end asks again.
        """
        slot = self.lone_slot
        return slot is not None and slot.load - slot.concurrency >= _STOCK


class Readiness:
    """Each host is a candidate, or waits: for a time, for an event, or for room to fetch.

    A candidate is only examined when it comes first. Anything that may help a waiting host
    makes it a candidate again, so a needless wake-up is harmless and nothing is polled.
    """

    def __init__(self, state: "CrawlState", *, is_persistent: bool) -> None:
        self._state = state
        self.is_persistent = is_persistent
        self.size = 0
        self.hosts: dict[str, HostLanes] = {}
        self.overdue: dict[str, Hold] = {}
        self._candidates = KeyedHeap()
        self._to_fetch = KeyedHeap()
        self._sleepers = KeyedHeap()
        # To become candidates at the next choice, once however often they were woken.
        self._woken: set[str] = set()
        self._places = count()
        # The last choice while there is no other lane, and so nothing to rank.
        self._lone_choice: Choice | None = None
        self._alarm = Alarm(state.clock.now, state.engine.wake)

    @property
    def all_overdue(self) -> bool:
        return len(self.overdue) == len(self.hosts)

    def add(self, lane: Lane) -> None:
        name = lane.host
        if name not in self.hosts:
            if len(self.hosts) == 1:
                self._woken.update(self._candidates)
            self.hosts[name] = HostLanes(next(self._places))
        self.hosts[name].lanes.append(lane)
        self._state.backlog.count_lanes(1)
        self.wake(name)

    def served(self, lane: Lane) -> None:
        """Send it to the back of both lines, so that none starves, or drop it once empty."""
        host = self.hosts[lane.host]
        host.place = next(self._places)
        host.lanes.remove(lane)
        if lane.size:
            host.lanes.append(lane)
            return
        self._state.backlog.count_lanes(-1)
        if not host.lanes:
            del self.hosts[lane.host]
            self._candidates.pop(lane.host, None)

    def wake(self, name: str) -> None:
        # A lone candidate needs no new rank until another host comes.
        if name in self.hosts and (len(self.hosts) > 1 or name not in self._candidates):
            self._woken.add(name)
            self.overdue.pop(name, None)

    def give_up(self) -> None:
        """Hand out the overdue requests, to be refused."""
        for name in list(self.overdue):
            self.hosts[name].is_given_up = True
            self.wake(name)

    def choose(self) -> Choice | None:
        """Return the lane whose request should go next. Asking again gives the same one."""
        if not self.hosts:
            return None
        if self._state.backlog.lone_slot and (choice := self._lone_choice):
            if self._is_clear(choice.lane):
                return choice
            self._lone_choice = None
        fetcher, sleepers, to_fetch = self._state.fetcher, self._sleepers, self._to_fetch
        while sleepers and (sleeper := sleepers.first())[0] <= self._state.clock.now():
            self._enlist(sleeper[1])
        while self._woken:
            self._enlist(self._woken.pop())
        while True:
            first = self._candidates.first() if self._candidates else None
            if to_fetch and (not first or to_fetch.first() < first) and fetcher.has_room():
                self._enlist(to_fetch.first()[1])
            elif first is None:
                break
            elif choice := self._examine(first[1], first[0]):
                return choice
        if sleepers:
            self._alarm.set(sleepers.first()[0])
        if to_fetch:
            self._alarm.set(fetcher.room_at())
        return None

    def hand_out(self, request: Request, choice: Choice) -> Request:
        state, lane = self._state, choice.lane
        tickets, (target, slot_name) = state.tickets, lane.key
        own = state.identity.target(request) if lane.is_resumed else target
        ticket = Ticket(own)
        # Settings that changed since a JOBDIR was written can put a request in the wrong lane.
        if own == target:
            ticket.is_vetted, ticket.refusal = True, choice.refusal
            if choice.needs_turn:
                if clearance := lane.clearance:
                    ticket.clearance, ticket.turn = clearance, clearance.turn.take()
                else:
                    tickets.take_turn(ticket)
                slot = tickets.enter_slot(ticket, slot_name)
                if lane.size and state.backlog.lanes == 1:
                    state.backlog.lone_slot, self._lone_choice = slot, choice
        self.wake(lane.host)
        return tickets.hand_out(request, ticket)

    def close(self) -> None:
        self._alarm.cancel()

    def _enlist(self, name: str) -> None:
        self._sleepers.pop(name, None)
        self._to_fetch.pop(name, None)
        self.overdue.pop(name, None)
        if host := self.hosts.get(name):
            busy = self._state.tickets.slots.load(host.lanes[0].key[1])
            self._candidates.set(name, (busy, host.place))

    def _examine(self, name: str, order: tuple[int, int]) -> Choice | None:
        """Return the host's best ready lane, or put the host to wait."""
        host = self.hosts[name]
        lanes = host.lanes
        if len(lanes) > 1:
            lanes = sorted(lanes, key=lambda lane: lane.queue.curprio or 0)
        holds = []
        for lane in lanes:
            outcome = self._check(name, lane)
            if isinstance(outcome, Choice):
                return outcome
            if outcome.overdue and host.is_given_up:
                return Choice(lane, False, refusal_for(outcome))
            holds.append(outcome)
        host.is_given_up = False
        self._candidates.pop(name, None)
        if (wake_at := min(hold.wake_at for hold in holds)) < inf:
            self._sleepers.set(name, wake_at)
        if _NO_ROOM_TO_FETCH in holds:
            self._to_fetch.set(name, order)
        if all(hold.overdue for hold in holds):
            self.overdue[name] = holds[0]
        return None

    def _is_clear(self, lane: Lane) -> bool:
        state = self._state
        return (
            lane.clearance is not None
            and state.policy.stands(lane.clearance)
            and not state.tickets.slots.wait(lane.key[1], lane.host)
        )

    def _check(self, name: str, lane: Lane) -> Choice | Hold:
        state = self._state
        target, slot = lane.key
        if target is None:
            return Choice(lane, False)
        if not (lane.clearance and state.policy.stands(lane.clearance)):
            lane.clearance = state.policy.clear(target)
        if lane.clearance:
            hold, is_paced = None, False
        elif hold := self._file_hold(target, lane):
            return self._held(name, hold)
        else:
            hold = state.policy.turn_hold(target, ask_store=False)
            is_paced = state.config.enforces and state.pacer.gap(name) > 0
        slot_wait = 0.0 if hold else state.tickets.slots.wait(slot, name)
        if (hold or is_paced or 0 < slot_wait < inf) and self._is_never_sent(target, lane):
            return Choice(lane, False)
        if slot_wait:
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
        return state.fetcher.start(target, peek(lane.queue))

    def _held(self, name: str, hold: Hold) -> Hold:
        if hold.cause is not Cause.FETCHING:
            self._state.reporter.waits.begin(name, hold)
        return hold

    def _is_never_sent(self, target: Target, lane: Lane) -> bool:
        state, request = self._state, peek(lane.queue)
        refusal = state.policy.judge(target, request.url).refusal
        if refusal and state.policy.is_enforced(refusal):
            return True
        return state.engine.cache is not None and state.engine.cache.will_answer(request)
