"""A store for the jobs of one machine, in one SQLite file.

Rows go in and out as one JSON text. A statement for each row would have to win Python's lock
back from the busy event loop each time, which takes milliseconds.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping
from math import inf

from .base import Reading, Row
from .sqlite_file import SqliteFile

_SWEEP_EVERY = 3600.0
_VALUES = """
SELECT json_group_object(robots.key, robots.value)
FROM json_each(:keys) AS wanted CROSS JOIN robots ON robots.key = wanted.value WHERE expires > :now
"""
_READ = f"""
SELECT json_array(json(({_VALUES})), json((
  SELECT json_group_array(json_array(number, value)) FROM notes
  WHERE number > :cursor AND expires > :now
)))
"""
_UNPACK = "SELECT key, :now + json_extract(value, '$[1]'), json_extract(value, '$[0]')"
_WRITE = f"REPLACE INTO {{}} (key, expires, value) {_UNPACK} FROM json_each(:rows)"
_KEYS = "SELECT json_group_array(key) FROM robots WHERE key GLOB ? AND expires > ?"


class SqliteStore:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._swept_at = -inf

    def read(self, keys: Collection[str], cursor: int) -> Reading:
        with self._file.connection() as db:
            now = self._file.now()
            arguments = {"keys": json.dumps(list(keys)), "now": now, "cursor": cursor}
            values, notes = json.loads(db.execute(_READ, arguments).fetchone()[0])
            notes.sort()
            last = notes[-1][0] if notes else cursor
            # Taken afterwards, so that no time in the rows lies ahead of it.
            return Reading(values, self._file.now(), [value for _, value in notes], last)

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        with self._file.connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            now = self._file.now()
            arguments = {"keys": json.dumps(list(rows)), "now": now}
            values = json.loads(db.execute(_VALUES, arguments).fetchone()[0])
            changed = {key for key in rows if values.get(key) != seen.get(key)}
            unchanged = {key: row for key, row in rows.items() if key not in changed}
            for table, written in (("robots", unchanged), ("notes", notes)):
                if written:
                    db.execute(_WRITE.format(table), {"rows": json.dumps(written), "now": now})
            self._sweep(db, now)
        return changed

    def keys(self, prefix: str) -> list[str]:
        with self._file.connection() as db:
            found = db.execute(_KEYS, (f"{prefix}*", self._file.now())).fetchone()[0]
            return list(json.loads(found))

    def close(self) -> None:
        self._file.close()

    def _sweep(self, db: sqlite3.Connection, now: float) -> None:
        if now > self._swept_at + _SWEEP_EVERY:
            self._swept_at = now
            db.execute("DELETE FROM robots WHERE expires <= ?", (now,))
            db.execute("DELETE FROM notes WHERE expires <= ?", (now,))
