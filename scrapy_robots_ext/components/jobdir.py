"""Keeps running gaps and pauses in a JOBDIR, so that a quick restart is not early."""

import json
from pathlib import Path

from ..decisions.config import SettingError
from ..decisions.pacer import Pacer
from ..decisions.sites import Sites

_PACE_FILE = "robots-pace.json"


def restore_pace(pacer: Pacer, jobdir: str, sites: Sites) -> None:
    path = Path(jobdir, _PACE_FILE)
    if path.exists():
        try:
            pacer.restore(json.loads(path.read_bytes()), sites.key)
        except (KeyError, TypeError, ValueError) as error:
            raise SettingError(f"{path} in the JOBDIR cannot be read: {error!r}") from None


def save_pace(pacer: Pacer, jobdir: str) -> None:
    draft = Path(jobdir, f"{_PACE_FILE}.tmp")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(json.dumps(pacer.snapshot()))
    draft.replace(draft.with_name(_PACE_FILE))
