"""Reports what each site did and what the crawl concluded: in the log, stats and the audit log."""

import logging
from collections.abc import Callable
from math import inf

from ..formats.text import printable
from ..logs import logger
from ..logs.reporter import Reporter
from ..logs.stats import never_raises
from ..policy.decisions import Cause
from .source import SiteLimits, cause_of
from .values import AS_USUAL, Diagnosis, DownloadResult, FailureKind, LearntLimit, Outcome

_TURN_OFF = "ROBOTS_LEARN_LIMITS = False turns this off."
_DIAGNOSES = {
    Diagnosis.SITE: "%(site)s fails every request with %(kind)s, so it is %(state)s. Its requests "
    f"wait with their retries unspent, and a probe asks now and then.%(caveat)s {_TURN_OFF}",
    Diagnosis.PAGES: "%(site)s fails some pages with %(kind)s but still serves a page that it "
    "served before, so those pages are probably at fault. The crawl goes on at full speed.",
    Diagnosis.PART: "%(site)s fails only pages under /%(part)s with %(kind)s, so that part is "
    f"paused and paced as a site of its own. {_TURN_OFF}",
    Diagnosis.NEVER_SERVED: "%(site)s has served no page, and has failed many with %(kind)s. As "
    "nothing shows that waiting would help, they fail as under plain Scrapy.",
}
_STATES = {
    Cause.RATE_LIMIT: "limiting us or down",
    Cause.BLOCKED: "blocking us",
    Cause.DOWN: "down",
}


class LimitLog:
    """Logs each diagnosis once for a site, and a learnt limit when it has settled or doubled."""

    def __init__(
        self, now: Callable[[], float], limits: SiteLimits, reporter: Reporter, *, paces: bool
    ) -> None:
        self._stats = reporter.stats
        self._now = now
        self._limits = limits
        self._reporter = reporter
        self._paces = paces
        # The first estimates are rough, so the log waits for a settled one, or for the end.
        self._untold: dict[str, LearntLimit] = {}
        self._told: dict[str, LearntLimit] = {}

    def heard(self, url: str, site: str, result: DownloadResult, outcome: Outcome) -> None:
        if outcome is not AS_USUAL or result.is_stated:
            self._report(url, site, result, outcome)

    def requeued(self, kind: FailureKind) -> None:
        self._stats.inc_value(f"robots/{cause_of(kind)}/requeued")

    def control_sent(self) -> None:
        self._stats.inc_value("robots/controls")

    @never_raises
    def finish(self) -> None:
        for name, learnt in list(self._untold.items()):
            self._tell(name, learnt)

    @never_raises
    def _report(self, url: str, site: str, result: DownloadResult, outcome: Outcome) -> None:
        now, limit = self._now(), self._limits.of(site)
        is_part = limit.of(result.part) is not limit
        name = f"{site}/{result.part}" if is_part else site
        if outcome.pause:
            self._reporter.paused(url, site, outcome.pause, "retry_after")
        elif not is_part and (hold := limit.hold(now)):
            if hold.is_stated and result.is_stated:
                self._reporter.paused(url, site, hold.until - now, "rate_limit")
            elif result.failure and hold.failure and hold.until < inf:
                self._reporter.paused(url, site, hold.until - now, "probe")
        if outcome.diagnosis in _DIAGNOSES and self._paces:
            self._diagnosed(site if outcome.part else name, outcome)
        if learnt := outcome.learnt:
            if not is_part:
                self._reporter.limited(url, site, learnt.rate, "learnt", learnt.concurrency)
            self._learnt(name, learnt)

    def _diagnosed(self, name: str, outcome: Outcome) -> None:
        diagnosis, kind = outcome.diagnosis, outcome.cause
        assert diagnosis
        assert kind
        cause = cause_of(kind)
        if not self._reporter.is_new(name, diagnosis, cause, outcome.part):
            return
        words = {
            "site": printable(name),
            "part": printable(outcome.part),
            "kind": outcome.description,
            "state": _STATES[cause],
            "caveat": " Waiting may not help." if kind.is_block_page else "",
        }
        is_trouble = diagnosis is Diagnosis.SITE and cause is not Cause.RATE_LIMIT
        is_trouble |= diagnosis is Diagnosis.NEVER_SERVED
        logger.log(logging.WARNING if is_trouble else logging.INFO, _DIAGNOSES[diagnosis], words)

    def _learnt(self, name: str, learnt: LearntLimit) -> None:
        told = self._told.get(name)
        if not (learnt.rate or learnt.concurrency):
            self._untold.pop(name, None)
            if self._told.pop(name, None):
                logger.info("%s no longer limits its requests.", printable(name))
        elif learnt.is_settled and not (told and _is_like(told, learnt)):
            self._tell(name, learnt)
        elif not told:
            self._untold[name] = learnt

    def _tell(self, name: str, learnt: LearntLimit) -> None:
        self._untold.pop(name, None)
        self._told[name] = learnt
        if self._reporter.is_new(name, "has a limit"):
            self._stats.inc_value("robots/rate_limit/sites")
        logger.info(
            "Learnt from its failures that %s allows %s. %s",
            *(printable(name), _in_words(learnt), _TURN_OFF),
        )


def _is_like(old: LearntLimit, new: LearntLimit) -> bool:
    before, after = old.concurrency or old.rate or 0, new.concurrency or new.rate or 0
    return before / 2 <= after <= 2 * before


def _in_words(learnt: LearntLimit) -> str:
    if learnt.concurrency or not learnt.rate:
        return f"{learnt.concurrency} request{'s' * (learnt.concurrency != 1)} at a time"
    if learnt.rate < 1:
        return f"about one request in {1 / learnt.rate:.1f} s"
    return f"about {learnt.rate:.1f} requests a second"
