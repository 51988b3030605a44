"""The log lines that say why a crawl is slow, and when it will end."""

from collections import Counter
from collections.abc import Callable, Mapping
from math import ceil, inf

from ..formats.dates import show_time
from ..formats.pace import Pace
from ..formats.text import count, printable
from ..loop import Alarm
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.pacer import Pacer, Turn
from ..policy.ready import WaitQueues
from ..policy.recent import Recent
from . import logger
from .forecast import Backlog, Speed, show_duration
from .stats import never_raises


class ProgressLog:
    """Logs, every LOGSTATS_INTERVAL, which site is the slowest and when it will be done."""

    def __init__(
        self, interval: float, config: Config, clock: Clock, pacer: Pacer, waiting: WaitQueues
    ) -> None:
        self._interval = interval if config.paces else 0.0
        self._max_delay = config.max_delay
        self._clock = clock
        self._pacer = pacer
        self._waiting = waiting
        self._alarm = Alarm(clock.now, self._log)
        self.speeds = Recent(clock, Speed, lambda _: False)
        # Each gives, by site, the pages that it has yet to put in the scheduler.
        self.backlogs: list[Callable[[], Mapping[str, Backlog]]] = []

    def start(self) -> None:
        if self._interval:
            self._alarm.set(self._clock.now() + self._interval)

    def finish(self) -> None:
        self._alarm.cancel()

    @never_raises
    def served(self, turn: Turn, pace: Pace, began: float) -> None:
        speed, now = self.speeds[turn.name], self._clock.now()
        speed.pace = pace
        has_more = turn.site.turns_out > 1 or turn.name in self._waiting
        speed.served(now, now - began, turn.gap, has_more=has_more)

    @never_raises
    def _log(self) -> None:
        self.start()
        counts: Counter[str] = Counter()
        for place in self._waiting.places:
            counts.update({name: site.size for name, site in place.sites.items()})
        unread = set()
        for backlogs in self.backlogs:
            for name, backlog in backlogs().items():
                counts[name] += backlog.pages
                if backlog.has_more:
                    unread.add(name)
        remaining = {
            name: seconds
            for name, pages in counts.items()
            if pages and 0 < (seconds := self._seconds_for(name, pages)) < inf
        }
        if not remaining:
            return
        slowest = max(remaining, key=remaining.__getitem__)
        closed = ceil(self._pacer.opens_in(slowest))
        logger.info(
            "Pacing: %s waiting for %s. Slowest: %s, with %s and %s, %sdone in about %s%s (%s).",
            count(sum(counts[name] for name in remaining), "request"),
            count(len(remaining), "site"),
            *(printable(slowest), count(counts[slowest], "request"), self._pace_of(slowest)),
            f"closed for another {show_duration(closed)}, " if closed else "",
            show_duration(max(remaining[slowest], closed)),
            " at least, as sitemaps remain unread" if unread else "",
            show_time(self._clock.wall() + remaining[slowest]),
        )

    def _seconds_for(self, name: str, pages: int) -> float:
        speed, closed = self.speeds.get(name) or Speed(), self._pacer.opens_in(name)
        speed.limit_gap = self._pacer.interval(name)
        opens = self._clock.wall() + closed
        return closed + speed.seconds_for(pages, self._pacer.gap(name), opens, self._max_delay)

    def _pace_of(self, name: str) -> str:
        limit_gap, gap = self._pacer.interval(name), self._pacer.gap(name)
        if limit_gap > gap:
            return f"a rate limit of {1 / limit_gap:.3g} a second"
        return f"a delay of {gap:g} s" if gap else "no delay"
