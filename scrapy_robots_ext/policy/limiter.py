"""A limit on downloads at once that does not count those which hang."""

from collections.abc import Callable, Collection, Hashable
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class StallLimiter(Generic[T]):
    """Lets `limit` downloads count at a time. One that takes `stalls_after` seconds has stalled.

    Only time tells a server that hangs from one that works. A stalled download runs on, but no
    longer counts, so that it keeps no other waiting. The owner holds the downloads that wait,
    and looks again after a `leave` and at `next_stall_at`.
    """

    def __init__(self, now: Callable[[], float], stalls_after: float, limit: float = inf) -> None:
        self._now = now
        self._stalls_after = stalls_after
        self._limit = limit
        # Both are in the order of entering. The first has the time at which each stalls.
        self._counted: dict[T, float] = {}
        self._stalled: dict[T, None] = {}

    def enter(self, download: T) -> None:
        self.leave(download)
        self._counted[download] = self._now() + self._stalls_after

    def leave(self, download: T) -> None:
        """It need not have entered."""
        self._counted.pop(download, None)
        self._stalled.pop(download, None)

    def has_room(self) -> bool:
        return len(self.counted) < self._limit

    @property
    def counted(self) -> Collection[T]:
        self._find_stalled()
        return self._counted.keys()

    @property
    def stalled(self) -> Collection[T]:
        """The oldest comes first."""
        self._find_stalled()
        return self._stalled.keys()

    @property
    def next_stall_at(self) -> float:
        """When the next download stalls, of those that counted at the last look."""
        return next(iter(self._counted.values()), inf)

    def _find_stalled(self) -> None:
        now = self._now()
        while self.next_stall_at <= now:
            oldest = next(iter(self._counted))
            del self._counted[oldest]
            self._stalled[oldest] = None
