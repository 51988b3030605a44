"""The background work of seeding, and the lines in which it waits."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, TypeVar

from scrapy.utils.asyncio import call_later

from ..compat.engine import Engine
from ..loop import sleep, spawn, wait_for

# For how long work may hold the event loop.
SLICE = 0.01

T = TypeVar("T")
Resume = Callable[[None], None]


async def wait_in(line: deque[tuple[T, Resume]], ticket: T) -> None:
    def join(resume: Resume) -> None:
        line.append((ticket, resume))

    await wait_for(join)


class Tasks:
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


class Breaks:
    """Gives the event loop its turns during long work."""

    def __init__(self) -> None:
        self._until = monotonic() + SLICE

    async def take(self, seconds: Callable[[], float] = float) -> None:
        if monotonic() > self._until:
            await sleep(seconds())
            self._until = monotonic() + SLICE


class Desk:
    """Lets one task work at a time: the first that is urgent, or else the first."""

    def __init__(self) -> None:
        self._line: deque[tuple[Callable[[], bool], Resume]] = deque()
        self._is_taken = False

    @property
    def is_needed_urgently(self) -> bool:
        return any(is_urgent() for is_urgent, _ in self._line)

    @asynccontextmanager
    async def seat(self, is_urgent: Callable[[], bool]) -> AsyncIterator[None]:
        if self._is_taken:
            await wait_in(self._line, is_urgent)
        self._is_taken = True
        try:
            yield
        finally:
            self._is_taken = bool(self._line)
            if self._line:
                chosen = next((each for each in self._line if each[0]()), self._line[0])
                self._line.remove(chosen)
                call_later(0, chosen[1], None)
