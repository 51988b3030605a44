"""The time, as an object that tests can replace."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Clock:
    """A steady clock for waits, and the wall clock for times of day."""

    now: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time

    def to_wall(self, moment: float) -> float:
        return self.wall() + moment - self.now()
