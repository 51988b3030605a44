"""The interface that every store has, and the simplest store."""

import time
from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import NamedTuple, Protocol

SCHEMA_VERSION = 1


class StoreError(Exception):
    """The store cannot be opened or reached. The message holds no password."""


class Row(NamedTuple):
    """A value to write."""

    value: str
    # Seconds until it expires.
    ttl: float


class Snapshot(NamedTuple):
    """What a store held at one moment."""

    # Absent rows are left out.
    values: dict[str, str]
    # On the store's clock, which all jobs share.
    now: float
    # The notes after the cursor, oldest first, and the cursor to go on from.
    notes: list[str]
    cursor: int


class Store(Protocol):
    """Rows that jobs change atomically, and notes that every job reads in order.

    Each call blocks for one round trip, however many rows it names.
    """

    def read(self, keys: Collection[str], cursor: int) -> Snapshot: ...

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        """Write, in one step, the notes and each row that is still as it was `seen`.

        Return the keys of the other rows. A note replaces the one of the same name.
        """

    def keys(self, prefix: str) -> list[str]: ...

    def close(self) -> None: ...


def check_version(found: object) -> None:
    if str(found) != str(SCHEMA_VERSION):
        raise StoreError(f"its schema version is {found}, and this release reads {SCHEMA_VERSION}")


class _MemoryRow(NamedTuple):
    """A row or a note. Only notes are numbered."""

    value: str
    expires: float
    number: int = 0


class MemoryStore:
    """A store that shares nothing with other jobs."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._rows: dict[str, _MemoryRow] = {}
        self._notes: dict[str, _MemoryRow] = {}
        self._cursor = 0
        self._sweep_at = 0

    def read(self, keys: Collection[str], cursor: int) -> Snapshot:
        now = self._clock()
        rows = ((key, self._rows.get(key)) for key in keys)
        values = {key: row.value for key, row in rows if row and now < row.expires}
        latest = takewhile(lambda note: note.number > cursor, reversed(self._notes.values()))
        notes = [note.value for note in latest if now < note.expires]
        return Snapshot(values, now, notes[::-1], self._cursor)

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        values, now, *_ = self.read(rows, self._cursor)
        conflicts = {key for key in rows if values.get(key) != seen.get(key)}
        for key in rows.keys() - conflicts:
            self._rows[key] = _MemoryRow(rows[key].value, now + rows[key].ttl)
        for name, note in notes.items():
            self._cursor += 1
            self._notes.pop(name, None)
            self._notes[name] = _MemoryRow(note.value, now + note.ttl, self._cursor)
        if len(self._rows) + len(self._notes) > self._sweep_at:
            self._rows, self._notes = _unexpired(self._rows, now), _unexpired(self._notes, now)
            self._sweep_at = 2 * (len(self._rows) + len(self._notes))
        return conflicts

    def keys(self, prefix: str) -> list[str]:
        return [key for key in _unexpired(self._rows, self._clock()) if key.startswith(prefix)]

    def close(self) -> None:
        self._rows.clear()
        self._notes.clear()


def _unexpired(rows: dict[str, _MemoryRow], now: float) -> dict[str, _MemoryRow]:
    return {key: row for key, row in rows.items() if now < row.expires}
