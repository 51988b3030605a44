"""Reports the time for which each site is held, and the sites that were given up on."""

import logging
from collections import Counter
from math import inf

from scrapy.signalmanager import SignalManager

from .. import signals
from ..formats.text import printable
from ..policy.clock import Clock
from ..policy.decisions import CLOSURES, Cause, Refuse, Target, Wait
from ..policy.pacer import Pacer, Turn
from ..policy.recent import Seen, tally
from . import logger
from .stats import Stats, never_raises

_LONG_WAIT = 30.0
_SITES_NAMED = 20


class WaitCounter:
    """Times each site's waits for the stats, logs the long ones, and sends `host_waiting`."""

    def __init__(
        self, stats: Stats, signal_manager: SignalManager, clock: Clock, pacer: Pacer
    ) -> None:
        self._stats = stats
        self._signals = signal_manager
        self._clock = clock
        self._pacer = pacer
        self._is_new = Seen().is_new
        self._running: dict[str, tuple[Cause, float]] = {}
        self._totals: dict[str, float] = {}
        self.seconds: Counter[str] = Counter()

    @never_raises
    def begin(self, target: Target, wait: Wait) -> None:
        """Note that the site's requests are held. Only a new cause is reported."""
        if wait.cause is Cause.BUSY or (not wait.detail and wait.wake_at == inf):
            return
        site = target.site
        if site in self._running and self._running[site][0] is wait.cause:
            return
        self.end(site)
        clock = self._clock
        self._running[site] = wait.cause, clock.now()
        until = wait.until if wait.detail else wait.wake_at
        is_long = until - clock.now() >= _LONG_WAIT
        if wait.cause in CLOSURES:
            # Each request that is refused meanwhile begins the same wait anew.
            is_another = is_long and self._is_new(site, wait.cause, round(until / 60))
            if self._is_new(site, wait.cause) or is_another:
                logger.info(
                    "Holding the requests for %s: %s. Other sites go on, and ROBOTS_MAX_WAIT "
                    "limits the wait.",
                    *(printable(site), wait.detail),
                )
        elif wait.setting and until < inf and is_long and self._is_new(site, wait.cause):
            logger.info(
                "Holding the requests for %s: %s. Other sites go on, and %s limits the wait.",
                *(printable(site), wait.detail, wait.setting),
            )
        elif wait.cause is Cause.DELAY and is_long and self._is_new(site, wait.cause):
            gap = self._pacer.gap(site)
            logger.info(
                "Waiting for %s: its robots.txt asks for %g s between requests. Other sites go on. "
                "Lower ROBOTS_MAX_DELAY to leave out sites as slow as this.",
                *(printable(site), gap),
            )
        self._signals.send_catch_log(
            signals.host_waiting,
            host=target.origin.host,
            cause=wait.cause.value,
            until=None if until == inf else clock.to_wall(until),
        )

    def end(self, site: str) -> float:
        """Return the seconds for which the site was held."""
        if site not in self._running:
            return 0.0
        cause, since = self._running.pop(site)
        seconds = self._clock.now() - since
        self._add("wait_seconds", site, cause, seconds)
        return seconds

    @never_raises
    def skip(self, turn: Turn, wait: Wait) -> None:
        """Count a wait that report-only mode left out."""
        is_closure = wait.detail and wait.until < inf
        seconds = wait.until - self._clock.now() if is_closure else turn.gap
        # Every request would wait a whole gap, but a closure is waited out only once.
        if not is_closure or self._is_new(turn.name, round(wait.until / 60)):
            self._add("would_wait_seconds", turn.name, wait.cause, seconds)
        self._stats.inc_value(f"robots/would_delay/{wait.cause}")

    def _add(self, stat: str, site: str, cause: Cause, seconds: float) -> None:
        key = f"robots/{stat}/{cause}"
        # Not `inc_value`, which some collectors allow for whole numbers only.
        self._totals[key] = self._totals.get(key, 0.0) + seconds
        self._stats.set_value(key, round(self._totals[key], 3))
        tally(self.seconds, site, seconds)


class Deferrals:
    """Logs an error for each site whose pages were left behind for a cause that may pass."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._sites: set[str] = set()

    @property
    def has_given_up(self) -> bool:
        return bool(self._sites)

    @never_raises
    def note(
        self, site: str, refusal: Refuse, fate: str = "fail to their errbacks", count: int = 0
    ) -> None:
        """Log one line for each site. `count` is 0 when it is not known."""
        if site in self._sites:
            return
        self._sites.add(site)
        logger.log(
            logging.ERROR if len(self._sites) <= _SITES_NAMED else logging.INFO,
            "%s for %s %s: %s. Run the crawl again later to get them.",
            f"{count} requests" if count > 1 else "Requests",
            *(printable(site), fate, refusal.detail),
        )

    def count(self, requests: int) -> None:
        if requests:
            self._stats.inc_value("robots/deferred", requests)

    @never_raises
    def finish(self) -> None:
        if len(self._sites) > _SITES_NAMED:
            logger.error(
                "Pages of %d sites were left behind. The first %d are named in errors above, "
                "and the rest at the INFO level.",
                *(len(self._sites), _SITES_NAMED),
            )
