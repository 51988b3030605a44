"""The time, as an object that tests can replace."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Clock:
    # Waits are measured on a clock that cannot jump; only hours of the day need the wall.
    now: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time

    def to_wall(self, moment: float) -> float:
        return self.wall() + moment - self.now()
