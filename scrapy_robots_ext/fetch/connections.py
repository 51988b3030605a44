"""Bounds the connections that fetches of robots.txt and tdmrep.json hold, in all and to a server.

Servers that hang must neither use up the process's files nor keep healthy ones waiting, and
only time tells the two apart. So a download is first given a brief try. One that outlasts it
while others wait becomes patient: it keeps its connection to the end. Only a part of the
connections is for patient downloads; when that is full, the download is cut short and waits
to start again as a patient one.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

BRIEF_TRY = 1.0


class Bound(NamedTuple):
    connections: int
    patient: int


# Scrapy gives a download handler half of the usual 1,024 files, and pages need some too.
IN_ALL = Bound(448, 256)
FOR_EACH_SERVER = Bound(32, 24)


@dataclass(slots=True, eq=False)
class Claim:
    """One download's claim on a connection."""

    server: str
    is_patient: bool
    start: Callable[[], None]
    cut_short: Callable[[], None]
    try_ends_at: float = inf
    is_cut: bool = False


class _Pool:
    def __init__(self, bound: Bound) -> None:
        self._bound = bound
        self._trying: dict[Claim, None] = {}
        self._patient: set[Claim] = set()
        self._waiting_to_try: deque[Claim] = deque()
        self._waiting_patiently: deque[Claim] = deque()
        self._takes_newest = False

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting_to_try or self._waiting_patiently)

    @property
    def is_empty(self) -> bool:
        return not (self._trying or self._patient or self.has_waiters)

    def add(self, claim: Claim) -> None:
        self._line_of(claim).append(claim)

    def remove(self, claim: Claim) -> None:
        if claim in self._trying:
            del self._trying[claim]
        elif claim in self._patient:
            self._patient.remove(claim)
        elif claim in self._line_of(claim):
            self._line_of(claim).remove(claim)

    def admit(self) -> Iterator[Claim]:
        while len(self._trying) + len(self._patient) < self._bound.connections:
            if self._waiting_patiently and len(self._patient) < self._bound.patient:
                self._patient.add(claim := self._waiting_patiently.popleft())
            elif line := self._waiting_to_try:
                # From both ends, so that a newcomer does not wait behind all that hang.
                self._takes_newest = not self._takes_newest
                self._trying[claim := line.pop() if self._takes_newest else line.popleft()] = None
            else:
                return
            yield claim

    def make_room(self, now: float) -> tuple[list[Claim], float]:
        """Return the downloads to cut short, and when there may be more."""
        if not self._waiting_to_try:
            return [], inf
        needed = len(self._waiting_to_try) - sum(claim.is_cut for claim in self._trying)
        cut: list[Claim] = []
        uncut = (claim for claim in self._trying if not claim.is_cut)
        for claim in sorted(uncut, key=lambda claim: claim.try_ends_at):
            if len(cut) >= needed:
                break
            if claim.try_ends_at > now:
                return cut, claim.try_ends_at
            if len(self._patient) < self._bound.patient:
                del self._trying[claim]
                self._patient.add(claim)
            else:
                claim.is_cut = True
                cut.append(claim)
        return cut, inf

    def _line_of(self, claim: Claim) -> deque[Claim]:
        return self._waiting_patiently if claim.is_patient else self._waiting_to_try


class Connections:
    """A claim needs room at its server first, and then in all. Call `settle` after a change."""

    def __init__(
        self, now: Callable[[], float], in_all: Bound = IN_ALL, each: Bound = FOR_EACH_SERVER
    ) -> None:
        self._now = now
        self._each = each
        self._all = _Pool(in_all)
        self._servers: dict[str, _Pool] = {}
        self._with_waiters: dict[str, _Pool] = {}
        # When `settle` is due again, if nothing changes first.
        self.wake_at = inf

    def add(self, claim: Claim) -> None:
        if claim.server not in self._servers:
            self._servers[claim.server] = _Pool(self._each)
        pool = self._with_waiters[claim.server] = self._servers[claim.server]
        pool.add(claim)

    def remove(self, claim: Claim) -> None:
        pool = self._servers[claim.server]
        pool.remove(claim)
        self._all.remove(claim)
        if pool.is_empty:
            del self._servers[claim.server]
            self._with_waiters.pop(claim.server, None)

    def settle(self) -> None:
        """Start the downloads that have room, and cut short those that must make some."""
        now, calls = self._now(), []
        for server, pool in list(self._with_waiters.items()):
            for claim in pool.admit():
                self._all.add(claim)
            if not pool.has_waiters:
                del self._with_waiters[server]
        for claim in self._all.admit():
            claim.try_ends_at = now + BRIEF_TRY
            calls.append(claim.start)
        self.wake_at = inf
        for pool in (*self._with_waiters.values(), self._all):
            cut, more_at = pool.make_room(now)
            calls += [claim.cut_short for claim in cut]
            self.wake_at = min(self.wake_at, more_at)
        # Last, because a download may end, and so come back here, inside its call.
        for call in calls:
            call()
