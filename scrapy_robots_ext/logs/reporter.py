"""Tells of each decision: in the stats, the log, signals and the audit log."""

import logging
from collections import Counter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler

from .. import signals
from ..audit.log import AuditLog
from ..compat.commands import running_command
from ..exceptions import Disallowed, RobotsRefusal, error_for
from ..formats.audit import BYPASS, REJECTIONS
from ..formats.pace import Pace
from ..formats.text import printable
from ..formats.urls import Origin, origin_of
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import Go, Reason, Refuse, Target, Wait
from ..policy.files import Copy, Failure, FileKind
from ..policy.pacer import Pacer, Turn
from ..policy.ready import Waiting
from ..policy.recent import Seen, tally
from ..services import url_of
from . import logger
from .deferrals import Deferrals
from .faults import Stats, never_raises
from .notices import log_blocked, log_download_error, log_failed, log_fetched, log_landed, log_mode
from .progress import Progress
from .summary import log_refusals, log_waits
from .waits import Waits

_DROP_SETTINGS = {
    "nofollow": "ROBOTS_NOFOLLOW",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW",
    "noindex": "ROBOTS_DROP_NOINDEX",
    "purpose": "ROBOTS_PURPOSE",
}


class _Sending(Struct, frozen=True):
    url: str
    pace: Pace
    began: float
    # The time of its record in the audit log.
    logged_at: float | None


def _is_debugging() -> bool:
    """Scrapy sets LOG_LEVEL on its handler, so the logger would build every line for nothing."""
    each: logging.Logger | None = logger
    while each:
        for handler in each.handlers:
            if handler.level <= logging.DEBUG:
                return True
        each = each.parent
    return False


