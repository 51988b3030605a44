"""Chooses which requests to take from Redis, and holds them until the engine asks."""

from collections import Counter, deque
from collections.abc import Callable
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
from ...policy.decisions import Cause, Decision, Target, Wait, give_up
from .layout import GIVEN_BACK, Answer, Data, Push
from .mirror import Mirror, SharedLane

# Further agents and download slots share a lane, as every worker keeps a picture of each.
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


class _Taken(NamedTuple):
    head: Head
    stored: Push
    lane: SharedLane
    reservation: RequestState


class Hand:
    """What is taken is gone from Redis. So it takes only what could be sent at once, and never
    more than the downloader has room for: a kill loses no more than with the plain queue."""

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
        self._mirror = Mirror(self.ready, self.site_of_lane)
        self._asked: dict[str, list[RequestState]] = {}
        self._held: deque[_Taken] = deque()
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

    def settled(self, push: Push) -> None:
        if push.condition == GIVEN_BACK:
            self._returning[push.lane] -= 1
            if not self._returning[push.lane]:
                del self._returning[push.lane]

    def receive(self, answer: Answer) -> None:
        asked, self._asked = self._asked, {}
        for stored in answer.taken:
            self._hold(stored, asked[stored.lane].pop())
        for reservations in asked.values():
            # Another worker was quicker.
            for reservation in reservations:
                self._dispatch.release(reservation)
        self._mirror.update(answer)

    def pop(self) -> Request | None:
        while self._held:
            taken = self._held.popleft()
            self._dispatch.release(taken.reservation)
            is_behind_another = taken.lane.name in self._returning
            decision = _returning(taken.lane) if is_behind_another else self._judge(taken)
            if not isinstance(decision, Wait):
                return self._dispatch.hand_out(taken.head, decision)
            self._return(taken.stored)
        return None

    def empty(self) -> None:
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

    def _check(self, lane: SharedLane) -> Decision:
        if lane.name in self._returning:
            return _returning(lane)
        lane.head = lane.head or self.read(lane.first)
        return self._dispatch.check(lane.head) if lane.head else NOT_SENT

    def _hold(self, stored: Push, reservation: RequestState) -> None:
        lane = self._mirror.lanes[stored.lane]
        head, is_known = lane.head, lane.head and lane.first == stored.data
        if is_known:
            lane.head = None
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
            self._held.append(_Taken(head, stored, lane, reservation))

    def _judge(self, taken: _Taken) -> Decision:
        decision = self._dispatch.check(taken.head)
        if isinstance(decision, Wait) and decision.is_overdue and taken.lane.is_given_up:
            return give_up(decision)
        return decision

    def _return(self, stored: Push) -> None:
        self._returning[stored.lane] += 1
        self._give_back(stored)


def _returning(lane: SharedLane) -> Wait:
    # The lane's next row ends this wait.
    return Wait(Cause.BUSY, inf, f"lane {lane.name}")
