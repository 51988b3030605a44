"""Writes the audit log: one JSON line for each decision. `formats/audit.py` reads them."""

import atexit
import json
import os
import platform
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from scrapy import Spider

from ..compat.commands import running_command
from ..formats.audit import VERSION
from ..formats.records import as_text, read_lines
from ..formats.text import count, printable, without_credentials
from ..formats.urls import Origin
from ..logs import logger
from ..logs.listener import Outgoing
from ..policy.config import Config, SettingError
from ..policy.decisions import Cause, Go, Refuse, Target, Wait, until_repaired
from ..policy.files import ROBOTS_TXT, Copy, FetchFailure, FileKind
from ..policy.pacer import Pacer, Turn
from ..policy.recent import Seen

_RETRY_EVERY = 0.5
_HELD_BYTES = 32 * 1024 * 1024


class AuditLog:
    """The `Listener` that turns each decision into a record."""

    def __init__(
        self, config: Config, spider: Spider | None, now: Callable[[], float], pacer: Pacer
    ) -> None:
        self._config = config
        self._spider = spider
        self._pacer = pacer
        self._now = now
        template = config.audit_log
        assert template
        try:
            file = LineFile(
                Path(template % _Placeholders(spider) if "%(" in template else template)
            )
        except (AttributeError, OSError, TypeError, ValueError) as error:
            raise SettingError(f"ROBOTS_AUDIT_LOG cannot be written: {error}") from None
        self._file = AuditFile(file, now, config.unreachable_wait)
        self.wait = self._file.wait
        self._run = uuid.uuid4().hex[:12]
        self._hashes = Seen()
        # The event, fields and time of each request's record, until its download ends.
        self._in_flight: dict[object, tuple[str, dict[str, Any], float]] = {}

    def start(self, token: str) -> None:
        if running_command() == "shell":
            # It never closes its spider, and a run without an end reads as killed.
            atexit.register(self.finish, "shutdown")
        job = getattr(self._spider, "_job", None)
        self._write(
            "start",
            spider=getattr(self._spider, "name", None),
            job=None if job is None else str(job),
            machine=platform.node(),
            pid=os.getpid(),
            version=version("scrapy-robots-ext"),
            token=token,
            complete=True,
            settings=self._config.as_settings(),
        )

    def finish(self, reason: str) -> None:
        self._file.close(self._line("end", _time(), {"reason": reason}))

    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None:
        text = {}
        if copy.sha256 and self._hashes.is_new(kind.name, copy.sha256):
            text["text"] = without_credentials(as_text(b"\n".join([*read_lines(body), b""])))
        self._write(
            _event_of(kind),
            origin=origin.url,
            via=via,
            url=copy.url,
            status=copy.status,
            outcome=copy.source,
            sha256=copy.sha256,
            **text,
        )

    def fetch_failed(self, kind: FileKind[Any], origin: Origin, failure: FetchFailure) -> None:
        self._write(
            _event_of(kind),
            origin=origin.url,
            outcome="unreachable",
            status=failure.status,
            error=failure.detail,
        )

    def sending(self, turn: Turn, sent: Outgoing, target: Target, go: Go, waited: float) -> bool:
        gap = self._pacer.since_last_end(turn)
        fields: dict[str, Any] = {
            "url": sent.url,
            "site": target.site,
            "user_agent": sent.user_agent,
            "token": target.token,
            "basis": go.basis,
            "rule": go.verdict.rule,
            "line": go.verdict.line,
            "sha256": go.copy and go.copy.sha256,
            "delay": turn.gap,
            "gap": None if gap == inf else round(gap, 6),
            "wait": round(waited, 6),
        }
        if not target.is_content:
            fields["content"] = False
        if sent.is_indirect:
            fields["indirect"] = True
        if go.waived_wait:
            fields["would_wait"] = go.waived_wait.cause
        if go.waived_refusal:
            fields["would_refuse"] = go.waived_refusal.reason
        now = _time()
        if is_written := self._file.write_now(self._line("sent", now, fields)):
            self._in_flight[turn] = "sent", fields, now
        return is_written

    def fetching(self, key: object, sent: Outgoing) -> None:
        fields = {"url": sent.url, "user_agent": sent.user_agent, "token": sent.token}
        self._write_request(key, "robots_request", fields)

    def resent(self, key: object) -> None:
        if request := self._in_flight.get(key):
            event, fields, _ = request
            self.ended(key, None, is_connected=True, is_ban=False)
            self._write_request(key, event, fields)

    def ended(self, key: object, status: int | None, *, is_connected: bool, is_ban: bool) -> None:
        if key not in self._in_flight:
            return
        _, request, sent = self._in_flight.pop(key)
        is_usual = status is not None and (status < 400 or status == 404) and not is_ban
        # A gap runs from this moment. Without one, a record for each page would prove nothing.
        if request.get("delay") or not is_usual:
            more = {"ban": True} if is_ban else {} if is_connected else {"connected": False}
            self._write("answer", url=request["url"], sent=sent, status=status, **more)

    def paused(self, url: str, site: str, seconds: float, cause: str) -> None:
        time = _time()
        fields = {"url": url, "seconds": round(seconds, 6), "cause": cause}
        if cause == "retry_after":
            # It began before this record. Measured after `time`, so the end never reads as later.
            left = self._pacer.paused_until(site) - self._now()
            fields["elapsed"] = round(min(seconds, max(0.0, seconds - left)), 6)
        self._file.write(self._line("pause", time, fields))

    def limited(self, url: str, rate: float | None, source: str, concurrency: int | None) -> None:
        self._write("limit", url=url, rate=rate, concurrency=concurrency, source=source)

    def refused(self, url: str, refusal: Refuse, *, is_enforced: bool, **more: Any) -> None:
        self._write(
            "refused",
            url=url,
            reason=refusal.reason,
            rule=refusal.verdict.rule,
            line=refusal.verdict.line,
            detail=refusal.detail,
            enforced=is_enforced,
            **more,
        )

    def dropped(self, url: str, reason: str, *, is_enforced: bool) -> None:
        self._write("dropped", url=url, reason=reason, enforced=is_enforced)

    def _write_request(self, key: object, event: str, fields: dict[str, Any]) -> None:
        now = _time()
        self._file.write(self._line(event, now, fields))
        self._in_flight[key] = event, fields, now

    def _write(self, event: str, **fields: Any) -> None:
        # No request is judged by these two, and a crawl can bring any number of them.
        is_vital = event not in ("refused", "dropped")
        self._file.write(self._line(event, _time(), fields), is_vital=is_vital)

    def _line(self, event: str, now: float, fields: dict[str, Any]) -> bytes:
        record = {"v": VERSION, "run": self._run, "event": event, "time": now, **fields}
        if "url" in fields:
            record["url"] = without_credentials(fields["url"])
        return _encode(record) + b"\n"


