"""Writes the audit log: one JSON line for each decision."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scrapy import Spider

from ...decisions.config import SettingError
from ...formats.audit import VERSION

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class AuditLog:
    """Each line is one unbuffered append, so neither a kill nor another job can split it."""

    def __init__(self, template: str, spider: Spider | None) -> None:
        self._run = uuid.uuid4().hex[:12]
        try:
            path = Path(template % _Placeholders(spider) if "%(" in template else template)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b", buffering=0)
            if path.stat().st_size:
                self._file.seek(-1, os.SEEK_END)
                # A full disk or a power cut may have left half a line.
                if self._file.read(1) != b"\n":
                    self._file.write(b"\n")
        except (AttributeError, OSError, TypeError, ValueError) as error:
            raise SettingError(f"ROBOTS_AUDIT_LOG cannot be written: {error}") from None

    def write(self, event: str, **fields: Any) -> None:
        if not self._file.closed:
            record = {"v": VERSION, "run": self._run, "event": event, "time": time.time(), **fields}
            self._file.write(f"{_encode(record)}\n".encode())

    def close(self) -> None:
        self._file.close()


class _Placeholders(dict[str, Any]):
    """The values that Scrapy offers in a feed's path."""

    def __init__(self, spider: Spider | None) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        super().__init__(time=now.isoformat().replace(":", "-"))
        # `scrapy shell` has no spider yet.
        self._spider = spider or Spider("default")

    def __missing__(self, name: str) -> Any:
        return getattr(self._spider, name)
