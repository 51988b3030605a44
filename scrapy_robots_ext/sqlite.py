"""Opens an SQLite file that several processes use at once, as a store or a history."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path


def open_database(
    path: Path,
    prepare: Callable[[sqlite3.Connection], None],
    *,
    busy_timeout: float,
    retry_for: float,
) -> sqlite3.Connection:
    """Connect in autocommit mode, for use on any one thread at a time, and call `prepare`.

    SQLite waits `busy_timeout` for most locks, but not for the one that turns on the write-ahead
    log. And until other processes let go of a deleted file, what is left of its log causes I/O
    errors. Both pass, so opening is tried again for `retry_for` seconds.
    """
    deadline = time.monotonic() + retry_for
    while True:
        db = sqlite3.connect(
            path, timeout=busy_timeout, isolation_level=None, check_same_thread=False
        )
        try:
            prepare(db)
            return db
        except Exception as error:
            db.close()
            may_pass = error_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR)
            if not may_pass or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def error_code(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
