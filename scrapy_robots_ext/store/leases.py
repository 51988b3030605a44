"""This job's side of the shared turns. Nothing here blocks."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from ..policy.clock import Clock
from ..policy.decisions import TURN_IN_USE, Cause, Wait
from ..policy.heap import KeyedHeap
from ..policy.pacer import PaceSource, Pauses, Turn, TurnQuery
from ..policy.ready import WaitQueues
from . import turns
from .client import StoreClient
from .notes import SharedNotes
from .starts import SharedStarts
from .transaction import Operation
from .turns import LEAD, LEASE, SiteAliases, TurnGrant

_RENEW_AFTER = LEASE / 3
# Leaves time for a request to reach its site before another job may take the turn.
_GOOD_FOR = 2 * LEASE / 3
# A turn that no request has used for this long is given back.
_UNUSED_FOR = 2.0
_MIN_WINDOW, _WINDOW_PERIOD = 64, 1.0


@dataclass(slots=True)
class _Lease:
    """A turn that the store has granted to this job."""

    gap: float
    begins: float
    # When the store last said that it is ours, on the steady clock and on the wall clock.
    confirmed: tuple[float, float]
    in_use: bool = False
    is_renewing: bool = False


def _batching_delay(gap: float) -> float:
    """Return how long an operation may wait for a batch without slowing the site."""
    return min(gap, 1.0) / 12


class Leases(PaceSource):
    """Asks the store for turns ahead of their time, renews them, and gives them back."""

    def __init__(
        self,
        client: StoreClient,
        clock: Clock,
        waiting: WaitQueues,
        aliases: SiteAliases,
        pauses: Pauses,
    ) -> None:
        self._client = client
        self._clock = clock
        self._now = clock.now
        self._waiting = waiting
        self._aliases = aliases
        self._window = _PrefetchWindow(clock.now)
        self._held: dict[str, _Lease] = {}
        self._asking: set[str] = set()
        self._ask_at: dict[str, float] = {}
        # The gaps that our own requests have started: each one's beginning and length.
        self._gaps: dict[str, tuple[float, float]] = {}
        self._gap_ends: KeyedHeap[str] = KeyedHeap()
        self._checked_at = self._swept_at = clock.now()
        self._is_closed = False
        self.outage: Callable[[], Wait | None] = client.outage
        self.notes = SharedNotes(client, clock, aliases.site_of, pauses)
        self.starts = SharedStarts(client, clock, waiting)
        self.pauses = pauses
        self._leased_turns: set[Turn] = set()
        client.before_batch.append(self._before_batch)
        client.on_reset.append(self._restore_rows)

    def wait(self, query: TurnQuery) -> Wait | None:
        if not query.gap:
            return None
        is_lost = query.turn in self._leased_turns and not self.is_good(query.target.site)
        return self.outage() or (Wait(Cause.DELAY, self._now()) if is_lost else None)

    def last_wait(self, query: TurnQuery) -> Wait | None:
        return self.lease_wait(query.target.site, query.gap) if query.gap else None

    def taken(self, turn: Turn) -> None:
        if turn.gap and self.use(turn.name):
            self._leased_turns.add(turn)

    def ended(self, turn: Turn, *, was_sent: bool) -> None:
        if turn in self._leased_turns:
            self._leased_turns.remove(turn)
            self.give_back(turn.name, was_sent=was_sent)

    def lease_wait(self, site: str, gap: float) -> Wait | None:
        """Return why other jobs leave no turn now. It changes nothing."""
        if self._client.is_down:
            # Only an exempt request gets this far, once the outage is past its limit.
            return None
        now, lease = self._now(), self._held.get(site)
        if lease and lease.gap >= gap and self.is_good(site):
            return Wait(Cause.DELAY, lease.begins) if now < lease.begins else None
        if site in self._asking:
            return TURN_IN_USE
        ask_at = self._ask_at.get(site, -inf)
        if now < ask_at:
            return Wait(Cause.DELAY, ask_at)
        return Wait(Cause.DELAY, pursue=partial(self.ask, site, gap))

    def is_good(self, site: str) -> bool:
        """Tell whether no other job can have taken the turn, even if this one was frozen."""
        if (lease := self._held.get(site)) is None:
            return False
        now, wall = lease.confirmed
        # While a machine is suspended, only its wall clock runs.
        return max(self._now() - now, self._clock.wall() - wall) < _GOOD_FOR

    def ask(self, site: str, gap: float) -> None:
        self.give_back(site, was_sent=False)
        # The queue's turns lie unused while requests that wait in the downloader fill it.
        if self._window.admit(site, gap, is_urgent=self._waiting.in_downloader(site)):
            self._take(site, gap)

    def use(self, site: str) -> bool:
        """Mark the site's lease as in use, and tell whether there is one."""
        lease = self._held.get(site)
        if lease is None or lease.in_use:
            return False
        lease.in_use = True
        self._window.use(site)
        self._fill_window()
        return True

    def give_back(self, site: str, *, was_sent: bool) -> None:
        if (lease := self._held.pop(site, None)) is None:
            return
        key, now = turns.PREFIX + site, self._now()
        self._window.leave(site)
        if not was_sent:
            self._client.submit(Operation((key,), partial(turns.give_back, key=key)))
            return
        apply = partial(turns.end, key=key, at=now, gap=lease.gap)
        self._client.submit(Operation((key,), apply), _batching_delay(lease.gap))
        self._gaps[site] = now, lease.gap
        self._gap_ends.set(site, now + lease.gap)

    def close(self) -> None:
        self._is_closed = True
        self._window.clear()
        for site, lease in list(self._held.items()):
            self.give_back(site, was_sent=lease.in_use)

    def _take(self, site: str, gap: float) -> None:
        self._asking.add(site)
        key, others = turns.PREFIX + site, self._aliases.other_keys(site)
        apply = partial(turns.take, key=key, gap=gap, other_keys=others)
        on_grant = partial(self._on_grant, site, gap, self._clock.wall() - self._now())
        # A job that waits in the line comes back well before its turn.
        is_early = self._ask_at.pop(site, None) is not None
        self._client.submit(
            Operation((key, *others), apply, on_grant), _batching_delay(gap) if is_early else 0.0
        )

    def _on_grant(self, site: str, gap: float, to_wall: float, grant: TurnGrant) -> None:
        self._asking.remove(site)
        if grant.is_granted:
            self._held[site] = _Lease(gap, grant.at, (grant.since, grant.since + to_wall))
            if self._is_closed:
                self.give_back(site, was_sent=False)
        else:
            self._ask_at[site] = grant.at
            self._window.leave(site)
            self._fill_window()
        self._waiting.wake(site)

    def _fill_window(self) -> None:
        for site, gap in self._window.fill():
            self._take(site, gap)

    def _before_batch(self) -> None:
        now = self._now()
        if now > self._checked_at + LEAD:
            self._checked_at = now
            self._renew_or_release(now)
        self._fill_window()
        self._ask_ahead(now)
        if now > self._swept_at + LEASE:
            self._swept_at = now
            self._ask_at = {site: at for site, at in self._ask_at.items() if at > now}
            self._gaps = {site: gap for site, gap in self._gaps.items() if sum(gap) > now}

    def _ask_ahead(self, now: float) -> None:
        """Ask for the turns that our own gaps are about to allow, before a request does."""
        while self._gap_ends and self._gap_ends.first_order() <= now + LEAD:
            del self._gap_ends[site := self._gap_ends.first()]
            is_new = site not in self._asking and site not in self._held and site in self._gaps
            is_open = self.pauses.get(site, now) <= now + LEAD and not self._is_closed
            if is_new and is_open and site in self._waiting and self._window.admit_ahead(site):
                self._take(site, self._gaps[site][1])

    def _renew_or_release(self, now: float) -> None:
        for site, lease in list(self._held.items()):
            if lease.in_use and now > lease.confirmed[0] + _RENEW_AFTER:
                self._renew(site, lease)
            elif not lease.in_use and now > lease.begins + _UNUSED_FOR:
                self.give_back(site, was_sent=False)

    def _renew(self, site: str, lease: _Lease) -> None:
        def renewed(is_ours: bool) -> None:
            lease.is_renewing = False
            lease.confirmed = asked_at if is_ours else (-inf, -inf)

        if not lease.is_renewing:
            lease.is_renewing = True
            key, asked_at = turns.PREFIX + site, (self._now(), self._clock.wall())
            self._client.submit(
                Operation((key,), partial(turns.renew, key=key, gap=lease.gap), renewed)
            )

    def _restore_rows(self) -> None:
        """Tell the store again of our downloads and gaps, for the sake of the other jobs."""
        for site, (at, gap) in self._gaps.items():
            key = turns.PREFIX + site
            self._client.submit(
                Operation((key,), partial(turns.end, key=key, at=at, gap=gap, keep=True))
            )
        for site, lease in list(self._held.items()):
            if lease.in_use:
                self._renew(site, lease)
            else:
                self.give_back(site, was_sent=False)


