"""A store for the jobs of one machine, in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .base import SCHEMA_VERSION, Change, StoreError, T, check_version

_BUSY_TIMEOUT = 5.0
_SWEEP_EVERY = 3600.0


class SqliteStore:
    def __init__(self, path: str) -> None:
        self._swept_at = 0.0
        with _as_store_error():
            self._db = sqlite3.connect(
                os.path.expanduser(path),
                timeout=_BUSY_TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._prepare()
        except StoreError:
            self._db.close()
            raise

    def read(self, key: str) -> tuple[str | None, float]:
        now = time.time()
        with _as_store_error():
            query = "SELECT value FROM robots WHERE key = ? AND expires > ?"
            row = self._db.execute(query, (key, now)).fetchone()
        return (row[0] if row else None), now

    def update(self, key: str, change: Change[T]) -> T:
        with self._transaction():
            value, now = self.read(key)
            row, result = change(value, now)
            self._db.execute(
                "REPLACE INTO robots VALUES (?, ?, ?)", (key, now + row.life, row.value)
            )
            if now > self._swept_at + _SWEEP_EVERY:
                self._db.execute("DELETE FROM robots WHERE expires <= ?", (now,))
                self._swept_at = now
        return result

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        with _as_store_error():
            self._use_write_ahead_log()
            self._db.execute("PRAGMA synchronous = NORMAL")
        with self._transaction():
            check_version(self._db.execute("PRAGMA user_version").fetchone()[0] or SCHEMA_VERSION)
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS robots (key TEXT PRIMARY KEY, expires REAL, value TEXT)"
            )
            # Always written, so that a read-only file fails here rather than mid-crawl.
            self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for this lock, which jobs that start together contend for.
        deadline = time.monotonic() + _BUSY_TIMEOUT
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if (
                    error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(0.01)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with _as_store_error(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(str(error)) from error
