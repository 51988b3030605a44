"""Counts and announces the time for which each host is held."""

import logging
from collections import Counter
from math import inf
from typing import TYPE_CHECKING

from ... import signals
from ...decisions.holds import CLOSURES, Cause, Hold
from ...decisions.pacer import Turn
from ...decisions.recent import Seen, tally
from ...formats.text import printable

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

_LONG_WAIT = 30.0


class Waits:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._is_new = Seen().is_new
        self._running: dict[str, tuple[Cause, float]] = {}
        self.seconds: Counter[str] = Counter()

    def begin(self, host: str, hold: Hold) -> None:
        """Note that the host's requests are held. Only a new cause is reported."""
        if not hold.detail and hold.wake_at == inf:
            return
        if host in self._running and self._running[host][0] is hold.cause:
            return
        self.end(host)
        clock = self._state.clock
        self._running[host] = hold.cause, clock.now()
        until = hold.next_chance if hold.detail else hold.wake_at
        is_long = until - clock.now() >= _LONG_WAIT
        if hold.cause in CLOSURES:
            if self._is_new(host, hold.cause) or is_long:
                logger.info("Holding the requests for %s: %s.", printable(host), hold.detail)
        elif hold.cause is Cause.DELAY and is_long and self._is_new(host, hold.cause):
            gap = self._state.pacer.gap(host)
            logger.info("Waiting for %s: it asks for %g s between requests.", printable(host), gap)
        self._state.crawler.signals.send_catch_log(
            signals.host_waiting,
            host=host,
            cause=hold.cause.value,
            until=None if until == inf else clock.to_wall(until),
        )

    def end(self, host: str) -> float:
        """Return the seconds for which the host was held."""
        if host not in self._running:
            return 0.0
        cause, since = self._running.pop(host)
        seconds = self._state.clock.now() - since
        self._add("wait_seconds", host, cause, seconds)
        return seconds

    def skip(self, turn: Turn, hold: Hold) -> None:
        """Count a wait that report-only mode left out."""
        seconds = hold.next_chance - self._state.clock.now() if hold.detail else turn.gap
        # Every request would wait a whole gap, but a closure is waited out only once.
        if not hold.detail or self._is_new(turn.name, round(hold.next_chance / 60)):
            self._add("would_wait_seconds", turn.name, hold.cause, seconds)
        self._state.crawler.stats.inc_value(f"robots/would_delay/{hold.cause}")

    def _add(self, stat: str, host: str, cause: Cause, seconds: float) -> None:
        stats, key = self._state.crawler.stats, f"robots/{stat}/{cause}"
        stats.set_value(key, round(stats.get_value(key, 0) + seconds, 3))
        tally(self.seconds, host, seconds)
