"""Queues in a temporary file, so that what waits in them takes no memory."""

import pickle
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

# Taking anything from a row unpacks all of it.
_ITEMS_IN_A_ROW = 100
_MAX_BUFFERED = 500
_SCHEMA = """
PRAGMA journal_mode = MEMORY;
CREATE TABLE queues (name TEXT, rank INTEGER, taken INTEGER, items BLOB);
CREATE INDEX in_order ON queues (name, rank);
CREATE TABLE bodies (body BLOB);
"""


class Spool:
    """Named queues of picklable items, and numbered response bodies.

    SQLite makes the file once its cache is full, and the system deletes it however we end.
    Use a queue either with `push` and `pop`, or with `append` and `drain`.
    """

    def __init__(self) -> None:
        self._buffers: defaultdict[str, list[Any]] = defaultdict(list)
        self._appended = 0

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect("", isolation_level=None)
        db.executescript(_SCHEMA)
        return db

    def push(self, name: str, items: Sequence[Any], rank: int = 0) -> None:
        """Add all the items or none, behind those of the same rank and any lower."""
        rows = [
            (name, rank, zlib.compress(pickle.dumps(items[start : start + _ITEMS_IN_A_ROW]), 1))
            for start in range(0, len(items), _ITEMS_IN_A_ROW)
        ]
        with self._db:
            self._db.execute("BEGIN")
            self._db.executemany("INSERT INTO queues VALUES (?, ?, 0, ?)", rows)

    def pop(self, name: str, most: int = _ITEMS_IN_A_ROW) -> list[Any]:
        """Take some of the first items. It gives none only when the queue is empty."""
        first = "SELECT rowid, taken, items FROM queues WHERE name = ? ORDER BY rank, rowid LIMIT 1"
        if (row := self._db.execute(first, (name,)).fetchone()) is None:
            return []
        number, taken, packed = row
        items: list[Any] = pickle.loads(zlib.decompress(packed))
        if taken + most < len(items):
            self._db.execute("UPDATE queues SET taken = ? WHERE rowid = ?", (taken + most, number))
        else:
            self._db.execute("DELETE FROM queues WHERE rowid = ?", (number,))
        return items[taken : taken + most]

    def clear(self, name: str) -> None:
        self._db.execute("DELETE FROM queues WHERE name = ?", (name,))

    def append(self, name: str, item: Any) -> None:
        """Add one item. Items are written in batches, and stay in memory while the disk is full."""
        self._buffers[name].append(item)
        self._appended += 1
        if self._appended % _MAX_BUFFERED == 0:
            with suppress(sqlite3.OperationalError):
                for each in list(self._buffers):
                    self.push(each, self._buffers[each])
                    del self._buffers[each]

    def drain(self, name: str) -> Iterator[list[Any]]:
        """Take all that was appended, in order and in batches."""
        buffered = self._buffers.pop(name, None)
        while items := self.pop(name):
            yield items
        if buffered:
            yield buffered

    def put_body(self, body: bytes) -> int:
        return self._db.execute("INSERT INTO bodies VALUES (?)", (body,)).lastrowid or 0

    def body(self, number: int) -> bytes:
        row = self._db.execute("SELECT body FROM bodies WHERE rowid = ?", (number,)).fetchone()
        return bytes(row[0])

    def drop_body(self, number: int) -> None:
        self._db.execute("DELETE FROM bodies WHERE rowid = ?", (number,))

    def close(self) -> None:
        self._db.close()
