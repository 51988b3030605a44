"""Writes the audit log: one JSON line for each decision."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from io import FileIO
from math import inf
from pathlib import Path
from typing import Any

from scrapy import Spider

from ...decisions.answers import Go, Refuse
from ...decisions.config import Config, SettingError
from ...decisions.outcomes import ROBOTS_TXT, Copy, Failure, FileKind
from ...decisions.recent import Seen
from ...formats.audit import VERSION
from ...formats.records import as_text, read_lines
from ...formats.text import without_credentials
from ...formats.urls import Origin

_encode = json.JSONEncoder(separators=(",", ":")).encode


class AuditLog:
    """Each append is one whole line, so neither a kill nor another job can split one."""

    def __init__(self, template: str, spider: Spider | None) -> None:
        try:
            path = Path(template % _Placeholders(spider) if "%(" in template else template)
            self._file = _open(path)
        except (AttributeError, OSError, TypeError, ValueError) as error:
            raise SettingError(f"ROBOTS_AUDIT_LOG cannot be written: {error}") from None
        self._run = uuid.uuid4().hex[:12]
        self._hashes = Seen()

    def start(self, spider: Spider | None, token: str, config: Config) -> None:
        self._write(
            "start",
            spider=getattr(spider, "name", None),
            job=getattr(spider, "_job", None),
            version=version("scrapy-robots-ext"),
            token=token,
            settings=config.as_settings(),
        )

    def end(self, reason: str) -> None:
        self._write("end", reason=reason)
        self._file.close()

    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None:
        text = {}
        if copy.sha256 and self._hashes.is_new(copy.sha256):
            text["text"] = without_credentials(as_text(b"\n".join([*read_lines(body), b""])))
        self._write(
            _event_of(kind),
            origin=origin.url,
            via=via,
            url=without_credentials(copy.url),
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

    def sent(self, url: str, agent: str, go: Go, delay: float, gap: float, wait: float) -> None:
        waived: dict[str, str] = {}
        if go.waived_wait:
            waived["would_wait"] = go.waived_wait.cause
        if go.waived_refusal:
            waived["would_refuse"] = go.waived_refusal.reason
        self._write(
            "sent",
            url=without_credentials(url),
            user_agent=agent,
            basis=go.basis,
            rule=go.verdict.rule,
            line=go.verdict.line,
            sha256=go.copy and go.copy.sha256,
            delay=delay,
            gap=None if gap == inf else round(gap, 6),
            wait=round(wait, 6),
            **waived,
        )

    def refused(self, url: str, refusal: Refuse, *, is_enforced: bool) -> None:
        self._write(
            "refused",
            url=without_credentials(url),
            reason=refusal.reason,
            rule=refusal.verdict.rule,
            line=refusal.verdict.line,
            detail=refusal.detail,
            enforced=is_enforced,
        )

    def dropped(self, url: str, reason: str, *, is_enforced: bool) -> None:
        self._write("dropped", url=without_credentials(url), reason=reason, enforced=is_enforced)

    def _write(self, event: str, **fields: Any) -> None:
        if not self._file.closed:
            record = {"v": VERSION, "run": self._run, "event": event, "time": time.time()}
            self._file.write(f"{_encode(record | fields)}\n".encode())


def _event_of(kind: FileKind[Any]) -> str:
    return "robots" if kind is ROBOTS_TXT else "tdmrep"


def _open(path: Path) -> FileIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b", buffering=0)
    if path.stat().st_size:
        file.seek(-1, os.SEEK_END)
        # A full disk or a power cut may have left half a line.
        if file.read(1) != b"\n":
            file.write(b"\n")
    return file


class _Placeholders(dict[str, Any]):
    """The values that Scrapy offers in a feed's path."""

    def __init__(self, spider: Spider | None) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        super().__init__(time=now.isoformat().replace(":", "-"))
        # `scrapy shell` has no spider yet.
        self._spider = spider or Spider("default")

    def __missing__(self, name: str) -> Any:
        return getattr(self._spider, name)
