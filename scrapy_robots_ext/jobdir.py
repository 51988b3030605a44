"""Keeps running gaps and pauses in a JOBDIR, so that a quick restart is not early."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .formats.rate_limits import DAY
from .formats.text import printable
from .logs import logger
from .policy.config import SettingError
from .policy.pacer import Pacer

_VERSION = 1
_EMPTY = {"version": _VERSION, "ended": {}, "paused": {}}


class PaceFile:
    """`robots-pace.json`: the pacer's snapshot, saved at close and restored at start."""

    def __init__(self, jobdir: str, pacer: Pacer, wall: Callable[[], float]) -> None:
        self._path = Path(jobdir, "robots-pace.json")
        self._pacer = pacer
        self._wall = wall

    def restore(self, site_of: Callable[[str], str], on_loss: Callable[[], None]) -> None:
        """`on_loss` is called when the file is damaged, and a gap in it may be lost."""
        if not self._path.exists():
            return
        data = self._path.read_bytes()
        if self._restore(data, site_of):
            return
        logger.warning(
            "%s in the JOBDIR is damaged. The job resumes with what can be read of it, "
            "and each site that sets a pace first gets one whole delay.",
            printable(str(self._path)),
        )
        on_loss()
        # Up to the last whole entry, if it was cut short.
        end = max(data.rfind(b"]"), data.rfind(b"}")) + 1
        for whole in sorted({data[:end], data.rpartition(b",")[0]}, key=len, reverse=True):
            if any(self._restore(whole + b"}" * depth, site_of) for depth in range(3)):
                return

    def save(self) -> None:
        snapshot = self._pacer.snapshot() | {"saved": self._wall()}
        self._cap_pauses(snapshot, snapshot["saved"])
        draft = self._path.with_suffix(".json.tmp")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("w") as file:
                json.dump(snapshot, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            logger.error(
                "The sites' delays and pauses could not be saved in the JOBDIR (%s). "
                "A job that resumes at once knows only those in the ROBOTS_STORE.",
                printable(str(error)),
            )

    def _restore(self, data: bytes, site_of: Callable[[str], str]) -> bool:
        snapshot = None
        with suppress(TypeError, ValueError):
            snapshot = _EMPTY | json.loads(data)
        if snapshot is None:
            return False
        if snapshot["version"] != _VERSION:
            raise SettingError(
                printable(
                    f"{self._path} in the JOBDIR has version {snapshot['version']!r}, and this "
                    f"release reads {_VERSION}. Resume with the release that wrote it."
                )
            )
        try:
            # Release 0.1.0 did not say when it saved, and kept pauses of any length.
            self._cap_pauses(snapshot, snapshot.get("saved") or self._path.stat().st_mtime)
            self._pacer.restore(snapshot, site_of)
        except (AttributeError, LookupError, TypeError, ValueError):
            return False
        return True

    def _cap_pauses(self, snapshot: dict[str, Any], saved: float) -> None:
        """No pause outlasts a day, or grows because the clock was set back."""
        set_back = max(0.0, snapshot.get("saved", 0.0) - self._wall())
        ends = snapshot["paused"].items()
        snapshot["paused"] = {site: min(end, saved + DAY) - set_back for site, end in ends}