class _PrefetchWindow:
    """Limits the turns that a job holds unused, as other jobs cannot have them meanwhile.

    It has room for about as many as the job used in the last second.
    Sites for which there is no room wait in the order in which they asked.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._needed: set[str] = set()
        # No request has asked for these yet, so they never keep out one that has.
        self._ahead: set[str] = set()
        self._outside: OrderedDict[str, float] = OrderedDict()
        self._uses: deque[float] = deque()

    def admit(self, site: str, gap: float, *, is_urgent: bool) -> bool:
        """Tell whether to ask for the site's turn now. If not, `fill` yields it later."""
        if is_urgent or (not self._outside and len(self._needed) < self._size()):
            self._outside.pop(site, None)
            self._needed.add(site)
            return True
        self._outside[site] = gap
        return False

    def admit_ahead(self, site: str) -> bool:
        has_room = not self._outside and len(self._needed) + len(self._ahead) < self._size()
        if has_room:
            self._ahead.add(site)
        return has_room

    def fill(self) -> Iterator[tuple[str, float]]:
        while self._outside and len(self._needed) < self._size():
            site, gap = self._outside.popitem(last=False)
            self._needed.add(site)
            yield site, gap

    def use(self, site: str) -> None:
        self.leave(site)
        self._uses.append(self._now())
        self._size()

    def leave(self, site: str) -> None:
        self._needed.discard(site)
        self._ahead.discard(site)

    def clear(self) -> None:
        self._outside.clear()

    def _size(self) -> int:
        since = self._now() - _WINDOW_PERIOD
        while self._uses and self._uses[0] < since:
            self._uses.popleft()
        return _MIN_WINDOW + len(self._uses)
