"""Writes the audit log: one JSON line for each decision."""

import json
import os
import platform
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from scrapy import Spider

from ..formats.audit import VERSION
from ..formats.records import as_text, read_lines
from ..formats.text import without_credentials
from ..formats.urls import Origin
from ..policy.config import Config, SettingError
from ..policy.decisions import Go, Refuse, Target
from ..policy.files import ROBOTS_TXT, Copy, Failure, FileKind
from ..policy.recent import Seen
from .file import AuditFile, LineFile


class AuditLog:
    def __init__(self, config: Config, spider: Spider | None, now: Callable[[], float]) -> None:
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

    def start(self, spider: Spider | None, token: str, config: Config) -> None:
        job = getattr(spider, "_job", None)
        self._write(
            "start",
            spider=getattr(spider, "name", None),
            job=None if job is None else str(job),
            machine=platform.node(),
            pid=os.getpid(),
            version=version("scrapy-robots-ext"),
            token=token,
            settings=config.as_settings(),
        )

    def end(self, reason: str) -> None:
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

    def fetch_failed(self, kind: FileKind[Any], origin: Origin, failure: Failure) -> None:
        self._write(
            _event_of(kind),
            origin=origin.url,
            outcome="unreachable",
            status=failure.status,
            error=failure.detail,
        )

    def sent(
        self, url: str, target: Target, agent: str, go: Go, delay: float, gap: float, wait: float
    ) -> float | None:
        """Return the record's time, or None when it could not be written."""
        fields: dict[str, Any] = {
            "url": url,
            "site": target.site,
            "user_agent": agent,
            "token": target.token,
            "basis": go.basis,
            "rule": go.verdict.rule,
            "line": go.verdict.line,
            "sha256": go.copy and go.copy.sha256,
            "delay": delay,
            "gap": None if gap == inf else round(gap, 6),
            "wait": round(wait, 6),
        }
        if not target.is_content:
            fields["content"] = False
        if go.waived_wait:
            fields["would_wait"] = go.waived_wait.cause
        if go.waived_refusal:
            fields["would_refuse"] = go.waived_refusal.reason
        now = _time()
        return now if self._file.write_now(self._line("sent", now, fields)) else None

    def answered(self, url: str, sent: float, status: int | None) -> None:
        self._write("answer", url=url, sent=sent, status=status)

    def paused(self, url: str, seconds: float, cause: str) -> None:
        self._write("pause", url=url, seconds=round(seconds, 6), cause=cause)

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
