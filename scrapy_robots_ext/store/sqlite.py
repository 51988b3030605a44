"""A store for the jobs of one machine, in one SQLite file.

Rows go in and out as one JSON text. A statement for each row would have to win Python's lock
back from the busy event loop each time, which takes milliseconds.
"""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from pathlib import Path

from ..sqlite import error_code, open_database
from .backends import SCHEMA_VERSION, Row, Snapshot, StoreError, check_version

_BUSY_TIMEOUT = 2.0
_YEAR = 365 * 86400.0
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS robots (key TEXT PRIMARY KEY, expires REAL, value TEXT)",
    "CREATE TABLE IF NOT EXISTS notes"
    " (number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, expires REAL, value TEXT)",
    # Always written, so that a read-only file fails here rather than in mid-crawl.
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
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
    """`is_cache` is for the default store: its folder is made, and a damaged file replaced."""

    def __init__(self, path: Path, *, is_cache: bool = False) -> None:
        self._file = _StoreFile(path, is_cache=is_cache)
        self._swept_at = -inf

    def read(self, keys: Collection[str], cursor: int) -> Snapshot:
        with self._file.connection() as db:
            now = self._file.now()
            arguments = {"keys": json.dumps(list(keys)), "now": now, "cursor": cursor}
            values, notes = json.loads(db.execute(_READ, arguments).fetchone()[0])
            notes.sort()
            last = notes[-1][0] if notes else cursor
            # Taken afterwards, so that no time in the rows lies ahead of it.
            return Snapshot(values, self._file.now(), [value for _, value in notes], last)

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        with self._file.connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            now = self._file.now()
            arguments = {"keys": json.dumps(list(rows)), "now": now}
            values = json.loads(db.execute(_VALUES, arguments).fetchone()[0])
            conflicts = {key for key in rows if values.get(key) != seen.get(key)}
            unchanged = {key: row for key, row in rows.items() if key not in conflicts}
            for table, written in (("robots", unchanged), ("notes", notes)):
                if written:
                    db.execute(_WRITE.format(table), {"rows": json.dumps(written), "now": now})
            self._sweep(db, now)
        return conflicts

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


class _StoreLocked(StoreError):
    """Another process has held the file for too long."""


class _StoreDamaged(StoreError):
    """The file is corrupt, or no database."""


class _StoreFile:
    """Keeps a connection to whichever file is at the path now, and gives its jobs one clock."""

    def __init__(self, path: Path, *, is_cache: bool) -> None:
        self._parts = [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._is_cache = is_cache
        self._db: sqlite3.Connection | None = None
        self._inodes: list[int | None] = []
        self._boot, self._steady_time = _steady_clock()
        self._offset = 0.0
        # Raised by the first use, so that the job treats it like any failure in mid-crawl.
        self._early_error: StoreError | None = None
        try:
            with self.connection():
                pass
        except (_StoreLocked, _StoreDamaged) as error:
            if isinstance(error, _StoreDamaged) and not is_cache:
                raise
            self._early_error = error

    def now(self) -> float:
        return self._steady_time() + self._offset

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        error, self._early_error = self._early_error, None
        if error:
            raise error
        try:
            # SQLite would go on using a deleted file, which no other job can see.
            if self._db is None or self._inodes != self._find_inodes():
                self.close()
                self._db = self._connect()
            yield self._db
        except (OSError, sqlite3.Error) as failure:
            raise self._failed(failure) from failure

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _find_inodes(self) -> list[int | None]:
        return [_inode(part) for part in self._parts]

    def _failed(self, error: Exception) -> StoreError:
        if error_code(error) == sqlite3.SQLITE_BUSY:
            return _StoreLocked(str(error))
        self.close()
        is_garbled = str(error).startswith(("Could not decode", "malformed"))
        if not (is_garbled or error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)):
            return StoreError(str(error))
        if not self._is_cache:
            return _StoreDamaged(str(error))
        try:
            # Unless another job has replaced it already.
            if self._inodes[0] == _inode(self._parts[0]):
                for part in reversed(self._parts):
                    part.unlink(missing_ok=True)
        except OSError as failure:
            return StoreError(f"{error}, and {failure}")
        return _StoreDamaged(f"{error}; {self._parts[0]} is started anew")

    def _connect(self) -> sqlite3.Connection:
        if self._is_cache:
            self._parts[0].parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = open_database(
            self._parts[0], self._prepare, busy_timeout=_BUSY_TIMEOUT, retry_for=_BUSY_TIMEOUT
        )
        # The write-ahead log's files may be new.
        self._inodes[1:] = self._find_inodes()[1:]
        return db

    def _prepare(self, db: sqlite3.Connection) -> None:
        self._inodes = self._find_inodes()
        check_version(db.execute("PRAGMA user_version").fetchone()[0] or SCHEMA_VERSION)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        # The first job after a boot ties the steady clock to the wall clock, for all.
        key, wall = f"clock {self._boot}", time.time()
        clock = key, wall + _YEAR, repr(wall - self._steady_time() if self._boot else 0.0)
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT OR IGNORE INTO robots VALUES (?, ?, ?)", clock)
        except sqlite3.Error as error:
            # A locked file can still be read, pauses included, if it was prepared before.
            if error_code(error) != sqlite3.SQLITE_BUSY or not self._read_offset(db, key):
                raise
        self._read_offset(db, key)

    def _read_offset(self, db: sqlite3.Connection, key: str) -> bool:
        query = "SELECT CAST(value AS REAL) FROM robots WHERE key = ?"
        with suppress(sqlite3.OperationalError):
            if row := db.execute(query, (key,)).fetchone():
                self._offset = row[0]
                return True
        return False


def _steady_clock() -> tuple[str, Callable[[], float]]:
    """Return a name for this boot and a clock that nobody can set, or else the wall clock."""
    if sys.platform == "linux":
        with suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return boot, partial(time.clock_gettime, time.CLOCK_BOOTTIME)
    return "", time.time


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
