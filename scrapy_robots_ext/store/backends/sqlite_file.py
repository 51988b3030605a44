"""Keeps a connection to the SQLite file that is at a path now, and tells its jobs one time."""

import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from .base import SCHEMA_VERSION, StoreError, check_version

_BUSY_TIMEOUT = 2.0
_YEAR = 365 * 86400.0
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS robots (key TEXT PRIMARY KEY, expires REAL, value TEXT)",
    "CREATE TABLE IF NOT EXISTS notes"
    " (number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, expires REAL, value TEXT)",
    # Always written, so that a read-only file fails here rather than in mid-crawl.
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


class _Locked(StoreError):
    pass


class _Damaged(StoreError):
    pass


class SqliteFile:
    """`is_cache` is for the default store: its folder is made, and a damaged file replaced."""

    def __init__(self, path: Path, *, is_cache: bool = False) -> None:
        self._parts = [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._is_cache = is_cache
        self._db: sqlite3.Connection | None = None
        self._inodes: list[int | None] = []
        self._boot, self._steady_time = _steady_clock()
        self._offset = 0.0
        # Raised by the first use, so that the job hears of it as of any failure in mid-crawl.
        self._early_error: StoreError | None = None
        try:
            with self.connection():
                pass
        except (_Locked, _Damaged) as error:
            if isinstance(error, _Damaged) and not is_cache:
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
        if _code(error) == sqlite3.SQLITE_BUSY:
            return _Locked(str(error))
        self.close()
        is_garbled = str(error).startswith(("Could not decode", "malformed"))
        if not (is_garbled or _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)):
            return StoreError(str(error))
        if not self._is_cache:
            return _Damaged(str(error))
        try:
            # Unless another job has replaced it already.
            if self._inodes[0] == _inode(self._parts[0]):
                for part in reversed(self._parts):
                    part.unlink(missing_ok=True)
        except OSError as failure:
            return StoreError(f"{error}, and {failure}")
        return _Damaged(f"{error}; {self._parts[0]} is started anew")

    def _connect(self) -> sqlite3.Connection:
        if self._is_cache:
            self._parts[0].parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + _BUSY_TIMEOUT
        while True:
            db = sqlite3.connect(
                self._parts[0], timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            self._inodes = self._find_inodes()
            try:
                self._prepare(db)
            except (sqlite3.Error, StoreError) as error:
                db.close()
                # SQLite does not wait for the lock that turns on WAL. And until other jobs let
                # go of a deleted file, what is left of its WAL is in the way.
                may_pass = _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR)
                if not may_pass or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
            else:
                self._inodes[1:] = self._find_inodes()[1:]
                return db

    def _prepare(self, db: sqlite3.Connection) -> None:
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
            if _code(error) != sqlite3.SQLITE_BUSY or not self._read_offset(db, key):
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


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
