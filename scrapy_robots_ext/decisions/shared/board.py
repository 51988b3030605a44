"""What jobs share through a store: turns, pauses and robots.txt files.

The rules are written once, here; a store only makes each change atomic and tells the time.
Every call blocks, so none may run on the event loop.
"""

import base64
import json
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

from ..outcomes import Answer, Source
from ..stores import Row, Store

# A job that stops renewing for this long is taken for dead.
LEASE = 15.0
# How late a job may come back before it loses its place in the line.
_GRACE = 1.0
_MIN_POLL, _MAX_POLL = 0.02, 1.0
_DAY = 86400.0
_FILE_LIFE = 30 * _DAY
_PAUSES = "pauses"


@dataclass
class _Turn:
    holder: str | None = None
    lease_end: float = 0.0
    holder_gap: float = 0.0
    ended: float = 0.0
    gap: float = 0.0
    # The waiting jobs in order, each with the time at which it loses its place.
    line: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, value: str | None) -> "_Turn":
        return cls(**json.loads(value)) if value else cls()

    def end(self, at: float, gap: float) -> None:
        self.holder, self.ended, self.gap = None, at, gap

    def row(self) -> Row:
        return Row(json.dumps(vars(self)), _DAY)


class StoredFile(NamedTuple):
    answer: Answer
    age: float


class Board:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._job = uuid.uuid4().hex

    def take(self, name: str, gap: float) -> float:
        """Take the turn and return 0, or join the line and return the seconds to wait."""

        def change(value: str | None, now: float) -> tuple[Row, float]:
            turn = _Turn.read(value)
            if turn.holder and (turn.lease_end <= now or turn.holder == self._job):
                # Dead, or our own that we failed to give back: it may have run until then.
                turn.end(min(now, turn.lease_end), turn.holder_gap)
            turn.line = {job: end for job, end in turn.line.items() if end > now}
            is_next = not turn.holder and next(iter(turn.line), self._job) == self._job
            # A clock that was set back must not make the wait longer than the gap.
            turn.ended = min(turn.ended, now)
            wait = max(0.0, turn.ended + max(gap, turn.gap) - now)
            if is_next and not wait:
                turn.line.pop(self._job, None)
                turn.holder, turn.lease_end, turn.holder_gap = self._job, now + LEASE, gap
                return turn.row(), 0.0
            if not is_next:
                # Whoever goes first is followed by a gap, so there is no turn before that.
                wait = min(max(wait + gap, _MIN_POLL), _MAX_POLL)
            turn.line[self._job] = now + wait + _GRACE
            return turn.row(), wait

        return self._store.update(f"turn {name}", change)

    def renew(self, name: str, gap: float) -> None:
        """Extend our turn, or claim it again in a store that has lost it."""

        def change(value: str | None, now: float) -> tuple[Row, None]:
            turn = _Turn.read(value)
            if turn.holder in (None, self._job):
                turn.holder, turn.lease_end, turn.holder_gap = self._job, now + LEASE, gap
            return turn.row(), None

        self._store.update(f"turn {name}", change)

    def give_back(self, name: str, gap: float | None) -> None:
        """End our turn. `gap` is None when no request was sent in it."""

        def change(value: str | None, now: float) -> tuple[Row, None]:
            turn = _Turn.read(value)
            if turn.holder == self._job:
                turn.holder = None
            if gap is not None:
                turn.ended, turn.gap = now, gap
            return turn.row(), None

        self._store.update(f"turn {name}", change)

    def pause(self, host: str, seconds: float) -> None:
        def change(value: str | None, now: float) -> tuple[Row, None]:
            pauses = {name: end for name, end in json.loads(value or "{}").items() if end > now}
            # One absurd header must not close a site to all later jobs for good.
            pauses[host] = max(pauses.get(host, now), now + min(seconds, _DAY))
            return Row(json.dumps(pauses), _DAY), None

        self._store.update(_PAUSES, change)

    def pauses(self) -> dict[str, float]:
        """Return the seconds left of every pause."""
        value, now = self._store.read(_PAUSES)
        return {host: end - now for host, end in json.loads(value or "{}").items() if end > now}

    def save_file(self, origin: str, answer: Answer) -> None:
        content = [answer.source, answer.status, answer.url, base64.b64encode(answer.body).decode()]
        self._store.update(
            f"file {origin}", lambda _, now: (Row(json.dumps([*content, now]), _FILE_LIFE), None)
        )

    def load_file(self, origin: str) -> StoredFile | None:
        value, now = self._store.read(f"file {origin}")
        if value is None:
            return None
        source, status, url, body, saved = json.loads(value)
        return StoredFile(Answer(Source(source), status, url, base64.b64decode(body)), now - saved)

    def close(self) -> None:
        self._store.close()
