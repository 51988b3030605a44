"""Each site's pace, and who holds its turn.

The pacer itself knows what robots.txt asks for, and the pauses that sites have asked for. Rate
limits and other jobs have their say as a `PaceSource`.

Invariants: a site that sets a pace has at most one turn out; its gap runs from the end of
one download to the start of the next; and every turn taken is given back.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from ..formats.dates import show_time
from ..formats.pace import NO_PACE, Pace
from . import hours
from .clock import Clock
from .config import Config
from .decisions import TURN_IN_USE, Cause, Resource, Target, Wait, until_time
from .recent import Recent

_STATE_VERSION = 1


@dataclass(slots=True)
class Site:
    """The paces that bind a site, and its latest turns."""

    # One site may have several origins and agents. The slowest pace binds them all.
    paces: Counter[Pace] = field(default_factory=Counter)
    paces_by_origin: dict[str, set[Pace]] = field(default_factory=dict)
    turns_out: int = 0
    ended_at: float = -inf
    last_gap: float = 0.0


@dataclass(slots=True, eq=False)
class Turn:
    """The right to send one request to a site."""

    name: str
    target: Target
    site: Site
    gap: float
    is_beside_another: bool


class TurnQuery(NamedTuple):
    """A request that asks for its site's turn, or whether the `turn` that it has is still good."""

    target: Target
    # What robots.txt asks for between two requests.
    gap: float
    # Until this time, other requests have the first claim.
    behind: float
    turn: Turn | None


class PaceSource(Protocol):
    """Something beside robots.txt that has a say in when a site's next request may start.

    A source overrides what it needs. The questions change nothing.
    """

    def binds(self, site: str) -> bool:
        """Tell whether it may hold the site's requests even if robots.txt sets no pace."""
        return False

    def wait(self, query: TurnQuery) -> Wait | None:
        """Return why the request may not start now."""
        return None

    def last_wait(self, query: TurnQuery) -> Wait | None:
        """Return what is left to get, such as a turn from a store, when all else allows a start."""
        return None

    def taken(self, turn: Turn) -> None:
        return

    def started(self, turn: Turn) -> None:
        return

    def ended(self, turn: Turn, *, was_sent: bool) -> None:
        return

    def interval(self, site: str) -> float:
        """Return the seconds that it keeps between two starts, for forecasts."""
        return 0.0

    def opens_in(self, site: str) -> float:
        """Return the seconds for which it has paused the site, for forecasts."""
        return 0.0

    def snapshot(self) -> dict[str, Any]:
        """Return JSON values for the JOBDIR, under keys of its own."""
        return {}

    def restore(self, snapshot: dict[str, Any], site_of: Callable[[str], str]) -> None:
        return


class Pauses(dict[str, float]):
    """When each site's Retry-After ends, whichever job received it."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._sweep_at = 0
        # Called with the site and the seconds of each pause that this job begins.
        self.on_begun: list[Callable[[str, float], None]] = []

    def begin(self, site: str, seconds: float) -> None:
        if self.extend(site, seconds):
            for listener in self.on_begun:
                listener(site, seconds)

    def extend(self, site: str, seconds: float) -> bool:
        """Tell whether the site's pause has become longer."""
        now = self._now()
        if seconds <= 0 or now + seconds <= self.get(site, -inf):
            return False
        self[site] = now + seconds
        if len(self) > self._sweep_at:
            for name in [name for name, end in self.items() if end <= now]:
                del self[name]
            self._sweep_at = 2 * len(self)
        return True


