"""The rules by which jobs take a site's turn, one at a time and in the order of asking."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, Self

from .board import DAY, Visit

# A job that stops renewing for this long is taken for dead.
LEASE = 15.0
# A turn is asked for this long before it begins, so that the store's distance costs no time.
LEAD = 0.5
_GRANTED_AHEAD = 1.5 * LEAD
# How late a job may come back before it loses its place in the line.
_GRACE = 1.0
_MIN_POLL, _MAX_POLL = 0.02, 1.0
PREFIX = "turn "


class Grant(NamedTuple):
    is_granted: bool
    # On our clock: when the turn begins, or else when to ask again.
    at: float
    # On our clock: no later than the lease began.
    since: float


@dataclass
class _Turn:
    """A row. Release 0.1.0 reads these fields and no others, so its jobs share turns with ours."""

    holder: str | None = None
    lease_end: float = 0.0
    holder_gap: float = 0.0
    ended: float = -DAY
    gap: float = 0.0
    # The waiting jobs in order, each with the time at which it loses its place.
    line: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, visit: Visit, key: str) -> Self:
        now = visit.now
        try:
            turn = cls(**json.loads(visit.values[key])) if key in visit.values else cls()
            turn.gap, turn.holder_gap = float(turn.gap), float(turn.holder_gap)
            # A clock that was set back must make no wait longer than it was.
            if turn.ended > now or turn.lease_end > now + LEASE:
                turn.ended, turn.lease_end = min(turn.ended, now), min(turn.lease_end, now + LEASE)
                turn.line = {}
                turn.write(visit, key)
            turn.line = {job: end for job, end in turn.line.items() if end > now}
        except (AttributeError, TypeError, ValueError):
            # Garbled: for all we know, a request has just ended.
            turn = cls(ended=now)
            turn.write(visit, key)
        if turn.holder and turn.lease_end <= now:
            turn.end(turn.lease_end, turn.holder_gap)
            turn.holder = None
        return turn

    def end(self, at: float, gap: float) -> None:
        if at >= self.ended:
            self.ended, self.gap = at, gap

    def free_at(self, gap: float) -> float:
        return self.ended + max(gap, self.gap)

    def lease(self, visit: Visit, gap: float) -> None:
        self.holder, self.lease_end, self.holder_gap = visit.job, visit.now + LEASE, gap

    def write(self, visit: Visit, key: str) -> None:
        visit.put(key, vars(self), DAY)


def take(visit: Visit, key: str, gap: float, other_keys: Iterable[str] = ()) -> Grant:
    """Take the turn if it is about to begin, or else join the line.

    Turns under `other_keys` are kept as well: those of the site's other names.
    """
    now, job, turn = visit.now, visit.job, _Turn.read(visit, key)
    if turn.holder == job:
        # We never heard that it was granted, or the store never heard of its end.
        turn.end(now, turn.holder_gap)
        turn.holder = None
    others = [_Turn.read(visit, other) for other in other_keys if other in visit.values]
    turns = turn, *others
    is_next = next(iter(turn.line), job) == job and not any(each.holder for each in turns)
    begins = max(now, *(each.free_at(gap) for each in turns))
    # While the rows may be incomplete, the turn stays free for a job that is in the middle of it.
    is_sure = not gap or visit.after >= visit.complete_from
    begins = max(begins, visit.earliest(gap) if gap else -inf)
    if is_granted := is_next and is_sure and begins <= now + _GRANTED_AHEAD:
        turn.line.pop(job, None)
        turn.lease(visit, gap)
        at = begins
    else:
        # Whoever goes first is followed by a gap, and we come back in the middle of that.
        at = begins - min(LEAD, gap) if is_next else begins + min(gap / 2, _MAX_POLL)
        at = max(at, now + _MIN_POLL)
        turn.line[job] = at + _GRACE
    turn.write(visit, key)
    return Grant(is_granted, visit.from_store(at), visit.before)


def renew(visit: Visit, key: str, gap: float) -> bool:
    """Extend our turn, or claim it again in a store that has lost it. Tell whether it is ours."""
    turn = _Turn.read(visit, key)
    if is_ours := turn.holder in (None, visit.job):
        turn.lease(visit, gap)
        turn.write(visit, key)
    return is_ours


def give_back(visit: Visit, key: str) -> None:
    turn = _Turn.read(visit, key)
    if turn.holder == visit.job:
        turn.holder = None
        turn.write(visit, key)


def end(visit: Visit, key: str, at: float, gap: float, *, keep: bool = False) -> None:
    """Start a gap at `at` on our clock, and give the turn back unless it is to be kept."""
    turn = _Turn.read(visit, key)
    turn.end(visit.to_store(at), gap)
    if turn.holder == visit.job and not keep:
        turn.holder = None
    turn.write(visit, key)
