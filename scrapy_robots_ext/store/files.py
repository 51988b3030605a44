"""The rules by which one job fetches a robots.txt for all. Its claim is a turn with no gap."""

import base64
import json
from typing import NamedTuple

from ..policy.files import Answer, Source
from . import turns
from .board import DAY, Visit

_LIFE = 30 * DAY


class StoredFile(NamedTuple):
    answer: Answer
    age: float


class Look(NamedTuple):
    stored: StoredFile | None
    # Another job is fetching the file.
    must_wait: bool = False


def keys(url: str) -> tuple[str, str]:
    return f"file {url}", turns.PREFIX + url


def load_or_claim(visit: Visit, url: str, max_age: float) -> Look:
    file_key, claim_key = keys(url)
    stored = _load(visit, file_key)
    if stored and stored.age < max_age:
        return Look(stored)
    return Look(stored, not turns.take(visit, claim_key, 0.0).is_granted)


def end_claim(visit: Visit, url: str, answer: Answer | None) -> None:
    file_key, claim_key = keys(url)
    if answer:
        body = base64.b64encode(answer.body).decode()
        visit.put(file_key, [answer.source, answer.status, answer.url, body, visit.now], _LIFE)
    turns.give_back(visit, claim_key)


def _load(visit: Visit, key: str) -> StoredFile | None:
    try:
        source, status, url, body, saved = json.loads(visit.values[key])
        answer = Answer(Source(source), status, url, base64.b64decode(body, validate=True))
        return StoredFile(answer, max(0.0, visit.now - saved))
    except (KeyError, TypeError, ValueError):
        return None
