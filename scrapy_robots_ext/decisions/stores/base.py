"""The interface that every store has."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")

SCHEMA_VERSION = 1


class StoreError(Exception):
    """The store cannot be opened or reached. The message holds no password."""


class Row(NamedTuple):
    value: str
    # Seconds until it expires.
    life: float


# From a row's value (None when absent) and the time, to the new row and a result.
Change = Callable[[str | None, float], tuple[Row, T]]


class Store(Protocol):
    def read(self, key: str) -> tuple[str | None, float]:
        """Return the key's value, and the time on the store's clock."""

    def update(self, key: str, change: Change[T]) -> T:
        """Apply the change atomically. It may be called again when another job got in first."""

    def close(self) -> None: ...


def check_version(found: object) -> None:
    if str(found) != str(SCHEMA_VERSION):
        raise StoreError(f"its schema version is {found}, and this release reads {SCHEMA_VERSION}")
