"""Stores: rows that jobs change atomically, on a clock that they share."""

import os
import re
from pathlib import Path

from .base import Reading, Row, Store, StoreError
from .memory import MemoryStore

__all__ = [
    "MEMORY",
    "SCHEMES",
    "Reading",
    "Row",
    "Store",
    "StoreError",
    "open_sqlite",
    "open_store",
    "show_address",
]

MEMORY = "memory://"
_SQLITE = "sqlite://"
SCHEMES = (MEMORY, f"{_SQLITE}/", "redis://", "rediss://", "unix://")


def open_store(address: str) -> Store:
    if address.startswith(MEMORY):
        return MemoryStore()
    if address.startswith(_SQLITE):
        # Three slashes or four, the path is absolute: jobs must agree on it from any folder.
        path = re.sub(r"^/+(?=/|[A-Za-z]:|~)", "", address.removeprefix(_SQLITE))
        return open_sqlite(Path(os.path.expanduser(path)))
    try:
        from .redis import RedisStore
    except ImportError as error:
        raise StoreError("Redis needs the extra: pip install 'scrapy-robots-ext[redis]'") from error
    return RedisStore.from_url(address)


def open_sqlite(path: Path, *, is_cache: bool = False) -> Store:
    # Imported late: every `scrapy` command loads this package, and few need a database.
    from .sqlite import SqliteStore
    from .sqlite_file import SqliteFile

    return SqliteStore(SqliteFile(path, is_cache=is_cache))


def show_address(address: str) -> str:
    """Return the address without its password, however badly that is escaped."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        scheme, rest = "", address
    return scheme + separator + rest.partition("password=")[0].rpartition("@")[2].partition("?")[0]
