"""Finds the audit logs among files and folders, notes any damage, and sorts their lines by time."""

import gzip
import marshal
import os
import tempfile
import zlib
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from itertools import islice
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import IO

from ...formats.audit import LINE_START, AuditRecord, UnknownVersion, read_record
from ...formats.unpack import is_gzip
from .chart import DAY
from .findings import ReportScope

_CHUNK = 256 * 1024
# The largest robots.txt, with every byte escaped, is shorter.
_MAX_LINE = 32 * 1024 * 1024
# A file without a record in this many lines is something else.
_LINES_TRIED = 1000
_LINES_NAMED = 1000
_NOT_A_LOG = "is not an audit log in UTF-8, plain or gzipped"


class ReportError(Exception):
    """The logs or the options cannot give a report. The message says why."""


@dataclass
class LogDamage:
    """Why a file may have held requests that the report does not show."""

    file: str
    problem: str | None = None
    line_count: int = 0
    # The first of the unreadable lines.
    lines: list[int] = field(default_factory=list)


class LogFiles:
    """Yields the records of the given files and folders, each with its line."""

    def __init__(self, arguments: list[str], scope: ReportScope) -> None:
        self._arguments = arguments
        self._scope = scope
        self.file_count = 0
        self.damage: list[LogDamage] = []
        # Files in a folder that are plainly something else.
        self.skipped: list[str] = []

    def __iter__(self) -> Iterator[tuple[AuditRecord, bytes]]:
        for path, is_named in self._paths().values():
            damage = LogDamage(str(path))
            try:
                yield from self._read(path, damage, is_named)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                damage.problem = f"is a damaged gzip file, read only up to the damage ({error})"
            if damage.problem or damage.line_count:
                self.damage.append(damage)

    def _paths(self) -> dict[str, tuple[Path, bool]]:
        """Return each file once, and whether the user named it."""
        paths = {}
        for path in map(Path, self._arguments):
            if not path.is_dir():
                paths[os.path.realpath(path)] = path, True
                continue
            for each in _files_in(path):
                paths.setdefault(os.path.realpath(each), (each, False))
        return paths

    def _read(
        self, path: Path, damage: LogDamage, is_named: bool
    ) -> Iterator[tuple[AuditRecord, bytes]]:
        first_line, time = b"", -inf
        # The unreadable lines since the last record.
        bad = LogDamage(damage.file)
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if is_gzip(file.peek(2)) else file
            for number, line in enumerate(_lines(stream), 1):
                try:
                    record = read_record(line)
                    if record is None and (line := line.removeprefix(BOM_UTF8)):
                        first_line = first_line or line
                        record, line = _salvage(line, number, bad)
                except UnknownVersion as error:
                    raise ReportError(
                        f"{path}: line {number} has the unknown version {error.args[0]!r}. "
                        "A later release of scrapy-robots-ext may read it."
                    ) from None
                if record:
                    if bad.line_count:
                        self._count_damage(damage, bad, time, record.time)
                    time = record.time
                    yield record, line
                elif time == -inf and bad.line_count >= _LINES_TRIED:
                    break
        if time > -inf:
            self.file_count += 1
            self._count_damage(damage, bad, time, time + DAY)
        elif first_line and is_named:
            raise ReportError(f"{path} {_NOT_A_LOG}")
        elif first_line and _could_be_a_log(path, first_line):
            damage.problem = _NOT_A_LOG
        else:
            self.skipped.append(damage.file)

    def _count_damage(self, damage: LogDamage, bad: LogDamage, before: float, after: float) -> None:
        """Count unreadable lines, unless the records around them lie outside the period."""
        if self._scope.overlaps(min(before, after), max(before, after)):
            damage.line_count += bad.line_count
            damage.lines += bad.lines[: _LINES_NAMED - len(damage.lines)]
        bad.line_count, bad.lines = 0, []


def _salvage(line: bytes, number: int, bad: LogDamage) -> tuple[AuditRecord | None, bytes]:
    """After a short write, another job's whole record may follow half of one."""
    if record := read_record(line):
        return record, line
    bad.line_count += 1
    if len(bad.lines) < _LINES_NAMED:
        bad.lines.append(number)
    line = line[max(0, line.rfind(LINE_START)) :]
    return read_record(line), line


def _could_be_a_log(path: Path, first_line: bytes) -> bool:
    """Only text of another kind is passed over: an archive or a damaged file may be one."""
    if path.name.startswith("."):
        return False
    text = first_line[:1000].decode(errors="replace")
    is_text = "\0" not in text and "\ufffd" not in text[:-1]
    return not is_text or ".jsonl" in path.suffixes or LINE_START.startswith(first_line[:5])


def _files_in(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, and a folder that cannot be listed is an error."""
    if (real := folder.resolve()) in parents:
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from _files_in(path, (*parents, real))
        elif path.is_file() or not path.exists():
            yield path


def _lines(stream: BufferedIOBase) -> Iterator[bytes]:
    """Yield stripped lines. One that is too long for a record is cut, and so unreadable."""
    rest = bytearray()
    while chunk := stream.read1(_CHUNK):
        first, *others = chunk.split(b"\n")
        if len(rest) < _MAX_LINE:
            rest += first
        if others:
            yield bytes(rest.strip())
            rest = bytearray(others.pop())
            yield from map(bytes.strip, others)
    yield bytes(rest.strip())


TimedLine = tuple[float, bytes]
# The first time in a sorted block of lines, its offset in the file and its size.
_Block = tuple[float, int, int]

_BATCH = 50_000
_BLOCK = 250
_time, _line = itemgetter(0), itemgetter(1)


class TimeOrder:
    """Sorts any number of lines by time in bounded memory, through a temporary file.

    Merging the logs as they stand would not do: jobs share files, people join and copy them, and
    thousands cannot be open at once.
    """

    def __init__(self, lines: Iterable[TimedLine]) -> None:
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

    def _spill(self, batch: list[TimedLine]) -> int:
        batch.sort(key=_time)
        for at in range(0, len(batch), _BLOCK):
            times, lines = zip(*batch[at : at + _BLOCK], strict=True)
            data = zlib.compress(marshal.dumps((times, b"\n".join(lines))), 1)
            self._blocks.append((batch[at][0], self._file.tell(), len(data)))
            self._file.write(data)
        return len(batch)

    def _merge(self) -> Iterator[list[TimedLine]]:
        """Hold only the blocks that overlap: all before the next block's first time is final."""
        held: list[TimedLine] = []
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
