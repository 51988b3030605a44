"""This job's side of the shared turns: asks the board in the background, never blocking."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from ...formats.text import printable
from ..answers import TURN_IN_USE, Cause, Wait, until_repaired
from ..clock import Clock
from ..ready import Waiting
from .board import LEASE, Board

logger = logging.getLogger(__name__)

# Runs calls in order off the event loop, and hands each result or exception back on it.
RunInBackground = Callable[[Callable[[], Any], Callable[[Any], None]], None]

TICK = 1.0
_RENEW_AFTER = LEASE / 3
# A store that returns may have lost its rows. Every job that is in the middle of a turn
# notices at one tick and claims it again at the next; until then nobody may take one.
RECOVERY = 2.5 * TICK


@dataclass(slots=True)
class _Lease:
    gap: float
    renewed_at: float
    in_use: bool = False


class Leases:
    def __init__(
        self,
        board: Board,
        clock: Clock,
        run: RunInBackground,
        waiting: Waiting,
        outage_wait: float,
    ) -> None:
        self._board = board
        self._now = clock.now
        self._run = run
        self._waiting = waiting
        self._outage_wait = outage_wait
        self._held: dict[str, _Lease] = {}
        self._asking: set[str] = set()
        self._ask_at: dict[str, float] = {}
        self._down_since: float | None = None
        self._error = ""
        self._trusted_at = -inf
        self._is_polling = False
        # When each host's Retry-After ends, whichever job heard it.
        self.pauses: dict[str, float] = {}

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    def outage(self) -> Wait | None:
        if self._down_since is None:
            return None
        detail = f"the ROBOTS_STORE is unreachable ({self._error})"
        deadline = self._down_since + self._outage_wait
        return until_repaired(Cause.STORE, detail, inf, self._now(), deadline)

    def wait(self, host: str, gap: float) -> Wait | None:
        """Return why other jobs leave no turn now. It changes nothing."""
        now = self._now()
        if self.is_down:
            # Only an exempt request gets this far, once the outage is past its limit.
            return None
        if (lease := self._held.get(host)) and now < lease.renewed_at + _RENEW_AFTER:
            return None
        if host in self._asking:
            return TURN_IN_USE
        ask_at = max(self._ask_at.get(host, -inf), self._trusted_at + gap)
        return Wait(Cause.DELAY, ask_at) if now < ask_at else Wait(Cause.DELAY, lease_gap=gap)

    def ask(self, host: str, gap: float) -> None:
        self.give_back(host, was_sent=False)
        self._asking.add(host)
        answered = partial(self._answered, host, gap, self._now())
        self.call(partial(self._board.take, host, gap), answered)

    def use(self, host: str) -> bool:
        """Mark the host's lease as in use, and tell whether there is one."""
        lease = self._held.get(host)
        if lease is None or lease.in_use:
            return False
        lease.in_use = True
        return True

    def give_back(self, host: str, *, was_sent: bool) -> None:
        if lease := self._held.pop(host, None):
            # Bridge the time until the other jobs read a new pause.
            pause = min(self.pauses.get(host, -inf) - self._now(), 2 * TICK)
            gap = max(lease.gap, pause) if was_sent else None
            self.call(partial(self._board.give_back, host, gap))

    def pause(self, host: str, seconds: float) -> None:
        if seconds > 0:
            self.add_pauses({host: seconds})
            self.call(partial(self._board.pause, host, seconds))

    def add_pauses(self, seconds_left: dict[str, float]) -> None:
        now = self._now()
        for host, seconds in seconds_left.items():
            self.pauses[host] = max(self.pauses.get(host, now), now + seconds)

    def tick(self) -> None:
        """Renew turns and read the pauses. To be called every TICK seconds."""
        now = self._now()
        self.pauses = {host: end for host, end in self.pauses.items() if end > now}
        self._ask_at = {host: at for host, at in self._ask_at.items() if at > now}
        self._renew(now - _RENEW_AFTER)
        if not self._is_polling:
            self._is_polling = True
            self.call(self._board.pauses, self._polled)

    def close(self) -> None:
        for host, lease in list(self._held.items()):
            self.give_back(host, was_sent=lease.in_use)

    def call(self, work: Callable[[], Any], then: Callable[[Any], None] = lambda _: None) -> None:
        """Run a board call. When the store fails, note the outage and pass None on."""

        def done(result: Any) -> None:
            if isinstance(result, Exception):
                self._went_down(result)
                result = None
            then(result)

        self._run(work, done)

    def _answered(self, host: str, gap: float, asked_at: float, wait: float | None) -> None:
        self._asking.remove(host)
        if wait == 0:
            self._held[host] = _Lease(gap, asked_at)
        elif wait:
            self._ask_at[host] = self._now() + wait
        self._waiting.wake(host)

    def _renew(self, if_before: float) -> None:
        for host, lease in list(self._held.items()):
            if lease.renewed_at >= if_before:
                continue
            if lease.in_use:
                lease.renewed_at = self._now()
                self.call(partial(self._board.renew, host, lease.gap))
            else:
                self.give_back(host, was_sent=False)

    def _polled(self, seconds_left: dict[str, float] | None) -> None:
        self._is_polling = False
        if seconds_left is None:
            return
        self.add_pauses(seconds_left)
        if self.is_down:
            logger.info("The ROBOTS_STORE is back. Paced hosts go on.")
            self._down_since, self._trusted_at = None, self._now() + RECOVERY
            self._renew(inf)
            self._waiting.wake_all()

    def _went_down(self, error: Exception) -> None:
        self._error = printable(str(error) or type(error).__name__)
        if self._down_since is None:
            self._down_since = self._now()
            logger.warning(
                "The ROBOTS_STORE is unreachable (%s). Hosts that set a pace wait for it, "
                "within ROBOTS_UNREACHABLE_WAIT. Others go on.",
                self._error,
            )
