"""Chooses which requests to pop from Redis, and holds them until the engine asks."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import astuple
from scrapy import Request

from ...dispatch import NOT_SENT, Dispatcher, Head
from ...formats.text import printable
from ...formats.urls import origin_of
from ...inflight import RequestState
from ...logs import logger
from ...policy.decisions import Cause, Decision, Resource, Target, Wait, give_up
from ...policy.ready import Lane, ReadyLanes
from .lanes import GIVEN_BACK, Data, ExchangeResult, LaneSummary, Push

# Further agents and download slots share a lane, as every worker keeps a copy of each.
_LANES_FOR_EACH_ORIGIN = 64
_UNREADABLE = Head(Request("data:,"), None, "")


def lane_name(head: Head) -> str:
    """Part of the stored format: a name begins with the origin, or none, and a space."""
    if head.target is None:
        return " "
    fields = astuple(head.target)
    number = crc32(ascii((fields[2:], head.slot)).encode()) % _LANES_FOR_EACH_ORIGIN
    # Ordinary pages never stand behind a request that waits for something else.
    kind = "page" if head.target == Target(*fields[:3]) else "other"
    return f"{head.origin} {kind}{number}"


@dataclass(slots=True, eq=False)
class CachedLane(Lane):
    """What a worker knows of a lane in Redis: its size and its first request."""

    name: str
    # A copy. Another worker may have taken it since, so what is taken is judged again.
    first: Data = b""
    # `first`, decoded, kept until that changes.
    head: Head | None = None


class LaneCache:
    """Keeps a worker's copy of the lanes up to date, for `ReadyLanes` to choose from."""

    def __init__(self, ready: ReadyLanes[CachedLane], site_of: Callable[[str], str]) -> None:
        self._ready = ready
        self._site_of = site_of
        self.lanes: dict[str, CachedLane] = {}

    def update(self, result: ExchangeResult) -> None:
        if result.is_reset:
            self.clear()
        for summary in result.summaries:
            self._update(summary)

    def clear(self) -> None:
        for lane in self.lanes.values():
            self._drop(lane)
        self.lanes.clear()

    def _update(self, summary: LaneSummary) -> None:
        lane = self.lanes.get(summary.lane)
        if lane is None:
            lane = self.lanes[summary.lane] = CachedLane(self._site_of(summary.lane), summary.lane)
        if lane.first != summary.first:
            lane.first, lane.head = summary.first, None
        if summary.size:
            self._ready.added(lane, summary.priority, summary.size - lane.size)
        else:
            self._drop(self.lanes.pop(summary.lane))

    def _drop(self, lane: CachedLane) -> None:
        if lane.size:
            # Only a lane that is not set aside can be served.
            self._ready.added(lane, 0, 0)
            self._ready.served(lane, 0, lane.size)


class _Prefetched(NamedTuple):
    """A request that has left Redis, and that the engine has yet to ask for."""

    head: Head
    stored: Push
    lane: CachedLane
    reservation: RequestState


class Prefetcher:
    """Pops ready requests from Redis ahead of the engine.

    What is popped is gone from Redis. So it pops only what could be sent at once, and never more
    than the downloader has room for: a kill loses no more than with the plain queue.
    """

    def __init__(
        self,
        dispatch: Dispatcher,
        site_of: Callable[[str], str],
        decode: Callable[[Data], Request],
        give_back: Callable[[Push], None],
        *,
        is_persistent: bool,
    ) -> None:
        self._dispatch = dispatch
        self._site_of = site_of
        self._decode = decode
        self._give_back = give_back
        self.ready = dispatch.open_queue(self._check, is_persistent=is_persistent)
        self._cache = LaneCache(self.ready, self.site_of_lane)
        self._asked: dict[str, list[RequestState]] = {}
        self._held: deque[_Prefetched] = deque()
        # By lane, the requests on their way back. They are to go before the rest of it.
        self._returning: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._held) + sum(map(len, self._asked.values()))

    def site_of_lane(self, name: str) -> str:
        origin = origin_of(name.partition(" ")[0])
        return self._site_of(origin.host) if origin else ""

    def choose(self, room: int) -> dict[str, int]:
        """Return how many requests to take from each lane. `receive` must follow."""
        for _ in range(room - len(self._held)):
            choice = self._dispatch.choose(self.ready)
            if choice is None:
                break
            lane, decision = choice
            reservation = self._dispatch.reserve(lane.head or _UNREADABLE, decision)
            self._asked.setdefault(lane.name, []).append(reservation)
            self.ready.served(lane, lane.order[0])
        return {name: len(reservations) for name, reservations in self._asked.items()}

    def push_finished(self, push: Push) -> None:
        if push.condition == GIVEN_BACK:
            self._returning[push.lane] -= 1
            if not self._returning[push.lane]:
                del self._returning[push.lane]

    def receive(self, result: ExchangeResult) -> None:
        asked, self._asked = self._asked, {}
        for stored in result.taken:
            self._hold(stored, asked[stored.lane].pop())
        for reservations in asked.values():
            # Another worker was quicker.
            for reservation in reservations:
                self._dispatch.release(reservation)
        self._cache.update(result)

    def pop(self) -> Request | None:
        while self._held:
            taken = self._held.popleft()
            self._dispatch.release(taken.reservation)
            is_behind_another = taken.lane.name in self._returning
            decision = _wait_for_return(taken.lane) if is_behind_another else self._judge(taken)
            if not isinstance(decision, Wait):
                return self._dispatch.hand_out(taken.head, decision)
            self._return(taken.stored)
        return None

    def return_all(self) -> None:
        """Give back what the engine has not asked for."""
        while self._held:
            taken = self._held.popleft()
            self._dispatch.release(taken.reservation)
            self._return(taken.stored)

    def read(self, data: Data) -> Head | None:
        """Return None for what cannot be decoded. That is reported when it is taken."""
        try:
            request = self._decode(data)
        except Exception:
            return None
        return self._dispatch.head(request)

    def _check(self, lane: CachedLane) -> Decision:
        if lane.name in self._returning:
            return _wait_for_return(lane)
        lane.head = lane.head or self.read(lane.first)
        return self._dispatch.check(lane.head) if lane.head else NOT_SENT

    def _hold(self, stored: Push, reservation: RequestState) -> None:
        lane = self._cache.lanes[stored.lane]
        if lane.head and lane.first == stored.data:
            head, lane.head = lane.head, None
        else:
            try:
                head = self._dispatch.head(self._decode(stored.data))
            except Exception as error:
                self._dispatch.release(reservation)
                logger.error(
                    "Dropped a request for %s from the queue in Redis, as it cannot be read (%s). "
                    "All workers need the same spider and SCHEDULER_SERIALIZER.",
                    *map(printable, (lane.site or "an unknown site", repr(error))),
                )
                return
        if lane.name in self._returning:
            self._dispatch.release(reservation)
            self._return(stored)
        else:
            self._held.append(_Prefetched(head, stored, lane, reservation))

    def _judge(self, taken: _Prefetched) -> Decision:
        decision = self._dispatch.check(taken.head)
        if isinstance(decision, Wait) and decision.is_overdue and taken.lane.is_given_up:
            return give_up(decision)
        return decision

    def _return(self, stored: Push) -> None:
        self._returning[stored.lane] += 1
        self._give_back(stored)


def _wait_for_return(lane: CachedLane) -> Wait:
    # The lane's next summary ends this wait.
    return Wait(Cause.BUSY, inf, Resource("lane", lane.name))