class Reporter:
    def __init__(
        self, crawler: Crawler, config: Config, clock: Clock, pacer: Pacer, waiting: Waiting
    ) -> None:
        self._crawler = crawler
        self._config = config
        self._pacer = pacer
        self.stats = Stats(crawler.stats)
        self._count = self.stats.inc_value
        self._audit = AuditLog(config, crawler.spider, clock.now) if config.audit_log else None
        interval = crawler.settings.getfloat("LOGSTATS_INTERVAL")
        self.progress = Progress(interval, config, clock, pacer, waiting)
        self._now = clock.now
        self._under_way: dict[Turn, _Sending] = {}
        self.is_new = Seen().is_new
        self.waits = Waits(self.stats, crawler.signals, clock, pacer)
        self.deferrals = Deferrals(self.stats)
        self.refusals: Counter[tuple[str, str]] = Counter()
        self._refusal_kinds: Counter[str] = Counter()
        self._is_shell = running_command() == "shell"
        # The first start request that was forbidden, and why.
        self.denied_start: str | None = None

    def start(self, token: str) -> None:
        log_mode(self._config)
        self.progress.start()
        if self._audit:
            self._audit.start(self._crawler.spider, token, self._config)

    def finish(self, reason: str) -> None:
        self.progress.finish()
        self._log_summary()
        self.deferrals.finish()
        if self._audit:
            self._audit.end(reason)

    def audit_wait(self) -> Wait | None:
        """Return why no request may leave while the audit log cannot be written."""
        return self._audit.wait() if self._audit else None

    @never_raises
    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None:
        if self._audit:
            self._audit.fetched(kind, origin, copy, body, via)
        log_fetched(self._config, kind, origin, copy)

    @never_raises
    def fetch_failed(
        self, kind: FileKind[Any], origin: Origin, failure: Failure, is_first: bool, has_copy: bool
    ) -> None:
        log_failed(self._config, kind, origin, failure, is_first, has_copy)
        self._count("robots/unreachable")
        if self._audit:
            self._audit.fetch_failed(kind, origin, failure)

    def refuse(self, request: Request, target: Target, refusal: Refuse, **more: Any) -> Exception:
        """Report a refusal, and return the error to raise. `more` goes in the audit log."""
        error = error_for(refusal)
        self._note_refusal(request, target, refusal, "refused", **more)
        self.waits.end(target.site)
        self._log_refusal(request, target, refusal, error)
        send = self._crawler.signals.send_catch_log
        send(signals.request_refused, request=request, error=error)
        if self._is_shell and refusal.reason is Reason.UNREACHABLE:
            # The shell would swallow an IgnoreRequest, and go on with no response.
            return ConnectionError(str(error))
        return error

    @never_raises
    def site_failed(self, host: str, refusal: Refuse) -> None:
        """Log, once, a cause that fails all of a host's requests and will not pass."""
        if not refusal.is_passing and self.is_new(host, refusal.reason):
            logger.log(
                # Plain Scrapy logs an error for a robots.txt that it cannot download.
                logging.ERROR if refusal.reason is Reason.UNREACHABLE else logging.WARNING,
                "Requests for %s fail to their errbacks: %s.",
                *(printable(host), refusal.detail),
            )

    def refuse_landed(
        self, request: Request, asked_for: str, target: Target, refusal: Refuse
    ) -> Exception:
        """Refuse a response that a download handler has fetched from another URL than ours."""
        is_forbidden = isinstance(error_for(refusal), Disallowed)
        if is_forbidden and self.is_new(target.origin.host, "landed"):
            log_landed(asked_for, request.url, refusal)
        detail = f"{refusal.detail}; the download handler had already followed a redirect there"
        return self.refuse(request, target, replace(refusal, detail=detail), reached=is_forbidden)

    @never_raises
    def passed(self, request: Request, target: Target, go: Go) -> None:
        """Report what report-only mode lets through."""
        if (refusal := go.waived_refusal) and self._config.report_only:
            self._note_refusal(request, target, refusal, "would_refuse")
            if _is_debugging():
                logger.debug("Would refuse %s: %s", printable(repr(request)), refusal.detail)

    @never_raises
    def blocked(self, url: str, page_url: str | None, target: Target, refusal: Refuse) -> None:
        """Report what a browser page may not load."""
        is_enforced = self._config.enforces
        self.waits.end(target.site)
        self._count(f"robots/{'blocked' if is_enforced else 'would_block'}/{refusal.reason}")
        if _is_debugging():
            verb = "Blocked" if is_enforced else "Would block"
            logger.debug("%s %s: %s", verb, printable(url), refusal.detail)
        if is_enforced and self.is_new(target.origin.host, "blocked"):
            log_blocked(url, page_url, refusal)
        if self._audit:
            self._audit.refused(url, refusal, is_enforced=is_enforced, page=page_url)

    def sending(self, url: str, target: Target, go: Go, turn: Turn, user_agent: str) -> bool:
        """Report a request that is about to leave. It must not, if this returns False."""
        waited, logged_at = self.waits.end(target.site), None
        if not self._config.report_only and (go.waived_refusal or go.waived_wait):
            go = replace(go, waived_refusal=None, waived_wait=None)
        if self._audit:
            gap = self._pacer.since_last_end(turn)
            logged_at = self._audit.sent(url, target, user_agent, go, turn.gap, gap, waited)
            if logged_at is None:
                return False
        if go.basis == BYPASS:
            self._count("robots/bypassed")
        if go.waived_wait:
            self.waits.skip(turn, go.waived_wait)
        self._under_way[turn] = _Sending(url, go.pace, self._now(), logged_at)
        return True

    @never_raises
    def ended(self, turn: Turn, status: int | None) -> None:
        """Report the end of a download, before its turn is given back. None is a failure."""
        if (sending := self._under_way.pop(turn, None)) is None:
            return
        is_rejected = status in REJECTIONS
        if not is_rejected:
            self.progress.served(turn, sending.pace, sending.began)
        # A gap runs from this moment. Without one, a record for each answer would prove nothing.
        if self._audit and sending.logged_at and (turn.gap or is_rejected):
            self._audit.answered(sending.url, sending.logged_at, status)

    @never_raises
    def paused(self, url: str, seconds: float, cause: str) -> None:
        """Report that the answer to this URL has paused its whole site."""
        if self._audit:
            self._audit.paused(url, seconds, cause)

    @never_raises
    def limited(
        self, url: str, site: str, rate: float | None, source: str, concurrency: int | None = None
    ) -> None:
        """Report a site's new limit in requests a second, or at once. With neither it is lifted."""
        self.progress.speeds[site].start_over()
        if self._audit:
            self._audit.limited(url, rate, source, concurrency)

    @never_raises
    def withheld(self, what: str, url: str, page_url: str, cause: str) -> None:
        """Report a link or item that a page's directives rule out."""
        is_enforced = self._config.enforces
        self._count(f"robots/{'dropped' if is_enforced else 'would_drop'}/{cause}")
        if _is_debugging():
            verb = "Dropped" if is_enforced else "Would drop"
            logger.debug("%s %s %s: %s", verb, what, printable(url), cause)
        origin = origin_of(page_url)
        if is_enforced and self.is_new(origin and origin.host, "drops", cause):
            logger.warning(
                "Dropped %s %s, as %s asks (%s). %s changes this. Further drops on that host are "
                "logged at the DEBUG level.",
                *(what, printable(url), printable(page_url), cause, _DROP_SETTINGS[cause]),
            )
        if self._audit:
            self._audit.dropped(url, cause, is_enforced=is_enforced)

    @never_raises
    def _log_summary(self) -> None:
        kinds = self._refusal_kinds
        log_refusals(self.refusals, kinds["refused"], kinds["would_refuse"])
        log_waits(self.waits.seconds, self._config)

    @never_raises
    def _log_refusal(
        self, request: Request, target: Target, refusal: Refuse, error: RobotsRefusal
    ) -> None:
        if isinstance(error, Disallowed):
            self.progress.speeds[target.site].count(is_sent=False)
            self._count("robotstxt/forbidden")
            if self.denied_start is None and request.meta.get("is_start_request"):
                self.denied_start = f"{printable(url_of(request))}: {refusal.detail}"
        elif refusal.is_passing:
            if refusal.reason is not Reason.CLOSING:
                self.deferrals.note(target.site, refusal)
        else:
            self.site_failed(target.origin.host, refusal)
        if refusal.reason is Reason.UNREACHABLE and not refusal.is_passing:
            log_download_error(self._crawler, request, error)
        if _is_debugging():
            start, _, cause = str(error).partition(": ")
            logger.debug("%s: %s: %s", start, printable(repr(request)), cause)

    @never_raises
    def _note_refusal(
        self, /, request: Request, target: Target, refusal: Refuse, kind: str, **more: Any
    ) -> None:
        cause = str(refusal.verdict) if refusal.verdict.rule else refusal.reason
        self._count(f"robots/{kind}/{refusal.reason}")
        self._refusal_kinds[kind] += 1
        tally(self.refusals, (target.origin.host, cause), 1)
        if self._audit:
            self._audit.refused(url_of(request), refusal, is_enforced=kind == "refused", **more)