def _time() -> float:
    return time.time_ns() // 1000 / 1e6


def _encode(record: dict[str, Any]) -> bytes:
    """Return printable ASCII. msgspec is far quicker, but cannot escape other characters."""
    try:
        line = msgspec.json.encode(record)
        if line.isascii() and b"\x7f" not in line:
            return line
    except (TypeError, UnicodeEncodeError):
        pass
    return json.dumps(record, separators=(",", ":")).encode()


def _event_of(kind: FileKind[Any]) -> str:
    return "robots" if kind is ROBOTS_TXT else "tdmrep"


class _Placeholders(dict[str, Any]):
    """The values that Scrapy offers in a feed's path."""

    def __init__(self, spider: Spider | None) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        super().__init__(time=now.isoformat().replace(":", "-"))
        # `scrapy shell` has no spider yet.
        self._spider = spider or Spider("default")

    def __missing__(self, name: str) -> Any:
        return getattr(self._spider, name)


class LineFile:
    """A file to which each append is one whole line, so no kill or other job can split one."""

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
    """The log's file. While writes fail, requests wait and other records are held in memory."""

    def __init__(self, file: LineFile, now: Callable[[], float], max_wait: float) -> None:
        self._file = file
        self._name = printable(str(file.path))
        self._now = now
        self._max_wait = max_wait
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
            self._deadline = now + self._max_wait
            logger.warning(
                "The audit log %s cannot be written (%s), so requests to all sites wait. Make "
                "room on its disk within %g s (ROBOTS_UNREACHABLE_WAIT), and the crawl goes on.",
                *(self._name, error, self._max_wait),
            )
        self._error, self._retry_at = error, now + _RETRY_EVERY
        if now < self._deadline:
            self._retry_at = min(self._retry_at, self._deadline)
