"""Scrapy's priority queue, made to show its next request truly in every version."""

import os
from collections.abc import Callable
from typing import Any

from queuelib import LifoDiskQueue
from scrapy import Request
from scrapy.pqueues import ScrapyPriorityQueue, _path_safe

from .checks import require

queue_folder = _path_safe


class PeekableQueue(ScrapyPriorityQueue):
    """Before 2.20, an empty level or a stale `curprio` makes `pop` and `peek` miss requests."""

    def __init__(self, *args: Any, priority: Callable[[Request], int], **kwargs: Any) -> None:
        self._priority = priority
        # Taken out to be looked at, as custom queues need not have `peek`.
        self._held: Request | None = None
        super().__init__(*args, **kwargs)
        require(self, "queues", "_start_queues", "curprio", "_update_curprio")
        self._tidy()

    def __len__(self) -> int:
        return super().__len__() + (self._held is not None)

    def priority(self, request: Request) -> int:
        return self._priority(request)

    def push(self, request: Request) -> None:
        try:
            super().push(request)
        except ValueError:
            self._tidy()
            raise

    def pop(self) -> Request | None:
        request, self._held = self._held or super().pop(), None
        if not self._level():
            self._tidy()
        return request

    def peek(self) -> Request | None:
        if self._held or not (level := self._level()):
            return self._held
        try:
            request: Request | None = level.peek()
        except (AttributeError, NotImplementedError):
            request = self._held = self.pop()
        if isinstance(level, LifoDiskQueue):
            # Its peek leaves the file short of the end, where a push would overwrite a request.
            level.f.seek(0, os.SEEK_END)
        return request

    def close(self) -> list[int]:
        if self._held:
            self.push(self._held)
        return super().close()

    def _level(self) -> Any:
        priority: Any = self.curprio
        return self.queues.get(priority) or self._start_queues.get(priority)

    def _tidy(self) -> None:
        self._update_curprio()
        for levels in (self.queues, self._start_queues):
            for priority in [priority for priority, level in levels.items() if not level]:
                levels.pop(priority).close()
