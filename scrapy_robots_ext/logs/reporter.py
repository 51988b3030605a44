"""Tells of each decision: in the stats, the log and signals, and to the listener."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler

from .. import signals
from ..compat.commands import running_command
from ..exceptions import Disallowed, RobotsRefusal, error_for
from ..formats.audit import BYPASS, REJECTIONS
from ..formats.pace import Pace
from ..formats.text import printable
from ..formats.urls import Origin, origin_of
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import Go, Reason, Refuse, Target, Wait
from ..policy.files import Copy, FetchFailure, FileKind
from ..policy.pacer import Pacer, Turn
from ..policy.ready import WaitQueues
from ..policy.recent import Seen, tally
from . import logger, messages
from .listener import Listener, Outgoing
from .progress import ProgressLog
from .stats import Stats, never_raises
from .waits import Deferrals, WaitCounter


class Reporter:
    """The rest of the add-on tells it what happened, and it decides who hears of that."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        clock: Clock,
        pacer: Pacer,
        waiting: WaitQueues,
        listener: Listener | None,
        site_url: Callable[[Request], str],
    ) -> None:
        self._site_url = site_url
        self._crawler = crawler
        self._config = config
        self.stats = Stats(crawler.stats)
        self._count = self.stats.inc_value
        self._listener = listener
        self.has_listener = listener is not None
        interval = crawler.settings.getfloat("LOGSTATS_INTERVAL")
        self.progress = ProgressLog(interval, config, clock, pacer, waiting)
        self._now = clock.now
        # The pace of each request in flight, and when it left.
        self._in_flight: dict[Turn, tuple[Pace, float]] = {}
        self.is_new = Seen().is_new
        self.waits = WaitCounter(self.stats, crawler.signals, clock, pacer)
        self.deferrals = Deferrals(self.stats)
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._refusal_kinds: Counter[str] = Counter()
        self._is_shell = running_command() == "shell"
        # The first start request that was forbidden, and why.
        self.denied_start: str | None = None

    # The crawl

    def start(self, token: str) -> None:
        messages.log_mode(self._config)
        self.progress.start()
        if self._listener:
            self._listener.start(token)

    def finish(self, reason: str) -> None:
        self.progress.finish()
        self._log_summary()
        self.deferrals.finish()
        if self._listener:
            self._listener.finish(reason)

    @never_raises
    def _log_summary(self) -> None:
        kinds = self._refusal_kinds
        messages.log_refusals(self._refusals, kinds["refused"], kinds["would_refuse"])
        messages.log_waits(self.waits.seconds, self._config)

    def listener_wait(self) -> Wait | None:
        """Return why no request may leave, as while the audit log cannot be written."""
        return self._listener.wait() if self._listener else None

    # robots.txt and tdmrep.json

    @never_raises
    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None:
        if self._listener:
            self._listener.fetched(kind, origin, copy, body, via)
        messages.log_fetched(self._config, kind, origin, copy)

    @never_raises
    def fetch_failed(
        self,
        kind: FileKind[Any],
        origin: Origin,
        failure: FetchFailure,
        is_first: bool,
        has_copy: bool,
    ) -> None:
        messages.log_fetch_failed(self._config, kind, origin, failure, is_first, has_copy)
        self._count("robots/unreachable")
        if self._listener:
            self._listener.fetch_failed(kind, origin, failure)

    # Refusals

    def refuse(self, request: Request, target: Target, refusal: Refuse, **more: Any) -> Exception:
        """Report a refusal, and return the error to raise. `more` goes to the listener."""
        error = error_for(refusal)
        self._count_refusal(request, target, refusal, "refused", **more)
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
            messages.log_site_failed(host, refusal)

    def refuse_final_url(
        self, request: Request, asked_for: str, target: Target, refusal: Refuse
    ) -> Exception:
        """Refuse a response that a download handler has fetched from another URL than ours."""
        is_forbidden = isinstance(error_for(refusal), Disallowed)
        if is_forbidden and self.is_new(target.origin.host, "redirected"):
            messages.log_followed_redirect(asked_for, request.url, refusal)
        detail = f"{refusal.detail}; the download handler had already followed a redirect there"
        return self.refuse(request, target, replace(refusal, detail=detail), reached=is_forbidden)

    @never_raises
    def passed(self, request: Request, target: Target, go: Go) -> None:
        """Report what report-only mode lets through."""
        if (refusal := go.waived_refusal) and self._config.report_only:
            self._count_refusal(request, target, refusal, "would_refuse")
            if messages.is_debugging():
                logger.debug("Would refuse %s: %s", printable(repr(request)), refusal.detail)

    @never_raises
    def blocked(self, url: str, page_url: str | None, target: Target, refusal: Refuse) -> None:
        """Report what a browser page may not load."""
        is_enforced = self._config.enforces
        self.waits.end(target.site)
        self._count(f"robots/{'blocked' if is_enforced else 'would_block'}/{refusal.reason}")
        if messages.is_debugging():
            verb = "Blocked" if is_enforced else "Would block"
            logger.debug("%s %s: %s", verb, printable(url), refusal.detail)
        if is_enforced and self.is_new(target.origin.host, "blocked"):
            messages.log_blocked(url, page_url, refusal)
        if self._listener:
            self._listener.refused(url, refusal, is_enforced=is_enforced, page=page_url)

    @never_raises
    def withheld(self, what: str, url: str, page_url: str, cause: str) -> None:
        """Report a link or item that a page's directives rule out."""
        is_enforced = self._config.enforces
        self._count(f"robots/{'dropped' if is_enforced else 'would_drop'}/{cause}")
        if messages.is_debugging():
            verb = "Dropped" if is_enforced else "Would drop"
            logger.debug("%s %s %s: %s", verb, what, printable(url), cause)
        origin = origin_of(page_url)
        if is_enforced and self.is_new(origin and origin.host, "drops", cause):
            messages.log_dropped(what, url, page_url, cause)
        if self._listener:
            self._listener.dropped(url, cause, is_enforced=is_enforced)

    @never_raises
    def _log_refusal(
        self, request: Request, target: Target, refusal: Refuse, error: RobotsRefusal
    ) -> None:
        if isinstance(error, Disallowed):
            self.progress.speeds[target.site].count(is_sent=False)
            self._count("robotstxt/forbidden")
            if self.denied_start is None and request.meta.get("is_start_request"):
                self.denied_start = f"{printable(self._site_url(request))}: {refusal.detail}"
        elif refusal.is_passing:
            if refusal.reason is not Reason.CLOSING:
                self.deferrals.note(target.site, refusal)
        else:
            self.site_failed(target.origin.host, refusal)
        if refusal.reason is Reason.UNREACHABLE and not refusal.is_passing:
            messages.log_download_error(self._crawler, request, error)
        if messages.is_debugging():
            start, _, cause = str(error).partition(": ")
            logger.debug("%s: %s: %s", start, printable(repr(request)), cause)

    @never_raises
    def _count_refusal(
        self, /, request: Request, target: Target, refusal: Refuse, kind: str, **more: Any
    ) -> None:
        cause = str(refusal.verdict) if refusal.verdict.rule else refusal.reason
        self._count(f"robots/{kind}/{refusal.reason}")
        self._refusal_kinds[kind] += 1
        tally(self._refusals, (target.origin.host, cause), 1)
        if self._listener:
            self._listener.refused(
                self._site_url(request), refusal, is_enforced=kind == "refused", **more
            )

    # Requests that are sent

    def sending(self, turn: Turn, sent: Outgoing, target: Target, go: Go) -> bool:
        """Report a request that is about to leave. It must not, if this returns False."""
        waited = self.waits.end(target.site)
        if not self._config.report_only and (go.waived_refusal or go.waived_wait):
            go = replace(go, waived_refusal=None, waived_wait=None)
        if self._listener and not self._listener.sending(turn, sent, target, go, waited):
            return False
        if go.basis == BYPASS:
            self._count("robots/bypassed")
        if go.waived_wait:
            self.waits.skip(turn, go.waived_wait)
        self._in_flight[turn] = go.pace, self._now()
        return True

    @never_raises
    def fetching(self, key: object, sent: Outgoing) -> None:
        """Report our request for robots.txt. It has no turn, so `key` stands for it."""
        if self._listener:
            self._listener.fetching(key, sent)

    @never_raises
    def resent(self, key: object) -> None:
        if self._listener:
            self._listener.resent(key)

    @never_raises
    def ended(
        self, key: object, status: int | None, *, is_connected: bool = True, is_ban: bool = False
    ) -> None:
        """Report the end of a download, before its turn is given back. None is a failure."""
        if self._listener:
            self._listener.ended(key, status, is_connected=is_connected, is_ban=is_ban)
        if isinstance(key, Turn) and key in self._in_flight:
            pace, sent_at = self._in_flight.pop(key)
            if not (is_ban or status in REJECTIONS):
                self.progress.served(key, pace, sent_at)

    @never_raises
    def paused(self, url: str, site: str, seconds: float, cause: str) -> None:
        """Report that the response to this URL has paused its whole site."""
        if self._listener:
            self._listener.paused(url, site, seconds, cause)

    @never_raises
    def limited(
        self, url: str, site: str, rate: float | None, source: str, concurrency: int | None = None
    ) -> None:
        """Report a site's new limit in requests a second, or at once. With neither it is lifted."""
        self.progress.speeds[site].start_over()
        if self._listener:
            self._listener.limited(url, rate, source, concurrency)
