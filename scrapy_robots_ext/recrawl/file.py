"""The SQLite file of a history. Its tables are a stored format."""

import sqlite3
from pathlib import Path

from ..policy.config import SettingError
from ..sqlite import open_database

_APPLICATION_ID = int.from_bytes(b"RbHi")
_VERSION = 1
# Another run may be saving millions of pages.
_BUSY_TIMEOUT = 600.0
_RETRY_FOR = 5.0

_TABLES = (
    # A scope is one spider's view of one site's sitemaps.
    "scopes (id INTEGER PRIMARY KEY, spider, name, UNIQUE (spider, name))",
    "listings (scope, url, PRIMARY KEY (scope, url)) WITHOUT ROWID",
    """visits (spider, url, way, is_seed, recipe, linked_at, handled_at, lastmod, etag, modified,
       links, is_pinned, PRIMARY KEY (spider, url, way)) WITHOUT ROWID""",
    "link_sets (id PRIMARY KEY, links)",
)


def open_history(path: Path) -> sqlite3.Connection:
    """Open or create it. A file that is anything else is refused, and left as it is."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open_database(path, _prepare, busy_timeout=_BUSY_TIMEOUT, retry_for=_RETRY_FOR)
    except (OSError, sqlite3.Error, ValueError) as error:
        raise SettingError(f"sitemap_history {path} cannot be used: {error}") from None


def _prepare(db: sqlite3.Connection) -> None:
    if _is_blank(db):
        _create(db)
    _check(db)
    db.execute("PRAGMA journal_mode = WAL")


def _is_blank(db: sqlite3.Connection) -> bool:
    is_claimed = db.execute("PRAGMA application_id").fetchone()[0]
    return not (is_claimed or db.execute("SELECT 1 FROM sqlite_master").fetchone())


def _create(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Another run may have been quicker.
        if _is_blank(db):
            for table in _TABLES:
                db.execute(f"CREATE TABLE {table}")
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {_VERSION}")


def _check(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ValueError("it is some other SQLite file, not a history")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) != _VERSION:
        raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
