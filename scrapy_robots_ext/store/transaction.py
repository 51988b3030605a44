"""Applies a batch of operations to a store, with one read and at most one write.

Every call here blocks, so it runs on the client's thread.
"""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from .backends import Row, Snapshot, Store

DAY = 86400.0
# A store that comes back may have lost rows. In this time every job notices, and restores its own.
RECOVERY = 2.5
# The key of a random value, which shows when a store has been emptied or replaced.
_IDENTITY = "identity"
_CLOCK_TOLERANCE = 0.05


@dataclass(slots=True)
class Transaction:
    """The rows that a batch has read, and those that it is going to write.

    Rows hold times on the store's clock, which all jobs share. That clock said `now` at some
    moment between `before` and `after` on ours, and each conversion errs on the side of waiting.
    """

    job: str
    values: dict[str, str]
    now: float
    before: float
    after: float
    # On our clock. A request that another job sent before this may be missing from the rows.
    complete_from: float
    writes: dict[str, Row] = field(default_factory=dict)

    def put(self, key: str, value: Any, ttl: float) -> None:
        text = self.values[key] = json.dumps(value)
        self.writes[key] = Row(text, ttl)

    def to_store(self, moment: float) -> float:
        """Return the latest that the store's clock can have said at a past moment on ours."""
        return self.now - max(0.0, self.before - moment)

    def from_store(self, moment: float) -> float:
        """Return the time on our clock by which the store's has surely reached the moment."""
        return self.after + moment - self.now

    def earliest(self, gap: float) -> float:
        """Return when, on the store's clock, a request that it has lost would be `gap` old."""
        return self.now + self.complete_from + gap - self.after


class Operation(NamedTuple):
    """A change to the rows at `keys`. It is applied again if another job changed them first."""

    keys: tuple[str, ...]
    apply: Callable[[Transaction], Any]
    # Gets what `apply` returned, on the event loop, once the change is in the store.
    callback: Callable[[Any], None] = lambda _: None
    # If the store fails, the callback gets None. Other operations wait until the store is back.
    is_optional: bool = False


class Note(NamedTuple):
    """A fact about a site that one job broadcasts to all others."""

    kind: str
    site: str
    value: Any
    # When it was posted, on this job's clock.
    at: float


class BatchResult(NamedTuple):
    """What became of a batch's operations."""

    # One for each operation.
    results: Sequence[Any]
    # The keys that another job changed first. Their operations have had no effect.
    conflicts: frozenset[str]
    # The store may have lost what this job wrote, or its clock has been set.
    was_reset: bool


class StoreSession:
    """One job's transactions on a store, and what it must remember from one to the next."""

    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._job = uuid.uuid4().hex
        self._cursor = 0
        self._identity: str | None = None
        self._last: Transaction | None = None
        self._has_failed = False
        self._complete_from = -inf
        # Other jobs' notes that came with the latest batch, even if it then failed to write.
        self.received: list[Note] = []

    def execute(
        self, operations: Sequence[Operation], notes: Sequence[tuple[Note, float]]
    ) -> BatchResult:
        """Apply the operations, and post the notes, each with its time to live."""
        had_failed, self._has_failed, self.received = self._has_failed, True, []
        keys = {_IDENTITY, *(key for operation in operations for key in operation.keys)}
        transaction, snapshot = self._read(keys)
        self._receive_notes(transaction, snapshot)
        if was_reset := had_failed or not self._is_unbroken(transaction):
            transaction.complete_from = self._complete_from = transaction.after + RECOVERY
            self._cursor = 0
        # After a failure too: a store that only reads is not back.
        if had_failed or _IDENTITY not in snapshot.values:
            identity = snapshot.values.get(_IDENTITY, self._job)
            transaction.writes[_IDENTITY] = Row(identity, 3650 * DAY)
        results = [operation.apply(transaction) for operation in operations]
        conflicts = self._write(transaction, snapshot.values, notes)
        self._has_failed, self._last = False, transaction
        own_identity = None if _IDENTITY in conflicts else self._job
        self._identity = snapshot.values.get(_IDENTITY, own_identity)
        return BatchResult(results, conflicts, was_reset)

    def doubt(self) -> None:
        """Have every turn wait a whole gap from now, as a request may be missing from the rows."""
        self._complete_from = max(self._complete_from, self._now())

    def _read(self, keys: set[str]) -> tuple[Transaction, Snapshot]:
        before = self._now()
        snapshot = self._store.read(keys, self._cursor)
        transaction = Transaction(
            self._job, dict(snapshot.values), snapshot.now, before, self._now(), self._complete_from
        )
        return transaction, snapshot

    def _is_unbroken(self, transaction: Transaction) -> bool:
        """Tell whether this is the store of the last batch, and its clock has run with ours."""
        if (last := self._last) is None:
            return True
        least = transaction.before - last.after - _CLOCK_TOLERANCE
        most = transaction.after - last.before + _CLOCK_TOLERANCE
        is_same_store = self._identity in (None, transaction.values.get(_IDENTITY))
        return is_same_store and least <= transaction.now - last.now <= most

    def _receive_notes(self, transaction: Transaction, snapshot: Snapshot) -> None:
        self._cursor = snapshot.cursor
        for text in snapshot.notes:
            with suppress(TypeError, ValueError):
                job, kind, site, value, at = json.loads(text)
                if job != self._job:
                    at = transaction.from_store(min(at, transaction.now))
                    self.received.append(Note(kind, site, value, at))

    def _write(
        self, transaction: Transaction, seen: Mapping[str, str], notes: Sequence[tuple[Note, float]]
    ) -> frozenset[str]:
        note_rows = {
            f"{self._job} {kind} {site}": Row(
                json.dumps([self._job, kind, site, value, transaction.to_store(at)]), ttl
            )
            for (kind, site, value, at), ttl in notes
        }
        if not (transaction.writes or note_rows):
            return frozenset()
        return frozenset(self._store.write(transaction.writes, seen, note_rows))
