"""Tells what each site's answers taught us of its rate limit."""

from collections.abc import Callable

from ..formats.text import printable
from ..logs import logger
from ..logs.reporter import Reporter
from ..logs.stats import never_raises
from . import Lesson, Outcome, Result
from .source import SiteLimits


class LimitReports:
    def __init__(self, now: Callable[[], float], limits: SiteLimits, reporter: Reporter) -> None:
        self._stats = reporter.stats
        self._now = now
        self._limits = limits
        self._reporter = reporter
        # The first estimates are rough, so the log waits for a settled one, or for the end.
        self._untold: dict[str, Lesson] = {}
        self._told: dict[str, Lesson] = {}

    @never_raises
    def answered(self, url: str, site: str, answer: Result, outcome: Outcome) -> None:
        if outcome.pause:
            self._reporter.paused(url, outcome.pause, "retry_after")
        elif hold := self._limits.of(site).hold(now := self._now()):
            if hold.is_stated and answer.is_stated:
                self._reporter.paused(url, hold.until - now, "rate_limit")
            elif hold.refused_for is not None:
                self._reporter.paused(url, hold.until - now, "probe")
        if outcome.lesson:
            self._learnt(url, site, outcome.lesson)

    @never_raises
    def finish(self) -> None:
        for site, lesson in list(self._untold.items()):
            self._tell(site, lesson)

    def _learnt(self, url: str, site: str, lesson: Lesson) -> None:
        self._reporter.limited(url, site, lesson.rate, "learnt", lesson.concurrency)
        told = self._told.get(site)
        if not (lesson.rate or lesson.concurrency):
            self._untold.pop(site, None)
            if self._told.pop(site, None):
                logger.info("%s no longer limits its requests.", printable(site))
        elif lesson.is_settled and not (told and _is_like(told, lesson)):
            self._tell(site, lesson)
        elif not told:
            self._untold[site] = lesson

    def _tell(self, site: str, lesson: Lesson) -> None:
        self._untold.pop(site, None)
        self._told[site] = lesson
        if self._reporter.is_new(site, "has a limit"):
            self._stats.inc_value("robots/rate_limit/sites")
        logger.info(
            "Learnt from its 429 or 503 answers that %s allows %s. "
            "ROBOTS_LEARN_LIMITS = False turns this off.",
            *(printable(site), _in_words(lesson)),
        )


def _is_like(old: Lesson, new: Lesson) -> bool:
    before, after = old.concurrency or old.rate or 0, new.concurrency or new.rate or 0
    return before / 2 <= after <= 2 * before


def _in_words(lesson: Lesson) -> str:
    if lesson.concurrency or not lesson.rate:
        return f"{lesson.concurrency} request{'s' * (lesson.concurrency != 1)} at a time"
    if lesson.rate < 1:
        return f"about one request in {1 / lesson.rate:.1f} s"
    return f"about {lesson.rate:.1f} requests a second"
