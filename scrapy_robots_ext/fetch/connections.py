"""Bounds the connections that fetches of robots.txt and tdmrep.json hold, in all and to a server.

Servers that hang must neither use up the process's files nor keep healthy ones waiting. So a
download that has stalled while others wait is from then on a slow one, and only a part of the
connections is for those. When that part is full, the download is cancelled, and waits to start
again as a slow one. A slow download keeps its connection to the end.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from ..policy.limiter import StallLimiter

STALLS_AFTER = 1.0


class ConnectionLimit(NamedTuple):
    """How many connections may be open, and how many of them for slow downloads."""

    total: int
    slow: int


# Scrapy gives a download handler half of the usual 1,024 files, and pages need some too.
IN_ALL = ConnectionLimit(448, 256)
FOR_EACH_SERVER = ConnectionLimit(32, 24)


@dataclass(slots=True, eq=False)
class FileDownload:
    """A download that has a connection, or waits for one."""

    server: str
    is_slow: bool
    start: Callable[[], None]
    cancel: Callable[[], None]
    is_cancelled: bool = False


class _ConnectionPool:
    """The connections within one limit, and the downloads that wait for them."""

    def __init__(self, now: Callable[[], float], limit: ConnectionLimit) -> None:
        self._limit = limit
        self._normal: set[FileDownload] = set()
        self._slow: set[FileDownload] = set()
        self._normal_queue: deque[FileDownload] = deque()
        self._slow_queue: deque[FileDownload] = deque()
        # The normal downloads that have started.
        self._running: StallLimiter[FileDownload] = StallLimiter(now, STALLS_AFTER)
        self._takes_newest = False

    @property
    def has_waiters(self) -> bool:
        return bool(self._normal_queue or self._slow_queue)

    @property
    def is_empty(self) -> bool:
        return not (self._normal or self._slow or self.has_waiters)

    def add(self, download: FileDownload) -> None:
        self._queue_of(download).append(download)

    def started(self, download: FileDownload) -> None:
        if download in self._normal:
            self._running.enter(download)

    def remove(self, download: FileDownload) -> None:
        self._running.leave(download)
        if download in self._normal:
            self._normal.remove(download)
        elif download in self._slow:
            self._slow.remove(download)
        elif download in self._queue_of(download):
            self._queue_of(download).remove(download)

    def admit(self) -> Iterator[FileDownload]:
        """Give the free connections to downloads that wait, and yield those."""
        while len(self._normal) + len(self._slow) < self._limit.total:
            if self._slow_queue and len(self._slow) < self._limit.slow:
                self._slow.add(download := self._slow_queue.popleft())
            elif queue := self._normal_queue:
                # From both ends, so that a new download does not wait behind all that hang.
                self._takes_newest = not self._takes_newest
                self._normal.add(download := queue.pop() if self._takes_newest else queue.popleft())
            else:
                return
            yield download

    def make_room(self) -> tuple[list[FileDownload], float]:
        """Return the stalled downloads to cancel for those that wait, and when to look again."""
        needed = len(self._normal_queue) - sum(each.is_cancelled for each in self._normal)
        to_cancel: list[FileDownload] = []
        for download in [each for each in self._running.stalled if not each.is_cancelled]:
            if len(to_cancel) >= needed:
                break
            if len(self._slow) < self._limit.slow:
                self.remove(download)
                self._slow.add(download)
            else:
                download.is_cancelled = True
                to_cancel.append(download)
        return to_cancel, self._running.next_stall_at if len(to_cancel) < needed else inf

    def _queue_of(self, download: FileDownload) -> deque[FileDownload]:
        return self._slow_queue if download.is_slow else self._normal_queue


class Connections:
    """A download needs room at its server first, and then in all. Call `update` after a change."""

    def __init__(
        self,
        now: Callable[[], float],
        in_all: ConnectionLimit = IN_ALL,
        for_each_server: ConnectionLimit = FOR_EACH_SERVER,
    ) -> None:
        self._now = now
        self._server_limit = for_each_server
        self._all = _ConnectionPool(now, in_all)
        self._servers: dict[str, _ConnectionPool] = {}
        self._with_waiters: dict[str, _ConnectionPool] = {}
        # When `update` is due again, if nothing changes first.
        self.wake_at = inf

    def add(self, download: FileDownload) -> None:
        if download.server not in self._servers:
            self._servers[download.server] = _ConnectionPool(self._now, self._server_limit)
        pool = self._with_waiters[download.server] = self._servers[download.server]
        pool.add(download)

    def remove(self, download: FileDownload) -> None:
        pool = self._servers[download.server]
        pool.remove(download)
        self._all.remove(download)
        if pool.is_empty:
            del self._servers[download.server]
            self._with_waiters.pop(download.server, None)

    def update(self) -> None:
        """Start the downloads that have room, and cancel those that must make some."""
        calls = []
        for server, pool in list(self._with_waiters.items()):
            for download in pool.admit():
                self._all.add(download)
            if not pool.has_waiters:
                del self._with_waiters[server]
        for download in self._all.admit():
            self._servers[download.server].started(download)
            self._all.started(download)
            calls.append(download.start)
        self.wake_at = inf
        for pool in (*self._with_waiters.values(), self._all):
            if pool.has_waiters:
                to_cancel, look_again_at = pool.make_room()
                calls += [download.cancel for download in to_cancel]
                self.wake_at = min(self.wake_at, look_again_at)
        # Last, because a download may end, and so come back here, inside its call.
        for call in calls:
            call()
