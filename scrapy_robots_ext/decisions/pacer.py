"""The one object that decides when a host's next turn is.

Invariants: a host that sets a pace has at most one turn out; its gap runs from the end of
one download to the start of the next; and every turn taken is given back.
"""

from dataclasses import dataclass, field
from math import inf
from typing import Any, Self

from ..formats.dates import show_time
from ..formats.pace import NO_PACE, Pace
from .clock import Clock
from .config import Config
from .holds import TURN_IN_USE, Cause, Hold, until_time
from .leases import Leases
from .recent import Recent

_STATE_VERSION = 1


@dataclass(slots=True)
class Host:
    # One hostname may have several origins and agents. The slowest pace binds them all.
    paces: dict[tuple[str, str], Pace] = field(default_factory=dict)
    turns_out: int = 0
    ended_at: float = -inf
    last_gap: float = 0.0


@dataclass(slots=True)
class Turn:
    name: str
    host: Host
    gap: float
    is_leased: bool

    def take(self) -> Self:
        self.host.turns_out += 1
        return self


class Pacer:
    def __init__(self, config: Config, clock: Clock, leases: Leases) -> None:
        self._config = config
        self._clock = clock
        self._leases = leases
        self._hosts = Recent(
            clock,
            Host,
            lambda host: host.turns_out > 0 or clock.now() < host.ended_at + host.last_gap,
        )

    def learn(self, name: str, source: tuple[str, str], pace: Pace) -> None:
        """Note the pace that an (origin, product token) of this host asks for."""
        if pace is not NO_PACE:
            self._hosts[name].paces[source] = pace
        elif (host := self._hosts.get(name)) and host.paces:
            host.paces.pop(source, None)

    def free_turn(self, name: str) -> Turn:
        """Return a turn without a gap, which any number of requests may take while it is free."""
        return Turn(name, self._hosts[name], 0.0, False)

    def is_free(self, turn: Turn) -> bool:
        """Tell whether the turn's host is known to set no pace and no pause."""
        return not turn.host.paces and turn.name not in self._leases.pauses

    def gap(self, name: str) -> float:
        host = self._hosts.get(name)
        if host is None or not host.paces:
            return 0.0
        wall = self._clock.wall()
        gaps = (pace.gap(wall) for pace in host.paces.values())
        # Requests under a longer gap are refused, so it binds no others.
        return max((gap for gap in gaps if gap <= self._config.max_delay), default=0.0)

    def any_pace(self, name: str) -> Pace:
        """Return one of the host's paces, which is good enough for an estimate."""
        host = self._hosts.get(name)
        return next(iter(host.paces.values()), NO_PACE) if host else NO_PACE

    def closure(self, name: str, pace: Pace = NO_PACE) -> Hold | None:
        """Return the Retry-After or Visit-time that closes the host now."""
        if name not in self._leases.pauses and not pace.visit_times:
            return None
        now, wall = self._clock.now(), self._clock.wall()
        pause = max(0.0, self._leases.pauses.get(name, now) - now)
        if closed := pace.opens_in(wall + pause):
            cause = Cause.VISIT_TIME
            why = f"Visit-time is {', '.join(map(str, pace.visit_times[:5]))} UTC"
        elif pause:
            cause, why = Cause.RETRY_AFTER, "the site sent Retry-After"
        else:
            return None
        detail = f"{why}, so the next lawful time is {show_time(wall + pause + closed)}"
        return until_time(cause, detail, now + pause + closed, now, self._config.max_wait)

    def own_hold(self, name: str) -> Hold | None:
        """Return why this job's own requests leave no turn now."""
        if not (gap := self.gap(name)):
            return None
        host = self._hosts[name]
        if host.turns_out:
            return TURN_IN_USE
        due = host.ended_at + gap
        return Hold(Cause.DELAY, due) if self._clock.now() < due else None

    def shared_hold(self, name: str) -> Hold | None:
        """Return why other jobs leave no turn now. Asking starts to get one."""
        gap = self.gap(name)
        return self._leases.hold(name, gap) if gap else None

    def take_turn(self, name: str) -> Turn:
        host = self._hosts[name]
        gap = self.gap(name) if host.paces else 0.0
        return Turn(name, host, gap, gap > 0 and self._leases.use(name)).take()

    def since_last_end(self, turn: Turn) -> float:
        """Return the gap before a turn: 0 beside another one, and infinite for the first."""
        return 0.0 if turn.host.turns_out > 1 else self._clock.now() - turn.host.ended_at

    def give_back(self, turn: Turn, *, was_sent: bool) -> None:
        host = turn.host
        host.turns_out -= 1
        if was_sent:
            host.ended_at, host.last_gap = self._clock.now(), turn.gap
        if turn.is_leased:
            self._leases.give_back(turn.name, was_sent=was_sent)

    def pause(self, name: str, seconds: float) -> None:
        self._leases.pause(name, seconds)

    def paused_until(self, name: str) -> float:
        return self._leases.pauses.get(name, -inf)

    def snapshot(self) -> dict[str, Any]:
        """Return, as JSON values, the gaps and pauses that a restart must still keep."""
        now, to_wall = self._clock.now(), self._clock.to_wall
        return {
            "version": _STATE_VERSION,
            "ended": {
                name: [to_wall(host.ended_at), host.last_gap]
                for name, host in self._hosts.items()
                if now < host.ended_at + host.last_gap
            },
            "paused": {name: to_wall(at) for name, at in self._leases.pauses.items() if at > now},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        if snapshot["version"] != _STATE_VERSION:
            raise ValueError(f"unknown version {snapshot['version']!r}")
        now, wall = self._clock.now(), self._clock.wall()
        for name, (ended, gap) in snapshot["ended"].items():
            host = self._hosts[name]
            host.ended_at, host.last_gap = now + min(0.0, ended - wall), gap
        for name, until in snapshot["paused"].items():
            self.pause(name, until - wall)
