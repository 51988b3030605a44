"""A store that shares nothing with other jobs."""

import time
from collections.abc import Callable

from .base import Change, T


class MemoryStore:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._rows: dict[str, tuple[str, float]] = {}
        self._sweep_at = 0

    def read(self, key: str) -> tuple[str | None, float]:
        now = self._clock()
        value, expires = self._rows.get(key, (None, now))
        return (value if now < expires else None), now

    def update(self, key: str, change: Change[T]) -> T:
        value, now = self.read(key)
        row, result = change(value, now)
        self._rows[key] = row.value, now + row.life
        if len(self._rows) > self._sweep_at:
            self._rows = {key: kept for key, kept in self._rows.items() if now < kept[1]}
            self._sweep_at = 2 * len(self._rows)
        return result

    def close(self) -> None:
        self._rows.clear()
