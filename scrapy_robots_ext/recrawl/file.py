"""The SQLite file of a history. Its tables are a stored format."""

import sqlite3
from pathlib import Path

from ..policy.config import SettingError
from ..sqlite import open_database
from .records import recheck_for_open_day

_APPLICATION_ID = int.from_bytes(b"RbHi")
_VERSION = 2
# Another run may be saving millions of pages.
_BUSY_TIMEOUT = 600.0
_RETRY_FOR = 5.0

_SITEMAPS = "CREATE TABLE sitemaps (id INTEGER PRIMARY KEY, url)"
_INDEXES = (
    "CREATE INDEX bodies ON pages (body) WHERE body IS NOT NULL",
    "CREATE INDEX without_date ON pages (spider) WHERE lastmod IS NULL AND handled_at IS NOT NULL",
)
_CREATE = (
    # A scope is one spider's view of one site's sitemaps.
    "CREATE TABLE scopes (id INTEGER PRIMARY KEY, spider, name, UNIQUE (spider, name))",
    _SITEMAPS,
    # `sitemap` is 0 for a news story, and NULL from version 1. `checked_at` is when the site was
    # last asked whether a page that has left the sitemaps is gone.
    """CREATE TABLE listings (scope, url, sitemap, checked_at, PRIMARY KEY (scope, url))
       WITHOUT ROWID""",
    # See `PageRecord`. `linked_at` is when a page last made the request, and `seeded_lastmod` is
    # the date under which it was last seeded.
    """CREATE TABLE pages (spider, url, signature, is_seed, link_json, linked_at, handled_at,
       lastmod, etag, modified, links, is_pinned, parsed_at, final_url, body, old_body, recheck_at,
       rechecked_for, seeded_lastmod, PRIMARY KEY (spider, url, signature)) WITHOUT ROWID""",
    # `links` is a JSON list of [URL, request as JSON].
    "CREATE TABLE link_sets (id PRIMARY KEY, links)",
    *_INDEXES,
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_NEW_COLUMNS = "parsed_at final_url body old_body recheck_at rechecked_for seeded_lastmod"
_UPGRADE_FROM_1 = (
    _SITEMAPS,
    "ALTER TABLE listings ADD COLUMN sitemap",
    "ALTER TABLE listings ADD COLUMN checked_at",
    "ALTER TABLE visits RENAME TO pages",
    "ALTER TABLE pages RENAME COLUMN way TO signature",
    "ALTER TABLE pages RENAME COLUMN recipe TO link_json",
    *(f"ALTER TABLE pages ADD COLUMN {name}" for name in _NEW_COLUMNS.split()),
    "UPDATE pages SET parsed_at = handled_at, recheck_at = open_day(lastmod, handled_at)",
    *_INDEXES,
)
# A worker that followed a link to a page did not know its date. The worker that seeded it did.
_WITHOUT_DATE = "pages INDEXED BY without_date WHERE lastmod IS NULL AND handled_at IS NOT NULL"
_FILL_IN_DATES = f"""
UPDATE pages SET lastmod = coalesce(seeded_lastmod, ''),
  recheck_at = coalesce(open_day(seeded_lastmod, handled_at), recheck_at)
WHERE (spider, url, signature) IN (SELECT spider, url, signature FROM {_WITHOUT_DATE})
"""


def open_history(path: Path) -> sqlite3.Connection:
    """Open, create or upgrade it. A file that is anything else is refused, and left as it is."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open_database(path, _prepare, busy_timeout=_BUSY_TIMEOUT, retry_for=_RETRY_FOR)
    except (OSError, sqlite3.Error, ValueError) as error:
        raise SettingError(f"sitemap_history {path} cannot be used: {error}") from None


def _prepare(db: sqlite3.Connection) -> None:
    db.create_function("open_day", 2, recheck_for_open_day)
    if _missing_steps(db):
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Another run may have been quicker.
            for statement in _missing_steps(db):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {_VERSION}")
    db.execute("PRAGMA journal_mode = WAL")
    if db.execute(f"SELECT 1 FROM {_WITHOUT_DATE} LIMIT 1").fetchall():
        db.execute(_FILL_IN_DATES)


def _missing_steps(db: sqlite3.Connection) -> tuple[str, ...]:
    marks = """SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_master)
        FROM pragma_application_id, pragma_user_version"""
    [(application, version, has_tables)] = db.execute(marks)
    if not (application or has_tables):
        return _CREATE
    if application != _APPLICATION_ID:
        raise ValueError("it is some other SQLite file, not a history")
    if version not in (1, _VERSION):
        raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
    return _UPGRADE_FROM_1 if version == 1 else ()
