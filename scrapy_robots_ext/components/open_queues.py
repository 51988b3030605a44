"""Keeps only so many of a JOBDIR's queues open, as a broad crawl has one for each origin."""

import os
from collections import OrderedDict
from collections.abc import Callable

from .compat.queues import PeekableQueue

# Connections need the rest of the files that a process may have open.
_FILES_LEFT_FREE, _FILES_FOR_EACH_QUEUE, _FEWEST = 700, 4, 32


def most_on_disk() -> int:
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
    return max(_FEWEST, (files - _FILES_LEFT_FREE) // _FILES_FOR_EACH_QUEUE)


class OpenQueues:
    """Closes the queue that has gone longest unused, and opens it again when it is asked for."""

    def __init__(self, open_queue: Callable[[str, list[int]], PeekableQueue], most: float) -> None:
        self._open_queue = open_queue
        self._most = most
        self._open: OrderedDict[str, PeekableQueue] = OrderedDict()
        # The priorities that each closed queue has files for.
        self.closed: dict[str, list[int]] = {}

    def __getitem__(self, name: str) -> PeekableQueue:
        if name in self._open:
            self._open.move_to_end(name)
        else:
            if len(self._open) >= self._most:
                self.close(next(iter(self._open)))
            self._open[name] = self._open_queue(name, self.closed.pop(name, []))
        return self._open[name]

    def close(self, name: str) -> None:
        if priorities := self._open.pop(name).close():
            self.closed[name] = priorities

    def close_all(self) -> dict[str, list[int]]:
        for name in list(self._open):
            self.close(name)
        return self.closed

    def state(self) -> dict[str, list[int]]:
        return self.closed | {name: queue.state() for name, queue in self._open.items()}
