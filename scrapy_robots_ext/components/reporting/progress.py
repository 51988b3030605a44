"""The log lines that say why a crawl is slow, and when it will end."""

import logging
from collections import Counter
from datetime import timedelta

from scrapy.settings import BaseSettings

from ...decisions.clock import Clock
from ...decisions.config import Config
from ...decisions.pacer import Pacer
from ...decisions.ready import Waiting
from ...formats.dates import show_time
from ...formats.text import printable
from ..loop import Alarm
from .reporter import Reporter

logger = logging.getLogger(__name__)

_TOP = 5


class Progress:
    def __init__(
        self,
        settings: BaseSettings,
        config: Config,
        clock: Clock,
        pacer: Pacer,
        waiting: Waiting,
        reporter: Reporter,
    ) -> None:
        self._config = config
        self._clock = clock
        self._pacer = pacer
        self._waiting = waiting
        self._reporter = reporter
        self._interval = settings.getfloat("LOGSTATS_INTERVAL")
        self._alarm = Alarm(clock.now, self._log)

    def start(self) -> None:
        if self._interval and self._config.paces:
            self._alarm.set(self._clock.now() + self._interval)

    def finish(self) -> None:
        self._alarm.cancel()
        reporter = self._reporter
        note = " (report only)" if self._config.report_only else ""
        if refusals := reporter.refusals.most_common(_TOP):
            parts = (f"{count} by {cause} on {host}" for (host, cause), count in refusals)
            logger.info("Most refusals%s: %s", note, printable("; ".join(parts)))
        if waits := reporter.waits.seconds.most_common(_TOP):
            parts = (f"{seconds:.1f} s for {host}" for host, seconds in waits)
            logger.info("Longest waits%s: %s", note, printable("; ".join(parts)))

    def _log(self) -> None:
        self.start()
        counts: Counter[str] = Counter()
        for place in self._waiting.places:
            counts.update({name: site.size for name, site in place.sites.items()})
        remaining = {
            name: seconds
            for name, count in counts.items()
            if (seconds := count * self._pacer.gap(name) + self._pacer.opens_in(name))
        }
        if remaining:
            slowest = max(remaining, key=remaining.__getitem__)
            logger.info(
                "Pacing: %d requests wait on %d hosts. Slowest: %s, with %d requests and a delay "
                "of %g s, done in about %s (%s).",
                *(sum(counts[name] for name in remaining), len(remaining)),
                *(printable(slowest), counts[slowest], self._pacer.gap(slowest)),
                timedelta(seconds=round(remaining[slowest])),
                show_time(self._clock.wall() + remaining[slowest]),
            )
