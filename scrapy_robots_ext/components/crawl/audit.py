"""Writes the audit log: one JSON line for each decision."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.metadata import version
from io import FileIO
from json.encoder import encode_basestring_ascii as _quote
from math import inf
from pathlib import Path
from typing import Any

from scrapy import Spider

from ...decisions.config import Config, SettingError
from ...decisions.holds import Cause, Hold
from ...decisions.outcomes import Copy, Failure
from ...decisions.policy import Reason, Refusal, Ruling
from ...decisions.recent import Seen
from ...formats.audit import VERSION
from ...formats.records import as_text, read_lines
from ...formats.robotstxt import Verdict
from ...formats.text import without_credentials
from ...formats.urls import Origin
from ..loop import before_next_poll

_encode = json.JSONEncoder(separators=(",", ":")).encode

# The User-Agent, the ruling, the delay asked for, a wait left out, the gap kept and the wait.
Sending = tuple[str, Ruling, float, Hold | None, float, float]


class AuditLog:
    """Each append is of whole lines, so neither a kill nor another job can split one.

    The lines of one turn of the loop share an append where they can, but no request leaves
    before its own is in the file.
    """

    def __init__(self, template: str, spider: Spider | None) -> None:
        try:
            path = Path(template % _Placeholders(spider) if "%(" in template else template)
            self._file = _open(path)
        except (AttributeError, OSError, TypeError, ValueError) as error:
            raise SettingError(f"ROBOTS_AUDIT_LOG cannot be written: {error}") from None
        self._head = _members(v=VERSION, run=uuid.uuid4().hex[:12])
        self._hashes = Seen()
        self._records: list[tuple[str, int, str, str]] = []
        self._is_failing = False
        self._last_sending: Sending | None = None
        self._last_members = ""

    def start(self, spider: Spider | None, token: str, config: Config) -> None:
        members = _members(
            spider=getattr(spider, "name", None),
            job=getattr(spider, "_job", None),
            version=version("scrapy-robots-ext"),
            token=token,
            settings=config.as_settings(),
        )
        self._write("start", members)

    def end(self, reason: str) -> None:
        self._write("end", _members(reason=reason))
        self._file.close()

    def fetched(self, origin: Origin, copy: Copy, body: bytes, via: str) -> None:
        text = {}
        if copy.sha256 and self._hashes.is_new(copy.sha256):
            text["text"] = without_credentials(as_text(b"\n".join([*read_lines(body), b""])))
        members = _members(
            origin=origin.url,
            via=via,
            url=without_credentials(copy.url),
            status=copy.status,
            outcome=copy.source,
            sha256=copy.sha256,
            **text,
        )
        self._write("robots", members)

    def fetch_failed(self, origin: Origin, failure: Failure) -> None:
        members = _members(
            origin=origin.url, outcome="unreachable", status=failure.status, error=failure.detail
        )
        self._write("robots", members)

    def sent(self, url: str, sending: Sending, may_wait: bool) -> None:
        # Without a pace, most requests repeat all but the URL.
        if sending != self._last_sending:
            self._last_members = _sending_members(*sending)
        self._last_sending = sending
        self._write("sent", self._last_members, url, may_wait)

    def refused(self, url: str, refusal: Refusal, *, is_enforced: bool) -> None:
        members = _members(
            reason=refusal.reason,
            rule=refusal.verdict.rule,
            line=refusal.verdict.line,
            detail=refusal.detail,
            enforced=is_enforced,
        )
        self._write("refused", members, url, may_wait=True)

    def dropped(self, url: str, reason: str, *, is_enforced: bool) -> None:
        self._write("dropped", _drop(reason, is_enforced), url, may_wait=True)

    def _write(self, event: str, members: str, url: str = "", may_wait: bool = False) -> None:
        self._records.append((event, time.time_ns(), url, members))
        # After a failure, such as a full disk, the error must reach the request and stop it.
        if self._is_failing or not may_wait:
            self._flush()
        elif len(self._records) == 1:
            before_next_poll(self._flush)

    def _flush(self) -> None:
        records, self._records = self._records, []
        if not records or self._file.closed:
            return
        lines = []
        for event, nanoseconds, url, members in records:
            # From an integer, which is far quicker to print than a float.
            at = str(nanoseconds)
            about = url and f'"url":{_quote(without_credentials(url))},'
            lines.append(
                f'{{{self._head},"event":"{event}","time":{at[:-9]}.{at[-9:-3]},{about}{members}}}\n'
            )
        self._is_failing = True
        self._file.write("".join(lines).encode())
        self._is_failing = False


def _members(**fields: Any) -> str:
    """Return a JSON object without its braces."""
    return _encode(fields)[1:-1]


def _sending_members(
    user_agent: str, ruling: Ruling, delay: float, skipped: Hold | None, gap: float, wait: float
) -> str:
    copy, refusal = ruling.copy, ruling.refusal
    grounds = _grounds(
        user_agent,
        ruling.basis,
        ruling.verdict,
        copy and copy.sha256,
        delay,
        refusal and refusal.reason,
        skipped and skipped.cause,
    )
    return f'{grounds},"gap":{"null" if gap == inf else round(gap, 6)},"wait":{round(wait, 6)}'


@lru_cache(maxsize=256)
def _grounds(
    user_agent: str,
    basis: str,
    verdict: Verdict,
    sha256: str | None,
    delay: float,
    would_refuse: Reason | None,
    would_wait: Cause | None,
) -> str:
    """Most requests repeat these, and encoding them would cost as much as the write."""
    would = {"would_wait": would_wait, "would_refuse": would_refuse}
    return _members(
        user_agent=user_agent,
        basis=basis,
        rule=verdict.rule,
        line=verdict.line,
        sha256=sha256,
        delay=delay,
        **{name: value for name, value in would.items() if value},
    )


@cache
def _drop(reason: str, is_enforced: bool) -> str:
    return _members(reason=reason, enforced=is_enforced)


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
