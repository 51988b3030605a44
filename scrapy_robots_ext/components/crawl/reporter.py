"""Tells of each decision: in the stats, the log, signals and the audit log."""

import logging
from collections import Counter
from importlib.metadata import version
from math import inf
from typing import TYPE_CHECKING, Any

from scrapy import Request

from ...decisions.holds import Cause, Hold
from ...decisions.outcomes import Copy, Failure, Source
from ...decisions.policy import Reason, Refusal, refusal_for
from ...formats.audit import BYPASS
from ...formats.records import MAX_SIZE, as_text, read_lines
from ...formats.text import printable, without_credentials
from ...formats.urls import Origin, origin_of
from .. import signals
from ..exceptions import Disallowed, RobotsRefusal, error_for
from ..internals import header
from .audit import AuditLog
from .lanes import Readiness
from .tickets import Ticket

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

_LONG_WAIT = 30.0
_CLOSURES = (Cause.RETRY_AFTER, Cause.VISIT_TIME)
# Bounds what is remembered of a broad crawl.
_REMEMBERED = 10_000


class Reporter:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._count = state.crawler.stats.inc_value
        path = state.config.audit_log
        self._audit = AuditLog(path, state.crawler.spider) if path else None
        self._seen: dict[object, None] = {}
        self._waiting: dict[str, tuple[Cause, float]] = {}
        self.refusals: Counter[tuple[str, str]] = Counter()
        self.seconds_waited: Counter[str] = Counter()
        self.has_given_up = False
        self.has_denied_start = False

    def is_new(self, *key: object) -> bool:
        """Tell whether this is the first time for the key, so that a thing is said once."""
        if key in self._seen:
            return False
        if len(self._seen) >= _REMEMBERED:
            self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED // 2 :])
        self._seen[key] = None
        return True

    def start(self) -> None:
        config, spider = self._state.config, self._state.crawler.spider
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
        self._record(
            "start",
            spider=getattr(spider, "name", None),
            job=getattr(spider, "_job", None),
            version=version("scrapy-robots-ext"),
            token=self._state.identity.default_token,
            settings=config.as_settings(),
        )

    def closing(self) -> None:
        for queue in self._state.queues:
            self.giving_up(queue, "stay in the JOBDIR" if queue.is_persistent else "are dropped")
            if left := sum(queue.hosts[name].size for name in queue.overdue):
                self._count("robots/deferred", left)

    def finish(self, reason: str) -> None:
        self._record("end", reason=reason)
        if self._audit:
            self._audit.close()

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
            is_new = copy.sha256 is not None and self.is_new(copy.sha256)
            text = as_text(b"\n".join([*read_lines(body), b""])) if is_new else ""
            self._audit.write(
                "robots",
                origin=origin.url,
                via=via,
                url=without_credentials(copy.url),
                status=copy.status,
                outcome=copy.source,
                sha256=copy.sha256,
                **({"text": without_credentials(text)} if is_new else {}),
            )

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
        self._record(
            "robots",
            origin=origin.url,
            outcome="unreachable",
            status=failure.status,
            error=failure.detail,
        )

    def refuse(self, request: Request, refusal: Refusal) -> RobotsRefusal:
        """Report a refusal, and return the error to raise."""
        error = error_for(refusal)
        host = self._note_refusal(request, refusal, "refused")
        self._end_wait(host)
        if isinstance(error, Disallowed):
            self._count("robotstxt/forbidden")
            self.has_denied_start |= bool(request.meta.get("is_start_request"))
        else:
            self.has_given_up |= refusal.is_passing
            if self.is_new(host, refusal.reason):
                logger.warning("Requests for %s fail: %s.", printable(host), refusal.detail)
        if logger.isEnabledFor(logging.DEBUG):
            start, _, cause = str(error).partition(": ")
            logger.debug("%s: %s: %s", start, printable(repr(request)), cause)
        send = self._state.crawler.signals.send_catch_log
        send(signals.request_refused, request=request, error=error)
        return error

    def would_refuse(self, request: Request, refusal: Refusal) -> None:
        self._note_refusal(request, refusal, "would_refuse")
        logger.debug("Would refuse %s: %s", printable(repr(request)), refusal.detail)

    def giving_up(self, queue: Readiness, fate: str) -> None:
        for name, hold in queue.overdue.items():
            # This line stands for the one that each refusal would otherwise bring.
            self.is_new(name, Reason(hold.cause))
            if self.is_new(name, hold.cause, fate):
                logger.warning(
                    "%d requests for %s %s: %s.%s",
                    *(queue.hosts[name].size, printable(name), fate, refusal_for(hold).detail),
                    "" if hold.cause in _CLOSURES else " They are lawful once it answers again.",
                )

    def waiting(self, host: str, hold: Hold) -> None:
        """Note that the host's requests are held. Only a new cause is reported."""
        if not hold.detail and hold.wake_at == inf:
            return
        if host in self._waiting and self._waiting[host][0] is hold.cause:
            return
        self._end_wait(host)
        clock = self._state.clock
        self._waiting[host] = hold.cause, clock.now()
        until = hold.next_chance if hold.detail else hold.wake_at
        is_long = until - clock.now() >= _LONG_WAIT
        if hold.cause in _CLOSURES:
            if self.is_new(host, "waits", hold.cause) or is_long:
                logger.info("Holding the requests for %s: %s.", printable(host), hold.detail)
        elif hold.cause is Cause.DELAY and is_long and self.is_new(host, "waits", hold.cause):
            gap = self._state.pacer.gap(host)
            logger.info("Waiting for %s: it asks for %g s between requests.", printable(host), gap)
        self._state.crawler.signals.send_catch_log(
            signals.host_waiting,
            host=host,
            cause=hold.cause.value,
            until=None if until == inf else clock.to_wall(until),
        )

    def sending(self, request: Request, ticket: Ticket, since_last_end: float) -> None:
        turn, ruling = ticket.turn, ticket.ruling
        assert turn
        assert ruling
        waited = self._end_wait(turn.name)
        if ruling.basis == BYPASS:
            self._count("robots/bypassed")
        extra: dict[str, Any] = {}
        if hold := ticket.skipped_hold:
            seconds = hold.next_chance - self._state.clock.now() if hold.detail else turn.gap
            # Every request would wait a whole gap, but a closure is waited out only once.
            if not hold.detail or self.is_new(turn.name, "skips", round(hold.next_chance / 60)):
                self._add_wait("would_wait_seconds", turn.name, hold.cause, seconds)
            self._count(f"robots/would_delay/{hold.cause}")
            extra["would_wait"] = hold.cause
        if self._audit:
            if ruling.refusal:
                extra["would_refuse"] = ruling.refusal.reason
            gap = 0.0 if turn.host.turns_out > 1 else since_last_end
            self._audit.write(
                "sent",
                url=without_credentials(request.url),
                user_agent=header(request, "User-Agent"),
                basis=ruling.basis,
                rule=ruling.verdict.rule,
                line=ruling.verdict.line,
                sha256=ruling.copy and ruling.copy.sha256,
                delay=turn.gap,
                gap=None if gap == inf else round(gap, 6),
                wait=round(waited, 6),
                **extra,
            )

    def withheld(self, what: str, cause: str, url: str) -> None:
        """Report a link or item that a page's directives rule out."""
        is_enforced = self._state.config.enforces
        self._count(f"robots/{'dropped' if is_enforced else 'would_drop'}/{cause}")
        verb = "Dropped" if is_enforced else "Would drop"
        logger.debug("%s %s %s: %s", verb, what, printable(url), cause)
        self._record("dropped", url=without_credentials(url), reason=cause, enforced=is_enforced)

    def _note_refusal(self, request: Request, refusal: Refusal, kind: str) -> str:
        origin = origin_of(request.url)
        assert origin
        verdict = refusal.verdict
        self._count(f"robots/{kind}/{refusal.reason}")
        _tally(self.refusals, (origin.host, str(verdict) if verdict.rule else refusal.reason), 1)
        self._record(
            "refused",
            url=without_credentials(request.url),
            reason=refusal.reason,
            rule=verdict.rule,
            line=verdict.line,
            detail=refusal.detail,
            enforced=kind == "refused",
        )
        return origin.host

    def _end_wait(self, host: str) -> float:
        if host not in self._waiting:
            return 0.0
        cause, since = self._waiting.pop(host)
        seconds = self._state.clock.now() - since
        self._add_wait("wait_seconds", host, cause, seconds)
        return seconds

    def _add_wait(self, stat: str, host: str, cause: Cause, seconds: float) -> None:
        stats, key = self._state.crawler.stats, f"robots/{stat}/{cause}"
        stats.set_value(key, round(stats.get_value(key, 0) + seconds, 3))
        _tally(self.seconds_waited, host, seconds)

    def _record(self, event: str, **fields: Any) -> None:
        if self._audit:
            self._audit.write(event, **fields)


def _tally(counts: Counter[Any], key: object, amount: Any) -> None:
    counts[key] += amount
    if len(counts) > _REMEMBERED:
        for rare, _ in counts.most_common()[_REMEMBERED // 2 :]:
            del counts[rare]
