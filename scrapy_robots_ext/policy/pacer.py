"""Each site's pace, and who holds its turn.

Invariants: a site that sets a pace has at most one turn out; its gap runs from the end of
one download to the start of the next; and every turn taken is given back.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any

from msgspec.structs import replace

from ..formats.dates import show_time
from ..formats.pace import NO_PACE, Pace
from ..limits import AS_USUAL, REFUSING_STATUSES, Answer, Flight, Limit, Outcome, Patience
from ..limits.peers import Peers
from ..limits.waits import wait_for_hold, wait_for_page
from ..store.leases import Leases
from . import hours
from .clock import Clock
from .config import Config
from .decisions import TURN_IN_USE, Cause, Target, Wait, until_time
from .recent import Recent

_STATE_VERSION = 1


@dataclass(slots=True)
class Site:
    limit: Limit
    # One site may have several origins and agents. The slowest pace binds them all.
    paces: Counter[Pace] = field(default_factory=Counter)
    paces_by_origin: dict[str, set[Pace]] = field(default_factory=dict)
    turns_out: int = 0
    ended_at: float = -inf
    last_gap: float = 0.0


@dataclass(slots=True, eq=False)
class Turn:
    name: str
    site: Site
    gap: float
    is_leased: bool
    is_beside_another: bool
    # Set from the sending of its request until the answer.
    flight: Flight | None = None


class Pacer:
    def __init__(self, config: Config, clock: Clock, leases: Leases) -> None:
        self._config = config
        self._clock = clock
        self._leases = leases
        patience = Patience(config.unreachable_wait, config.max_wait)
        learns = config.learn_limits and (config.paces or config.report_only)
        self._sites = Recent(clock, lambda: Site(Limit(patience, learns=learns)), self._is_in_use)
        # A job that keeps no limit must not teach one to the others.
        self._peers = Peers(leases, clock.now, self.limit) if config.paces else None

    def limit(self, name: str) -> Limit:
        return self._sites[name].limit

    def gap(self, name: str, pace: Pace = NO_PACE) -> float:
        """Return the seconds between the site's requests, with `pace` among its paces."""
        site = self._sites.get(name)
        if pace is NO_PACE and not (site and site.paces):
            return 0.0
        wall, limit = self._clock.wall(), self._config.max_delay
        paces = {pace, *site.paces} if site else {pace}
        return max(hours.gap_within(each, wall, limit) for each in paces)

    def opens_in(self, name: str) -> float:
        """Return roughly the seconds for which a pause or the time of day closes the site."""
        site, limit = self._sites.get(name), self._config.max_delay
        pause = max(0.0, self.paused_until(name) - self._clock.now())
        wall = self._clock.wall() + pause
        closed = (hours.opens_in(pace, wall, limit) for pace in (site.paces if site else ()))
        return pause + min((seconds for seconds in closed if seconds < inf), default=0.0)

    def paused_until(self, name: str) -> float:
        return self._leases.pauses.get(name, -inf)

    def binds(self, target: Target, pace: Pace) -> bool:
        """Tell whether the site has asked, in any way, that the target's requests wait."""
        site = self._sites.get(target.site)
        if pace is not NO_PACE or (site and (site.paces or site.limit.is_watched)):
            return True
        return target.not_before > 0 or target.site in self._leases.pauses

    def closure(self, target: Target, pace: Pace) -> Wait | None:
        """Return the pause, or the time of day, that keeps the target's requests away now."""
        now, wall, limit = self._clock.now(), self._clock.wall(), self._config.max_delay
        pause = max(0.0, self.paused_until(target.site) - now)
        if 0 < (closed := hours.opens_in(pace, wall + pause, limit)) < inf:
            cause, on, seconds = Cause.VISIT_TIME, target.origin.url, pause + closed
            why = "its Request-rate for these hours is slower than ROBOTS_MAX_DELAY"
            if pace.opens_in(wall + pause):
                why = f"Visit-time is {', '.join(map(str, pace.visit_times[:5]))} UTC"
        elif pause:
            cause, on, seconds, why = Cause.RETRY_AFTER, "", pause, "the site sent Retry-After"
        else:
            return None
        detail = f"{why}, so the next request may go at {show_time(wall + seconds)}"
        return replace(until_time(cause, detail, now + seconds, now, self._config.max_wait), on=on)

    def page_wait(self, target: Target) -> Wait | None:
        return wait_for_page(target, self._clock, self._config.max_wait)

    def turn_waits(
        self, name: str, pace: Pace, behind: float, turn: Turn | None
    ) -> Iterator[Wait | None]:
        """Yield why it is not a request's turn, or why the turn that it has is of no use."""
        site = self._sites[name]
        if site.limit.is_watched:
            yield self._limit_wait(site, behind, turn)
        if gap := self.gap(name, pace):
            yield self._leases.outage()
            yield self._gap_wait(name, gap, behind, turn)
        if self._peers and site.limit.is_watched and turn is None:
            yield self._peers.wait(name, site.limit)

    def pursue(self, name: str, wait: Wait) -> None:
        """Ask the other jobs for the turn, when that is all that a request waits for."""
        if wait.lease_gap:
            self._leases.ask(name, wait.lease_gap)
        elif wait.start_interval:
            self._leases.starts.ask(name, wait.start_interval)

    def learn(self, target: Target, pace: Pace) -> None:
        """Bind the site to the pace that an origin asks of one of our agents."""
        if pace is not NO_PACE:
            site = self._sites[target.site]
            known = site.paces_by_origin.setdefault(target.origin.url, set())
            if pace not in known:
                known.add(pace)
                site.paces[pace] += 1

    def learn_anew(self, target: Target, pace: Pace) -> None:
        """Learn from a new file, which replaces all that the origin asked before."""
        if site := self._sites.get(target.site):
            site.paces -= Counter(site.paces_by_origin.pop(target.origin.url, ()))
        self.learn(target, pace)

    def pause(self, name: str, seconds: float) -> None:
        self._leases.pause(name, seconds)

    def take_turn(self, target: Target, pace: Pace) -> Turn:
        self.learn(target, pace)
        name = target.site
        site, gap = self._sites[name], self.gap(name)
        site.turns_out += 1
        if self._peers and site.limit.is_watched:
            self._peers.take_start(name, site.limit)
        return Turn(name, site, gap, gap > 0 and self._leases.use(name), site.turns_out > 1)

    def sending(self, turn: Turn) -> None:
        turn.flight = turn.site.limit.start(self._clock.now())
        self._tell_peers(turn)

    def answered(self, turn: Turn, answer: Answer | None) -> Outcome:
        """Learn from the end of the turn's request. A failed download has no answer."""
        flight, turn.flight = turn.flight, None
        if flight is None:
            return AS_USUAL
        outcome = turn.site.limit.end(flight, self._clock.now(), answer)
        if outcome.pause:
            self.pause(turn.name, outcome.pause)
        self._tell_peers(turn)
        return outcome

    def overheard(self, name: str, answer: Answer) -> Outcome:
        """Take a site's word from a fetch that had no turn, such as that of robots.txt."""
        if answer.stated.quotas:
            self.limit(name).hear(now := self._clock.now(), now, answer)
        if answer.status in REFUSING_STATUSES and (seconds := answer.stated.retry_after):
            self.pause(name, seconds)
            return Outcome(pause=seconds)
        return AS_USUAL

    def since_last_end(self, turn: Turn) -> float:
        """Return the gap before a turn: 0 beside another one, and infinite for the first."""
        return 0.0 if turn.is_beside_another else self._clock.now() - turn.site.ended_at

    def give_back(self, turn: Turn, *, was_sent: bool) -> None:
        site = turn.site
        site.turns_out -= 1
        if turn.flight:
            self.answered(turn, None)
        if was_sent:
            site.ended_at, site.last_gap = self._clock.now(), turn.gap
        if turn.is_leased:
            self._leases.give_back(turn.name, was_sent=was_sent)

    def snapshot(self) -> dict[str, Any]:
        """Return, as JSON values, the gaps, pauses and limits that a restart must still keep."""
        now, to_wall = self._clock.now(), self._clock.to_wall
        return {
            "version": _STATE_VERSION,
            "ended": {
                name: [to_wall(site.ended_at), site.last_gap]
                for name, site in self._sites.items()
                if now < site.ended_at + site.last_gap
            },
            "limits": {
                name: [to_wall(now), site.limit.snapshot(now)]
                for name, site in self._sites.items()
                if site.limit.is_known
            },
            "paused": {name: to_wall(at) for name, at in self._leases.pauses.items() if at > now},
        }

    def restore(self, snapshot: dict[str, Any], site_of: Callable[[str], str]) -> None:
        """`site_of` maps the saved names, as the sites may have been grouped differently."""
        if snapshot["version"] != _STATE_VERSION:
            raise ValueError(f"unknown version {snapshot['version']!r}")
        now, wall = self._clock.now(), self._clock.wall()
        for name, (ended, gap) in snapshot["ended"].items():
            site = self._sites[site_of(name)]
            site.ended_at = max(site.ended_at, now + min(0.0, ended - wall))
            site.last_gap = max(site.last_gap, gap)
        for name, until in snapshot["paused"].items():
            self.pause(site_of(name), until - wall)
        for name, (saved_at, limit) in snapshot.get("limits", {}).items():
            self.limit(site_of(name)).restore(limit, wall - saved_at, now)

    def _limit_wait(self, site: Site, behind: float, turn: Turn | None) -> Wait | None:
        now, limit = self._clock.now(), site.limit
        # Of those that have a turn, the first to reach its sending goes.
        unsent = 0 if turn else site.turns_out - limit.in_flight
        if hold := limit.hold(now, unsent):
            return wait_for_hold(hold, self._clock, self._config.max_wait)
        return Wait(Cause.BUSY, behind) if now < behind and limit.hold(now, unsent + 1) else None

    def _gap_wait(self, name: str, gap: float, behind: float, turn: Turn | None) -> Wait | None:
        now, site = self._clock.now(), self._sites[name]
        if turn and (turn.gap < gap or (turn.is_leased and not self._leases.is_good(name))):
            return Wait(Cause.DELAY, now)
        if turn.is_beside_another if turn else site.turns_out:
            return TURN_IN_USE
        if now < (due := site.ended_at + gap):
            return Wait(Cause.DELAY, due)
        if now < behind:
            return Wait(Cause.BUSY, behind)
        return self._leases.wait(name, gap) if self._config.paces and not turn else None

    def _tell_peers(self, turn: Turn) -> None:
        if self._peers and turn.site.limit.is_watched:
            self._peers.tell(turn.name, turn.site.limit)

    def _is_in_use(self, site: Site) -> bool:
        now = self._clock.now()
        is_held = site.limit.hold(now) is not None
        return site.turns_out > 0 or now < site.ended_at + site.last_gap or is_held
