"""Applies any number of errands in one visit to a store: one read, and at most one write.

A store knows no rules. Every call here blocks, so a visit is made off the event loop.
"""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from .backends import Reading, Row, Store

DAY = 86400.0
# A store that returns may have lost rows. In this time every job notices, and puts back its own.
RECOVERY = 2.5
# A random value, which shows when a store has been emptied or replaced.
_IDENTITY = "identity"
_CLOCK_TOLERANCE = 0.05


@dataclass(slots=True)
class Visit:
    """What a rule works on. The store's clock said `now` between our `before` and `after`."""

    job: str
    values: dict[str, str]
    now: float
    before: float
    after: float
    # On our clock. No request that another job sent before this is sure to be in the rows.
    complete_from: float
    writes: dict[str, Row] = field(default_factory=dict)

    def put(self, key: str, value: Any, life: float) -> None:
        text = self.values[key] = json.dumps(value)
        self.writes[key] = Row(text, life)

    def to_store(self, moment: float) -> float:
        """Return the latest that the store's clock can have said at a past moment on ours."""
        return self.now - max(0.0, self.before - moment)

    def from_store(self, moment: float) -> float:
        """Return the time on our clock by which the store's has surely reached the moment."""
        return self.after + moment - self.now

    def earliest(self, gap: float) -> float:
        """Return when, on the store's clock, a request that it lost would be `gap` old."""
        return self.now + self.complete_from + gap - self.after


class Errand(NamedTuple):
    """The rule may use these keys alone. It is applied again when another job got in first."""

    keys: tuple[str, ...]
    rule: Callable[[Visit], Any]
    then: Callable[[Any], None] = lambda _: None
    # When the store fails, `then` gets None. Other errands wait for its return.
    is_optional: bool = False


class Note(NamedTuple):
    kind: str
    site: str
    value: Any
    # When it was posted, on this job's clock.
    at: float


class Report(NamedTuple):
    notes: list[Note]
    # One for each errand.
    results: Sequence[Any] = ()
    # The keys that another job changed first. Their errands are not done.
    changed: frozenset[str] = frozenset()
    # The store may have lost what this job told it, or its clock has been set.
    was_broken: bool = False
    error: Exception | None = None


class Board:
    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._job = uuid.uuid4().hex
        self._cursor = 0
        self._identity: str | None = None
        self._last: Visit | None = None
        self._has_failed = False
        self._complete_from = -inf

    def visit(self, errands: Sequence[Errand], posts: Sequence[tuple[Note, float]]) -> Report:
        """Run the errands, post the notes (each with its life), and bring back other jobs'."""
        notes: list[Note] = []
        try:
            keys = {_IDENTITY, *(key for errand in errands for key in errand.keys)}
            visit, reading = self._read(keys)
            notes = self._hear(visit, reading)
            if was_broken := self._has_failed or not self._follows_on(visit):
                visit.complete_from = self._complete_from = visit.after + RECOVERY
                self._cursor = 0
            # After a failure too: a store that only reads is not back.
            if self._has_failed or _IDENTITY not in visit.values:
                visit.writes[_IDENTITY] = Row(visit.values.get(_IDENTITY, self._job), 3650 * DAY)
            results = [errand.rule(visit) for errand in errands]
            changed = self._write(visit, reading.values, posts)
        except Exception as error:
            self._has_failed = True
            return Report(notes, error=error)
        self._has_failed, self._last = False, visit
        self._identity = reading.values.get(_IDENTITY, None if _IDENTITY in changed else self._job)
        return Report(notes, results, changed, was_broken)

    def doubt(self) -> None:
        """Have every turn wait a whole gap from now, as a request may be missing from the rows."""
        self._complete_from = max(self._complete_from, self._now())

    def close(self) -> None:
        self._store.close()

    def _read(self, keys: set[str]) -> tuple[Visit, Reading]:
        before = self._now()
        reading = self._store.read(keys, self._cursor)
        values, after = dict(reading.values), self._now()
        return Visit(self._job, values, reading.now, before, after, self._complete_from), reading

    def _follows_on(self, visit: Visit) -> bool:
        """Tell whether this is the store of the last visit, and its clock has run with ours."""
        if (last := self._last) is None:
            return True
        least, most = visit.before - last.after, visit.after - last.before
        is_steady = least - _CLOCK_TOLERANCE <= visit.now - last.now <= most + _CLOCK_TOLERANCE
        return is_steady and self._identity in (None, visit.values.get(_IDENTITY))

    def _hear(self, visit: Visit, reading: Reading) -> list[Note]:
        self._cursor, notes = reading.cursor, []
        for text in reading.notes:
            with suppress(TypeError, ValueError):
                job, kind, site, value, at = json.loads(text)
                if job != self._job:
                    notes.append(Note(kind, site, value, visit.from_store(min(at, visit.now))))
        return notes

    def _write(
        self, visit: Visit, seen: Mapping[str, str], posts: Sequence[tuple[Note, float]]
    ) -> frozenset[str]:
        notes = {
            f"{self._job} {kind} {site}": Row(
                json.dumps([self._job, kind, site, value, visit.to_store(at)]), life
            )
            for (kind, site, value, at), life in posts
        }
        has_writes = visit.writes or notes
        return frozenset(self._store.write(visit.writes, seen, notes) if has_writes else ())
