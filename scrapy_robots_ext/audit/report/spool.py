"""Keeps a list of any length on disk until it is printed."""

import marshal
import tempfile
from collections.abc import Iterator
from typing import Any

_BATCH = 1000


class Spool:
    """Holds plain values: strings, numbers, None, and tuples of them."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        self._batch: list[Any] = []

    def add(self, value: Any) -> None:
        self._batch.append(value)
        if len(self._batch) == _BATCH:
            self._sizes.append(self._file.write(marshal.dumps(self._batch)))
            self._batch = []

    def batches(self) -> Iterator[list[Any]]:
        self._file.seek(0)
        for size in self._sizes:
            yield marshal.loads(self._file.read(size))
        if self._batch:
            yield self._batch

    def close(self) -> None:
        self._file.close()
