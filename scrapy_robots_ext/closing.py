"""Lets the last items' downloads get a first robots.txt while the crawl closes."""

from collections.abc import Callable
from dataclasses import dataclass

from .compat.engine import Engine
from .fetch.fetcher import Fetcher
from .loop import Alarm
from .meta_keys import is_page
from .waiting import WaitingRoom

# A container is killed within seconds of being told to stop.
_GRACE = 2.0
# No event tells that only our own fetches are left.
_LOOK_EVERY = 0.05


@dataclass(eq=False)
class Closing:
    _now: Callable[[], float]
    _engine: Engine
    _room: WaitingRoom
    _fetcher: Fetcher

    def __post_init__(self) -> None:
        self._alarm = Alarm(self._now, self._look)
        self._deadline = 0.0

    def begin(self) -> None:
        self._deadline = self._now() + _GRACE
        self._room.close(with_grace=True)
        self._look()

    def cut_off(self) -> None:
        self._alarm.cancel()
        self._engine.is_cut_off = True
        self._room.close(with_grace=False)
        self._fetcher.abort()

    def _look(self) -> None:
        if self._now() < self._deadline and any(map(is_page, self._engine.requests_under_way())):
            self._alarm.set(self._now() + _LOOK_EVERY)
        else:
            self.cut_off()
