"""The operations by which jobs take a site's turn, one at a time and in the order of asking.

A job holds a turn on a lease, which it renews while its download lasts. If the job dies, the lease
runs out and counts as a request that has just ended.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, Self

from ..policy.sites import Sites
from .transaction import DAY, Transaction

# A job that stops renewing for this long is taken for dead.
LEASE = 15.0
# A turn is asked for this long before it begins, so that the store's distance costs no time.
LEAD = 0.5
_GRANTED_AHEAD = 1.5 * LEAD
# How late a job may come back before it loses its place in the line.
_GRACE = 1.0
_MIN_POLL, _MAX_POLL = 0.02, 1.0
PREFIX = "turn "


class TurnGrant(NamedTuple):
    """The result of asking for a turn."""

    is_granted: bool
    # On our clock: when the turn begins, or else when to ask again.
    at: float
    # On our clock: no later than the lease began.
    since: float


@dataclass
class _TurnRow:
    """A site's turn, on the store's clock. The fields are a stored format."""

    holder: str | None = None
    lease_end: float = 0.0
    holder_gap: float = 0.0
    # When the last request ended, and the gap that its job keeps after it.
    ended: float = -DAY
    gap: float = 0.0
    # The waiting jobs in order, each with the time at which it loses its place.
    line: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, transaction: Transaction, key: str) -> Self:
        now = transaction.now
        try:
            turn = (
                cls(**json.loads(transaction.values[key])) if key in transaction.values else cls()
            )
            turn.gap, turn.holder_gap = float(turn.gap), float(turn.holder_gap)
            # A clock that was set back must make no wait longer than it was.
            if turn.ended > now or turn.lease_end > now + LEASE:
                turn.ended, turn.lease_end = min(turn.ended, now), min(turn.lease_end, now + LEASE)
                turn.line = {}
                turn.write(transaction, key)
            turn.line = {job: end for job, end in turn.line.items() if end > now}
        except (AttributeError, TypeError, ValueError):
            # Garbled: for all we know, a request has just ended.
            turn = cls(ended=now)
            turn.write(transaction, key)
        if turn.holder and turn.lease_end <= now:
            turn.end(turn.lease_end, turn.holder_gap)
            turn.holder = None
        return turn

    def end(self, at: float, gap: float) -> None:
        if at >= self.ended:
            self.ended, self.gap = at, gap

    def free_at(self, gap: float) -> float:
        return self.ended + max(gap, self.gap)

    def lease(self, transaction: Transaction, gap: float) -> None:
        self.holder, self.lease_end, self.holder_gap = transaction.job, transaction.now + LEASE, gap

    def write(self, transaction: Transaction, key: str) -> None:
        transaction.put(key, vars(self), DAY)


def take(
    transaction: Transaction, key: str, gap: float, other_keys: Iterable[str] = ()
) -> TurnGrant:
    """Take the turn if it is about to begin, or else join the line.

    Turns under `other_keys` are kept as well: those of the site's other names.
    """
    now, job, turn = transaction.now, transaction.job, _TurnRow.read(transaction, key)
    if turn.holder == job:
        # The result that granted it was lost, or the write that ended it.
        turn.end(now, turn.holder_gap)
        turn.holder = None
    others = [
        _TurnRow.read(transaction, other) for other in other_keys if other in transaction.values
    ]
    turns = turn, *others
    is_next = next(iter(turn.line), job) == job and not any(each.holder for each in turns)
    begins = max(now, *(each.free_at(gap) for each in turns))
    # While the rows may be incomplete, the turn stays free for a job that is in the middle of it.
    is_sure = not gap or transaction.after >= transaction.complete_from
    begins = max(begins, transaction.earliest(gap) if gap else -inf)
    if is_granted := is_next and is_sure and begins <= now + _GRANTED_AHEAD:
        turn.line.pop(job, None)
        turn.lease(transaction, gap)
        at = begins
    else:
        # Whoever goes first is followed by a gap, and we come back in the middle of that.
        at = begins - min(LEAD, gap) if is_next else begins + min(gap / 2, _MAX_POLL)
        at = max(at, now + _MIN_POLL)
        turn.line[job] = at + _GRACE
    turn.write(transaction, key)
    return TurnGrant(is_granted, transaction.from_store(at), transaction.before)


def renew(transaction: Transaction, key: str, gap: float) -> bool:
    """Extend our turn, or claim it again in a store that has lost it. Tell whether it is ours."""
    turn = _TurnRow.read(transaction, key)
    if is_ours := turn.holder in (None, transaction.job):
        turn.lease(transaction, gap)
        turn.write(transaction, key)
    return is_ours


def give_back(transaction: Transaction, key: str) -> None:
    turn = _TurnRow.read(transaction, key)
    if turn.holder == transaction.job:
        turn.holder = None
        turn.write(transaction, key)


def end(transaction: Transaction, key: str, at: float, gap: float, *, keep: bool = False) -> None:
    """Start a gap at `at` on our clock, and give the turn back unless it is to be kept."""
    turn = _TurnRow.read(transaction, key)
    turn.end(transaction.to_store(at), gap)
    if turn.holder == transaction.job and not keep:
        turn.holder = None
    turn.write(transaction, key)


class SiteAliases:
    """The other names under which a site's turns and pauses may be stored.

    Release 0.1.0 stored them by hostname, and so does a job without our ROBOTS_PACE_GROUPS.
    `stored_keys` are the keys of the store's turns. Only groups need them.
    """

    def __init__(self, sites: Sites, groups: Collection[str], stored_keys: Iterable[str]) -> None:
        self._sites = sites
        self._groups = groups
        found: dict[str, list[str]] = {}
        for key in stored_keys:
            name = key.removeprefix(PREFIX)
            # The claim to fetch a file is a turn that is named for its URL.
            if "://" not in name and (site := self.site_of(name)) in groups and site != name:
                found.setdefault(site, []).append(key)
        self._members = {site: tuple(keys) for site, keys in found.items()}

    def site_of(self, name: str) -> str:
        return name if name in self._groups else self._sites.key(name)

    def other_keys(self, site: str) -> tuple[str, ...]:
        return self._members.get(site, ()) if site in self._groups else (f"{PREFIX}www.{site}",)
