"""Runs the background work of seeding without blocking the event loop."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, TypeVar

from scrapy.utils.asyncio import call_later

from ..compat.engine import Engine
from ..loop import sleep, spawn, wait_for

# The seconds for which work may block the event loop.
SLICE = 0.01

T = TypeVar("T")
Resume = Callable[[None], None]


async def wait_in(queue: deque[tuple[T, Resume]], item: T) -> None:
    """Append the item with a function, and wait until that function is called."""

    def join(resume: Resume) -> None:
        queue.append((item, resume))

    await wait_for(join)


class BackgroundTasks:
    """Counts what is running, so that the spider is not closed as idle meanwhile."""

    def __init__(self, engine: Engine, on_closed: Callable[[], None]) -> None:
        self._engine = engine
        self._on_closed = on_closed
        self._is_closed = False
        self.running = 0

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self.running += 1
        spawn(self._run(work))

    def close(self) -> None:
        """Call `on_closed` once nothing runs any more."""
        self._is_closed = True
        if not self.running:
            self._on_closed()

    async def _run(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        finally:
            self.running -= 1
            self._engine.wake()
            if self._is_closed:
                self.close()


class TimeSlices:
    """Lets the event loop run at intervals during long work."""

    def __init__(self) -> None:
        self._until = monotonic() + SLICE

    async def pause_if_due(self, seconds: Callable[[], float] = float) -> None:
        if monotonic() > self._until:
            await sleep(seconds())
            self._until = monotonic() + SLICE


class PriorityLock:
    """A lock that goes to the first waiter that is urgent, or else to the first."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], bool], Resume]] = deque()
        self._is_locked = False

    @property
    def has_urgent_waiter(self) -> bool:
        return any(is_urgent() for is_urgent, _ in self._waiting)

    @asynccontextmanager
    async def acquire(self, is_urgent: Callable[[], bool]) -> AsyncIterator[None]:
        if self._is_locked:
            await wait_in(self._waiting, is_urgent)
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = bool(self._waiting)
            if self._waiting:
                chosen = next((each for each in self._waiting if each[0]()), self._waiting[0])
                self._waiting.remove(chosen)
                call_later(0, chosen[1], None)
