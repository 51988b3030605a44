"""Sorts any number of lines by time in bounded memory, through a temporary file.

Merging the logs as they stand would not do: jobs share files, people join and copy them, and
thousands cannot be open at once.
"""

import marshal
import tempfile
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import IO

Placed = tuple[float, bytes]
# The first time in a sorted block of lines, its offset in the file and its size.
_Block = tuple[float, int, int]

_BATCH = 50_000
_BLOCK = 250
_time, _line = itemgetter(0), itemgetter(1)


class TimeOrder:
    def __init__(self, lines: Iterable[Placed]) -> None:
        """Take in all of the lines."""
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._blocks: list[_Block] = []
        lines = iter(lines)
        try:
            while self._spill(list(islice(lines, _BATCH))):
                pass
        except BaseException:
            self._file.close()
            raise
        self._blocks.sort()

    def __iter__(self) -> Iterator[list[bytes]]:
        """Yield each line once, so that a log beside its own copy does not count twice."""
        with self._file:
            for batch in self._merge():
                lines = list(dict.fromkeys(map(_line, batch)))
                for at in range(0, len(lines), _BLOCK):
                    yield lines[at : at + _BLOCK]

    def _spill(self, batch: list[Placed]) -> int:
        batch.sort(key=_time)
        for at in range(0, len(batch), _BLOCK):
            times, lines = zip(*batch[at : at + _BLOCK], strict=True)
            data = zlib.compress(marshal.dumps((times, b"\n".join(lines))), 1)
            self._blocks.append((batch[at][0], self._file.tell(), len(data)))
            self._file.write(data)
        return len(batch)

    def _merge(self) -> Iterator[list[Placed]]:
        """Hold only the blocks that overlap: all before the next block's first time is final."""
        held: list[Placed] = []
        sorted_count = 0
        for first, offset, size in self._blocks:
            # Sorting only when the lines have doubled keeps the work linear.
            if len(held) > 2 * sorted_count:
                held.sort(key=_time)
                final = bisect_left(held, first, key=_time)
                yield held[:final]
                del held[:final]
                sorted_count = len(held)
            self._file.seek(offset)
            times, lines = marshal.loads(zlib.decompress(self._file.read(size)))
            held += zip(times, lines.split(b"\n"), strict=True)
        yield sorted(held, key=_time)
