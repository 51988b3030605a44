"""Stores: rows that jobs change atomically, on a clock that they share."""

import re

from .base import Row, Store, StoreError
from .memory import MemoryStore

__all__ = ["MEMORY", "SCHEMES", "Row", "Store", "StoreError", "open_store", "show_address"]

MEMORY = "memory://"
_SQLITE = "sqlite://"
SCHEMES = (MEMORY, f"{_SQLITE}/", "redis://", "rediss://", "unix://")


def open_store(address: str) -> Store:
    # Imported late: every `scrapy` command loads this package, and few need a database.
    if address.startswith(MEMORY):
        return MemoryStore()
    if address.startswith(_SQLITE):
        from .sqlite import SqliteStore

        # Three slashes or four, the path is absolute: jobs must agree on it from any folder.
        return SqliteStore(re.sub(r"^/+(?=/|[A-Za-z]:|~)", "", address.removeprefix(_SQLITE)))
    try:
        from .redis import RedisStore
    except ImportError as error:
        raise StoreError("Redis needs the extra: pip install 'scrapy-robots-ext[redis]'") from error
    return RedisStore(address)


def show_address(address: str) -> str:
    """Return the address without its password, however badly that is escaped."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        scheme, rest = "", address
    return scheme + separator + rest.partition("password=")[0].rpartition("@")[2].partition("?")[0]
