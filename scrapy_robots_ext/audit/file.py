"""The audit log's file, and what happens while it cannot be written, as on a full disk."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..formats.text import count, printable
from ..logs import logger
from ..policy.decisions import Cause, Wait, until_repaired

_RETRY_EVERY = 0.5
_HELD_BYTES = 32 * 1024 * 1024


class LineFile:
    """Each append is one whole line, so neither a kill nor another job can split one."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path.absolute()
        self._file = path.open("a+b", buffering=0)
        self._is_torn = False
        if path.stat().st_size:
            self._file.seek(-1, os.SEEK_END)
            # A power cut may have left half a line.
            self._is_torn = self._file.read(1) != b"\n"

    def append(self, line: bytes) -> None:
        """Write all of the line or, with an OSError, none of it."""
        data = b"\n" + line if self._is_torn else line
        written = self._file.write(data)
        if written == len(data):
            self._is_torn = False
            return
        was_torn, self._is_torn = self._is_torn, True
        with suppress(OSError):
            self._blank(written)
            self._is_torn = was_torn
        raise OSError(f"only {written} of {len(data)} bytes were written, as on a full disk")

    def close(self) -> None:
        self._file.close()

    def _blank(self, size: int) -> None:
        """Turn half a line into spaces, which JSON ignores before the next line of any job.

        That needs no new room, and cutting the file short could cut off another job's line.
        """
        with self.path.open("r+b") as file:
            if not os.path.sameopenfile(file.fileno(), self._file.fileno()):
                raise FileNotFoundError(self.path)
            file.seek(self._file.tell() - size)
            file.write(b" " * size)


class AuditFile:
    """While writes fail, requests wait and the other records are held in memory."""

    def __init__(self, file: LineFile, now: Callable[[], float], patience: float) -> None:
        self._file = file
        self._name = printable(str(file.path))
        self._now = now
        self._patience = patience
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._lost = 0
        self._error: str | None = None
        self._retry_at = self._deadline = 0.0
        self._is_closed = False

    def wait(self) -> Wait | None:
        """Return None when writing is worth a try. The next request's own record is that try."""
        if self._error is None or (now := self._now()) >= self._retry_at:
            return None
        detail = f"the audit log {self._name} cannot be written ({self._error})"
        return until_repaired(Cause.AUDIT_LOG, detail, self._retry_at, now, self._deadline)

    def write_now(self, line: bytes) -> bool:
        """Tell whether the line is in the file. If not, it is forgotten."""
        if not self._write(line):
            return False
        if self._error:
            logger.info("The audit log %s can be written again, so requests go on.", self._name)
            self._error = None
        return True

    def write(self, line: bytes, *, is_vital: bool = True) -> None:
        """Write the line as soon as that is possible."""
        if self.wait() is None and self._write(line):
            return
        if is_vital or self._held_bytes < _HELD_BYTES:
            self._held.append(line)
            self._held_bytes += len(line)
        else:
            self._lost += 1

    def close(self, last_line: bytes) -> None:
        self._lost += 0 if self._write(last_line) else 1 + len(self._held)
        if self._lost:
            logger.error(
                "The audit log %s lacks %s that could not be written. Every request that "
                "was sent is in it. Make room on its disk, or change ROBOTS_AUDIT_LOG.",
                *(self._name, count(self._lost, "record")),
            )
        self._is_closed = True
        self._file.close()

    def _write(self, line: bytes) -> bool:
        if self._is_closed:
            return True
        try:
            while self._held:
                self._file.append(self._held[0])
                self._held_bytes -= len(self._held.popleft())
            self._file.append(line)
        except OSError as error:
            self._fail(error.strerror or str(error))
            return False
        return True

    def _fail(self, error: str) -> None:
        now = self._now()
        if self._error is None:
            self._deadline = now + self._patience
            logger.warning(
                "The audit log %s cannot be written (%s), so requests to all sites wait. Make "
                "room on its disk within %g s (ROBOTS_UNREACHABLE_WAIT), and the crawl goes on.",
                *(self._name, error, self._patience),
            )
        self._error, self._retry_at = error, now + _RETRY_EVERY
        if now < self._deadline:
            self._retry_at = min(self._retry_at, self._deadline)
