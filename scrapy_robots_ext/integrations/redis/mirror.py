"""A worker's picture of the lanes in Redis: for each, its size and its first request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...policy.ready import Lane, Ready
from .layout import Answer, Data, Row


@dataclass(slots=True, eq=False)
class SharedLane(Lane):
    name: str
    # A copy. Another worker may have taken it since, so what is taken is judged again.
    first: Data = b""
    # What the owner has read from `first`, kept until that changes.
    head: Any = None


class Mirror:
    def __init__(self, ready: Ready[SharedLane], site_of: Callable[[str], str]) -> None:
        self._ready = ready
        self._site_of = site_of
        self.lanes: dict[str, SharedLane] = {}

    def update(self, answer: Answer) -> None:
        if answer.is_reset:
            self.clear()
        for row in answer.rows:
            self._update(row)

    def clear(self) -> None:
        for lane in self.lanes.values():
            self._drop(lane)
        self.lanes.clear()

    def _update(self, row: Row) -> None:
        lane = self.lanes.get(row.lane)
        if lane is None:
            lane = self.lanes[row.lane] = SharedLane(self._site_of(row.lane), row.lane)
        if lane.first != row.first:
            lane.first, lane.head = row.first, None
        if row.size:
            self._ready.added(lane, row.priority, row.size - lane.size)
        else:
            self._drop(self.lanes.pop(row.lane))

    def _drop(self, lane: SharedLane) -> None:
        if lane.size:
            # Only a lane that is not set aside can be served.
            self._ready.added(lane, 0, 0)
            self._ready.served(lane, 0, lane.size)
