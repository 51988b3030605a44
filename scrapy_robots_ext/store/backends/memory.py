"""A store that shares nothing with other jobs."""

import time
from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

from .base import Reading, Row


class _Kept(NamedTuple):
    value: str
    expires: float
    number: int = 0


class MemoryStore:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._rows: dict[str, _Kept] = {}
        self._notes: dict[str, _Kept] = {}
        self._cursor = 0
        self._sweep_at = 0

    def read(self, keys: Collection[str], cursor: int) -> Reading:
        now = self._clock()
        rows = ((key, self._rows.get(key)) for key in keys)
        values = {key: row.value for key, row in rows if row and now < row.expires}
        latest = takewhile(lambda note: note.number > cursor, reversed(self._notes.values()))
        notes = [note.value for note in latest if now < note.expires]
        return Reading(values, now, notes[::-1], self._cursor)

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        values, now, *_ = self.read(rows, self._cursor)
        changed = {key for key in rows if values.get(key) != seen.get(key)}
        for key in rows.keys() - changed:
            self._rows[key] = _Kept(rows[key].value, now + rows[key].life)
        for name, note in notes.items():
            self._cursor += 1
            self._notes.pop(name, None)
            self._notes[name] = _Kept(note.value, now + note.life, self._cursor)
        if len(self._rows) + len(self._notes) > self._sweep_at:
            self._rows, self._notes = _unexpired(self._rows, now), _unexpired(self._notes, now)
            self._sweep_at = 2 * (len(self._rows) + len(self._notes))
        return changed

    def keys(self, prefix: str) -> list[str]:
        return [key for key in _unexpired(self._rows, self._clock()) if key.startswith(prefix)]

    def close(self) -> None:
        self._rows.clear()
        self._notes.clear()


def _unexpired(rows: dict[str, _Kept], now: float) -> dict[str, _Kept]:
    return {key: row for key, row in rows.items() if now < row.expires}
