"""The log lines that say why a crawl is slow, and when it will end."""

import logging
from collections import Counter
from datetime import timedelta
from typing import TYPE_CHECKING

from ...formats.dates import show_time
from ...formats.text import printable
from ..loop import Alarm

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

_TOP = 5


class Progress:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._interval = state.crawler.settings.getfloat("LOGSTATS_INTERVAL")
        self._alarm = Alarm(state.clock.now, self._log)

    def start(self) -> None:
        if self._interval and self._state.config.enforces:
            self._alarm.set(self._state.clock.now() + self._interval)

    def finish(self) -> None:
        self._alarm.cancel()
        reporter = self._state.reporter
        note = " (report only)" if self._state.config.report_only else ""
        if refusals := reporter.refusals.most_common(_TOP):
            parts = (f"{count} by {cause} on {host}" for (host, cause), count in refusals)
            logger.info("Most refusals%s: %s", note, printable("; ".join(parts)))
        if waits := reporter.waits.seconds.most_common(_TOP):
            parts = (f"{seconds:.1f} s for {host}" for host, seconds in waits)
            logger.info("Longest waits%s: %s", note, printable("; ".join(parts)))

    def _log(self) -> None:
        self.start()
        state = self._state
        counts = Counter(state.room.counts())
        for queue in state.queues:
            counts.update({name: host.size for name, host in queue.hosts.items()})
        now = state.clock.now()
        remaining = {}
        for name, count in counts.items():
            closure = state.pacer.closure(name, state.pacer.any_pace(name))
            if seconds := count * state.pacer.gap(name) + (
                max(0, closure.next_chance - now) if closure else 0
            ):
                remaining[name] = seconds
        if remaining:
            slowest = max(remaining, key=remaining.__getitem__)
            logger.info(
                "Pacing: %d requests wait on %d hosts. Slowest: %s, with %d requests and a delay "
                "of %g s, done in about %s (%s).",
                *(sum(counts[name] for name in remaining), len(remaining)),
                *(printable(slowest), counts[slowest], state.pacer.gap(slowest)),
                timedelta(seconds=round(remaining[slowest])),
                show_time(state.clock.wall() + remaining[slowest]),
            )
