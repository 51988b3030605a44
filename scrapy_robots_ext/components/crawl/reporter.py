"""Tells of each decision: in the stats, the log, signals and the audit log."""

import logging
from collections import Counter
from typing import TYPE_CHECKING

from scrapy import Request

from ... import signals
from ...decisions.holds import CLOSURES
from ...decisions.outcomes import Copy, Failure, Source
from ...decisions.policy import Reason, Refusal, refusal_for
from ...decisions.recent import Seen, tally
from ...formats.audit import BYPASS
from ...formats.records import MAX_SIZE
from ...formats.text import printable
from ...formats.urls import Origin, origin_of
from ..exceptions import Disallowed, RobotsRefusal, error_for
from .audit import AuditLog
from .lanes import Readiness
from .tickets import Ticket
from .waits import Waits

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

_DROP_SETTINGS = {
    "nofollow": "ROBOTS_NOFOLLOW",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW",
    "noindex": "ROBOTS_DROP_NOINDEX",
    "purpose": "ROBOTS_PURPOSE",
}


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
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._count = state.crawler.stats.inc_value
        path = state.config.audit_log
        self._audit = AuditLog(path, state.crawler.spider) if path else None
        self.is_new = Seen().is_new
        self.waits = Waits(state)
        self.refusals: Counter[tuple[str, str]] = Counter()
        self.has_given_up = False
        # The first start request that was forbidden, and why.
        self.denied_start: str | None = None

    def start(self) -> None:
        config = self._state.config
        if config.report_only:
            logger.warning(
                "ROBOTS_REPORT_ONLY is set: delays, visiting hours, outages and page directives "
                "are counted, not enforced. Disallowed pages are %s.",
                "still refused, as ROBOTSTXT_OBEY is True"
                if config.obey
                else "counted and fetched",
            )
        elif not config.obey:
            logger.warning("ROBOTSTXT_OBEY is False: nothing that sites ask of robots is enforced.")
        if self._audit:
            self._audit.start(
                self._state.crawler.spider, self._state.identity.default_token, config
            )

    def closing(self) -> None:
        for queue in self._state.queues:
            self.giving_up(queue, "stay in the JOBDIR" if queue.is_persistent else "are dropped")
            if left := sum(queue.hosts[name].size for name in queue.overdue):
                self._count("robots/deferred", left)

    def finish(self, reason: str) -> None:
        if self._audit:
            self._audit.end(reason)

    def fetched(self, origin: Origin, copy: Copy, body: bytes, via: str) -> None:
        site = printable(origin.url)
        if copy.robots.truncated:
            size = MAX_SIZE >> 20
            logger.warning("The robots.txt of %s is cut at the limit of %d MiB.", site, size)
        if copy.source is Source.FORBIDDEN:
            effect = "the site is refused" if self._state.config.deny_on_403 else "all is allowed"
            logger.warning(
                "The robots.txt of %s answered HTTP %d, so %s. ROBOTS_DENY_ON_403 changes this.",
                *(site, copy.status, effect),
            )
        if self._audit:
            self._audit.fetched(origin, copy, body, via)

    def fetch_failed(self, origin: Origin, failure: Failure, *, is_first: bool) -> None:
        if self._state.origins[origin].copy:
            effect = "The old copy stays in force."
        elif not self._state.config.enforces:
            effect = "Its requests are sent all the same."
        elif failure.is_final:
            effect = "Its requests fail."
        else:
            effect = "Its requests wait, within ROBOTS_UNREACHABLE_WAIT."
        logger.log(
            logging.WARNING if is_first else logging.DEBUG,
            "The robots.txt of %s is unreachable (%s). %s",
            *(printable(origin.url), failure.detail, effect),
        )
        self._count("robots/unreachable")
        if self._audit:
            self._audit.fetch_failed(origin, failure)

    def refuse(self, request: Request, refusal: Refusal) -> RobotsRefusal:
        """Report a refusal, and return the error to raise."""
        error = error_for(refusal)
        host = self._note_refusal(request, refusal, "refused")
        self.waits.end(host)
        if isinstance(error, Disallowed):
            self._count("robotstxt/forbidden")
            if self.denied_start is None and request.meta.get("is_start_request"):
                self.denied_start = f"{printable(request.url)}: {refusal.detail}"
        else:
            self.has_given_up |= refusal.is_passing
            if refusal.reason is Reason.CLOSING:
                # Each is named, as no JOBDIR holds it.
                logger.warning(
                    "Not fetched, and not kept for a resume: %s, as %s.",
                    *(printable(request.url), refusal.detail),
                )
            elif self.is_new(host, refusal.reason):
                logger.warning("Requests for %s fail: %s.", printable(host), refusal.detail)
        if _is_debugging():
            start, _, cause = str(error).partition(": ")
            logger.debug("%s: %s: %s", start, printable(repr(request)), cause)
        send = self._state.crawler.signals.send_catch_log
        send(signals.request_refused, request=request, error=error)
        return error

    def would_refuse(self, request: Request, refusal: Refusal) -> None:
        self._note_refusal(request, refusal, "would_refuse")
        if _is_debugging():
            logger.debug("Would refuse %s: %s", printable(repr(request)), refusal.detail)

    def giving_up(self, queue: Readiness, fate: str) -> None:
        for name, hold in queue.overdue.items():
            # This line stands for the one that each refusal would otherwise bring.
            self.is_new(name, Reason(hold.cause))
            if self.is_new(name, hold.cause, fate):
                logger.warning(
                    "%d requests for %s %s: %s.%s",
                    *(queue.hosts[name].size, printable(name), fate, refusal_for(hold).detail),
                    "" if hold.cause in CLOSURES else " They are lawful once it answers again.",
                )

    def sending(self, request: Request, ticket: Ticket, user_agent: str) -> None:
        turn, ruling, skipped = ticket.turn, ticket.ruling, ticket.skipped_hold
        assert turn
        assert ruling
        waited = self.waits.end(turn.name)
        if ruling.basis == BYPASS:
            self._count("robots/bypassed")
        if skipped:
            self.waits.skip(turn, skipped)
        if self._audit:
            gap = self._state.pacer.since_last_end(turn)
            sending = user_agent, ruling, turn.gap, skipped, gap, waited
            self._audit.sent(request.url, sending, self._state.engine.sends_at_next_poll(request))

    def withheld(self, what: str, url: str, page_url: str, cause: str) -> None:
        """Report a link or item that a page's directives rule out."""
        is_enforced = self._state.config.enforces
        self._count(f"robots/{'dropped' if is_enforced else 'would_drop'}/{cause}")
        if _is_debugging():
            verb = "Dropped" if is_enforced else "Would drop"
            logger.debug("%s %s %s: %s", verb, what, printable(url), cause)
        origin = origin_of(page_url)
        if is_enforced and self.is_new(origin and origin.host, "drops", cause):
            logger.warning(
                "Dropped %s %s, as %s asks (%s). %s changes this. Said once for each host.",
                *(what, printable(url), printable(page_url), cause, _DROP_SETTINGS[cause]),
            )
        if self._audit:
            self._audit.dropped(url, cause, is_enforced=is_enforced)

    def _note_refusal(self, request: Request, refusal: Refusal, kind: str) -> str:
        origin = origin_of(request.url)
        assert origin
        verdict = refusal.verdict
        self._count(f"robots/{kind}/{refusal.reason}")
        tally(self.refusals, (origin.host, str(verdict) if verdict.rule else refusal.reason), 1)
        if self._audit:
            self._audit.refused(request.url, refusal, is_enforced=kind == "refused")
        return origin.host