class Pacer:
    """Says why it is not a request's turn, hands turns out, and takes them back."""

    def __init__(
        self, config: Config, clock: Clock, pauses: Pauses, sources: Sequence[PaceSource]
    ) -> None:
        self._config = config
        self._clock = clock
        self._pauses = pauses
        self._sources = sources
        self._sites = Recent(clock, Site, self._is_in_use)
        self.pause = pauses.begin

    def gap(self, name: str, pace: Pace = NO_PACE) -> float:
        """Return the seconds between the site's requests, with `pace` among its paces."""
        site = self._sites.get(name)
        if pace is NO_PACE and not (site and site.paces):
            return 0.0
        wall, limit = self._clock.wall(), self._config.max_delay
        paces = {pace, *site.paces} if site else {pace}
        return max(hours.gap_within(each, wall, limit) for each in paces)

    def interval(self, name: str) -> float:
        """Return the seconds between two starts that a rate limit calls for."""
        return max((source.interval(name) for source in self._sources), default=0.0)

    def is_limited(self, name: str) -> bool:
        """Tell whether anything but robots.txt may keep one request waiting for another."""
        return any(source.binds(name) for source in self._sources)

    def blocks_others(self, turn: Turn) -> bool:
        """Tell whether the turn may keep another request of its site waiting."""
        return turn.gap > 0 or self.is_limited(turn.name)

    def opens_in(self, name: str) -> float:
        """Return roughly the seconds for which a pause or the time of day closes the site."""
        site, limit = self._sites.get(name), self._config.max_delay
        pauses = (source.opens_in(name) for source in self._sources)
        pause = max(0.0, self.paused_until(name) - self._clock.now(), *pauses)
        wall = self._clock.wall() + pause
        closed = (hours.opens_in(pace, wall, limit) for pace in (site.paces if site else ()))
        return pause + min((seconds for seconds in closed if seconds < inf), default=0.0)

    def paused_until(self, name: str) -> float:
        return self._pauses.get(name, -inf)

    def binds(self, target: Target, pace: Pace) -> bool:
        """Tell whether the site has asked, in any way, that the target's requests wait."""
        site = self._sites.get(target.site)
        if pace is not NO_PACE or (site and site.paces) or self.is_limited(target.site):
            return True
        return target.not_before > 0 or target.site in self._pauses

    def closure(self, target: Target, pace: Pace) -> Wait | None:
        """Return the pause, or the time of day, that keeps the target's requests away now."""
        now, wall, limit = self._clock.now(), self._clock.wall(), self._config.max_delay
        pause = max(0.0, self.paused_until(target.site) - now)
        if 0 < (closed := hours.opens_in(pace, wall + pause, limit)) < inf:
            cause, on, seconds = (
                Cause.VISIT_TIME,
                Resource("origin", target.origin.url),
                pause + closed,
            )
            why = "its Request-rate for these hours is slower than ROBOTS_MAX_DELAY"
            if pace.opens_in(wall + pause):
                why = f"Visit-time is {', '.join(map(str, pace.visit_times[:5]))} UTC"
        elif pause:
            cause, on, seconds, why = Cause.RETRY_AFTER, None, pause, "the site sent Retry-After"
        else:
            return None
        detail = f"{why}, so the next request may go at {show_time(wall + seconds)}"
        return replace(until_time(cause, detail, now + seconds, now, self._config.max_wait), on=on)

    def page_wait(self, target: Target) -> Wait | None:
        """Return the wait of a request that its site has put off, while others may go."""
        seconds, now = target.not_before - self._clock.wall(), self._clock.now()
        if seconds <= 0:
            return None
        detail = f"the site's last response delays this page until {show_time(target.not_before)}"
        wait = until_time(Cause.RATE_LIMIT, detail, now + seconds, now, self._config.max_wait)
        return replace(wait, on=Resource("page", target.site), setting="ROBOTS_MAX_WAIT")

    def turn_waits(
        self, target: Target, pace: Pace, behind: float, turn: Turn | None
    ) -> Iterator[Wait | None]:
        """Yield why it is not a request's turn, or why the turn that it has is of no use."""
        site = self._sites[target.site]
        query = TurnQuery(target, self.gap(target.site, pace), behind, turn)
        for source in self._sources:
            yield source.wait(query)
        if query.gap and (wait := self._gap_wait(site, query)):
            yield wait
        elif turn is None:
            for source in self._sources:
                yield source.last_wait(query)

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

    def take_turn(self, target: Target, pace: Pace) -> Turn:
        self.learn(target, pace)
        name, site = target.site, self._sites[target.site]
        site.turns_out += 1
        turn = Turn(name, target, site, self.gap(name), site.turns_out > 1)
        for source in self._sources:
            source.taken(turn)
        return turn

    def sending(self, turn: Turn) -> None:
        for source in self._sources:
            source.started(turn)

    def since_last_end(self, turn: Turn) -> float:
        """Return the gap before a turn: 0 beside another one, and infinite for the first."""
        return 0.0 if turn.is_beside_another else self._clock.now() - turn.site.ended_at

    def give_back(self, turn: Turn, *, was_sent: bool) -> None:
        site = turn.site
        site.turns_out -= 1
        if was_sent:
            site.ended_at, site.last_gap = self._clock.now(), turn.gap
        for source in self._sources:
            source.ended(turn, was_sent=was_sent)

    def snapshot(self) -> dict[str, Any]:
        """Return, as JSON values, the gaps, pauses and limits that a restart must still keep."""
        now, to_wall = self._clock.now(), self._clock.to_wall
        snapshot = {
            "version": _STATE_VERSION,
            "ended": {
                name: [to_wall(site.ended_at), site.last_gap]
                for name, site in self._sites.items()
                if now < site.ended_at + site.last_gap
            },
            "paused": {name: to_wall(at) for name, at in self._pauses.items() if at > now},
        }
        for source in self._sources:
            snapshot |= source.snapshot()
        return snapshot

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
        for source in self._sources:
            source.restore(snapshot, site_of)

    def _gap_wait(self, site: Site, query: TurnQuery) -> Wait | None:
        now, turn = self._clock.now(), query.turn
        if turn and turn.gap < query.gap:
            return Wait(Cause.DELAY, now)
        if turn.is_beside_another if turn else site.turns_out:
            return TURN_IN_USE
        if now < (due := site.ended_at + query.gap):
            return Wait(Cause.DELAY, due)
        return Wait(Cause.BUSY, query.behind) if now < query.behind else None

    def _is_in_use(self, site: Site) -> bool:
        return site.turns_out > 0 or self._clock.now() < site.ended_at + site.last_gap
