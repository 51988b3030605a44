"""The interface that every store has. Each call is one round trip, however many rows it names."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

SCHEMA_VERSION = 1


class StoreError(Exception):
    """The store cannot be opened or reached. The message holds no password."""


class Row(NamedTuple):
    value: str
    # Seconds until it expires.
    life: float


class Reading(NamedTuple):
    """What a store held at one moment."""

    # Absent rows are left out.
    values: dict[str, str]
    # On the store's clock, which all jobs share.
    now: float
    # The notes after the cursor, oldest first, and the cursor to go on from.
    notes: list[str]
    cursor: int


class Store(Protocol):
    """Rows are read by key. Notes are read by all jobs, in the order in which they were written."""

    def read(self, keys: Collection[str], cursor: int) -> Reading: ...

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        """Write, in one step, the notes and each row that is still as it was `seen`.

        Return the keys of the other rows. A note replaces the one of the same name.
        """

    def keys(self, prefix: str) -> list[str]: ...

    def close(self) -> None: ...


def check_version(found: object) -> None:
    if str(found) != str(SCHEMA_VERSION):
        raise StoreError(f"its schema version is {found}, and this release reads {SCHEMA_VERSION}")
