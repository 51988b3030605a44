"""Finds the audit logs among files and folders, reads their records, and notes any damage."""

import gzip
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from math import inf
from pathlib import Path

from ...commands.output import CommandError
from ...formats.audit import LINE_START, Record, UnknownVersion, read_record
from ...formats.unpack import is_gzip
from ..review.scope import DAY, Scope

_CHUNK = 256 * 1024
# The largest robots.txt, with every byte escaped, is shorter.
_MAX_LINE = 32 * 1024 * 1024
# A file without a record in this many lines is something else.
_LINES_TRIED = 1000
_LINES_NAMED = 1000
_NOT_A_LOG = "is not an audit log in UTF-8, plain or gzipped"


@dataclass
class Damage:
    """Why a file may have held requests that the report does not show."""

    file: str
    problem: str | None = None
    line_count: int = 0
    # The first of the unreadable lines.
    lines: list[int] = field(default_factory=list)


class Logs:
    def __init__(self, arguments: list[str], scope: Scope) -> None:
        self._arguments = arguments
        self._scope = scope
        self.file_count = 0
        self.damage: list[Damage] = []
        # Files in a folder that are plainly something else.
        self.skipped: list[str] = []

    def __iter__(self) -> Iterator[tuple[Record, bytes]]:
        for path, is_named in self._paths().values():
            damage = Damage(str(path))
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

    def _read(self, path: Path, damage: Damage, is_named: bool) -> Iterator[tuple[Record, bytes]]:
        first_line, time = b"", -inf
        # The unreadable lines since the last record.
        bad = Damage(damage.file)
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if is_gzip(file.peek(2)) else file
            for number, line in enumerate(_lines(stream), 1):
                try:
                    record = read_record(line)
                    if record is None and (line := line.removeprefix(BOM_UTF8)):
                        first_line = first_line or line
                        record, line = _salvage(line, number, bad)
                except UnknownVersion as error:
                    raise CommandError(
                        f"{path}: line {number} has the unknown version {error.args[0]!r}. "
                        "A later release of scrapy-robots-ext may read it."
                    ) from None
                if record:
                    if bad.line_count:
                        self._charge(damage, bad, time, record.time)
                    time = record.time
                    yield record, line
                elif time == -inf and bad.line_count >= _LINES_TRIED:
                    break
        if time > -inf:
            self.file_count += 1
            self._charge(damage, bad, time, time + DAY)
        elif first_line and is_named:
            raise CommandError(f"{path} {_NOT_A_LOG}")
        elif first_line and _could_be_a_log(path, first_line):
            damage.problem = _NOT_A_LOG
        else:
            self.skipped.append(damage.file)

    def _charge(self, damage: Damage, bad: Damage, before: float, after: float) -> None:
        """Count unreadable lines, unless the records around them lie outside the period."""
        if self._scope.overlaps(min(before, after), max(before, after)):
            damage.line_count += bad.line_count
            damage.lines += bad.lines[: _LINES_NAMED - len(damage.lines)]
        bad.line_count, bad.lines = 0, []


def _salvage(line: bytes, number: int, bad: Damage) -> tuple[Record | None, bytes]:
    """After a short write, another job's whole record may follow half of one."""
    if record := read_record(line):
        return record, line
    bad.line_count += 1
    if len(bad.lines) < _LINES_NAMED:
        bad.lines.append(number)
    line = line[max(0, line.rfind(LINE_START)) :]
    return read_record(line), line


def _could_be_a_log(path: Path, first_line: bytes) -> bool:
    """Only text of another kind is passed over, as an archive or a wreck may hide requests."""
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
