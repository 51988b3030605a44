"""Every site's rate limit, as a source of pace."""

from collections.abc import Callable
from math import inf
from typing import Any

from msgspec.structs import replace

from ..formats.dates import show_time
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import Cause, Wait, until_time
from ..policy.pacer import PaceSource, Pauses, Turn, TurnQuery
from ..policy.recent import Recent
from ..store.leases import Leases
from .limit import Limit
from .peers import Peers
from .values import AS_USUAL, REFUSING_STATUSES, Flight, Hold, Outcome, Patience, Result

# A longer wait is spent in the queue, where a request takes none of CONCURRENT_REQUESTS.
_BRIEF = 0.5


class SiteLimits(PaceSource):
    """Keeps a `Limit` for each site, and tells it of each request's start and end."""

    def __init__(self, config: Config, clock: Clock, pauses: Pauses, leases: Leases) -> None:
        self._clock = clock
        self._pauses = pauses
        self._max_wait = config.max_wait
        patience = Patience(config.unreachable_wait, config.max_wait)
        learns = config.learn_limits and (config.paces or config.report_only)
        self._limits = Recent(clock, lambda: Limit(patience, learns=learns), self._is_in_use)
        self._sent: dict[Turn, Flight] = {}
        # A job that keeps no limit must not teach one to the others.
        self._peers = Peers(leases, clock.now, self.of) if config.paces else None

    def of(self, site: str) -> Limit:
        return self._limits[site]

    def binds(self, site: str) -> bool:
        limit = self._limits.get(site)
        return limit is not None and limit.is_watched

    def interval(self, site: str) -> float:
        limit = self._limits.get(site)
        return limit.gap if limit else 0.0

    def wait(self, query: TurnQuery) -> Wait | None:
        now, limit = self._clock.now(), self._limits.get(query.target.site)
        if not (limit and limit.is_watched):
            return None
        # Of those that have a turn, the first to reach its sending goes.
        unsent = 0 if query.turn else query.turns_out - limit.in_flight
        if hold := limit.hold(now, unsent):
            return self._wait_for(hold)
        is_behind = now < query.behind and limit.hold(now, unsent + 1)
        return Wait(Cause.BUSY, query.behind) if is_behind else None

    def last_wait(self, query: TurnQuery) -> Wait | None:
        site = query.target.site
        return self._peers.wait(site, self.of(site)) if self._peers and self.binds(site) else None

    def taken(self, turn: Turn) -> None:
        if self._peers and self.binds(turn.name):
            self._peers.take_start(turn.name, self.of(turn.name))

    def started(self, turn: Turn) -> None:
        limit = self.of(turn.name)
        self._sent[turn] = limit.start(self._clock.now())
        self._tell_peers(turn.name, limit)

    def ended(self, turn: Turn, *, was_sent: bool) -> None:
        if turn in self._sent:
            self.answered(turn, None)

    def answered(self, turn: Turn, answer: Result | None) -> Outcome:
        """Learn from the end of the turn's request. A failed download has no answer."""
        if (flight := self._sent.pop(turn, None)) is None:
            return AS_USUAL
        limit = self.of(turn.name)
        outcome = limit.end(flight, self._clock.now(), answer)
        if outcome.pause:
            self._pauses.begin(turn.name, outcome.pause)
        self._tell_peers(turn.name, limit)
        return outcome

    def overheard(self, site: str, answer: Result) -> Outcome:
        """Take a site's word from a fetch that had no turn, such as that of robots.txt."""
        if answer.stated.quotas:
            self.of(site).hear(now := self._clock.now(), now, answer)
        if answer.status in REFUSING_STATUSES and (seconds := answer.stated.retry_after):
            self._pauses.begin(site, seconds)
            return Outcome(pause=seconds)
        return AS_USUAL

    def snapshot(self) -> dict[str, Any]:
        now, wall = self._clock.now(), self._clock.wall()
        known = ((site, limit) for site, limit in self._limits.items() if limit.is_known)
        return {"limits": {site: [wall, limit.snapshot(now)] for site, limit in known}}

    def restore(self, snapshot: dict[str, Any], site_of: Callable[[str], str]) -> None:
        now, wall = self._clock.now(), self._clock.wall()
        for name, (saved_at, limit) in snapshot.get("limits", {}).items():
            self.of(site_of(name)).restore(limit, wall - saved_at, now)

    def _wait_for(self, hold: Hold) -> Wait:
        now, until = self._clock.now(), hold.until
        if hold.refused_for is not None:
            detail = f"the site has answered only 429 or 503 for {hold.refused_for:.0f} s"
            setting = "ROBOTS_MAX_WAIT" if hold.has_served else "ROBOTS_UNREACHABLE_WAIT"
            return Wait(
                Cause.RATE_LIMIT, until, None, detail, until, hold.is_overdue, setting=setting
            )
        if until == inf or until - now < _BRIEF:
            return Wait(Cause.RATE_LIMIT, until)
        why = "the site's RateLimit headers allow" if hold.is_stated else "its rate limit allows"
        detail = f"{why} no request before {show_time(self._clock.to_wall(until))}"
        wait = until_time(Cause.RATE_LIMIT, detail, until, now, self._max_wait)
        return replace(wait, setting="ROBOTS_MAX_WAIT")

    def _tell_peers(self, site: str, limit: Limit) -> None:
        if self._peers and limit.is_watched:
            self._peers.tell(site, limit)

    def _is_in_use(self, limit: Limit) -> bool:
        return limit.in_flight > 0 or limit.hold(self._clock.now()) is not None
