"""The errors that reach an errback."""

from scrapy.exceptions import IgnoreRequest

from .policy.decisions import Reason, Refuse

NOT_SENT = "Not sent"


class RobotsRefusal(IgnoreRequest):
    """A request was not sent. The message names the cause."""

    reason: str = ""
    rule: str | None = None
    line: int | None = None
    is_passing: bool = False


class Disallowed(RobotsRefusal):
    """The site forbids the request."""


class Unreachable(RobotsRefusal):
    """The site's robots.txt, the store or the audit log could not be reached in time."""


class WaitTooLong(RobotsRefusal):
    """The site asks for a longer wait than the settings allow, or fails for longer than that."""


class CrawlClosing(RobotsRefusal):
    """The crawl closed while a `download_async` request was waiting."""


_ERRORS: dict[Reason, type[RobotsRefusal]] = {
    Reason.RULE: Disallowed,
    Reason.BANNED: Disallowed,
    Reason.PURPOSE: Disallowed,
    Reason.UNREACHABLE: Unreachable,
    Reason.STORE: Unreachable,
    Reason.AUDIT_LOG: Unreachable,
    Reason.MAX_DELAY: WaitTooLong,
    Reason.RETRY_AFTER: WaitTooLong,
    Reason.RATE_LIMIT: WaitTooLong,
    Reason.BLOCKED: WaitTooLong,
    Reason.DOWN: WaitTooLong,
    Reason.VISIT_TIME: WaitTooLong,
    Reason.CLOSING: CrawlClosing,
}


def error_for(refusal: Refuse) -> RobotsRefusal:
    kind = _ERRORS[refusal.reason]
    # Errbacks written for Scrapy's own middleware look for these words.
    start = "Forbidden by robots.txt" if kind is Disallowed else NOT_SENT
    error = kind(f"{start}: {refusal.detail}")
    error.reason, error.is_passing = refusal.reason.value, refusal.is_passing
    error.rule, error.line = refusal.verdict.rule, refusal.verdict.line
    return error


def comes_of_passing_refusal(error: BaseException | None) -> bool:
    """A middleware or a pipeline may raise an error of its own while it handles ours."""
    while error and not isinstance(error, RobotsRefusal):
        error = error.__context__
    return isinstance(error, RobotsRefusal) and error.is_passing


def going_back() -> RobotsRefusal:
    error = RobotsRefusal(f"{NOT_SENT}: it goes back to the queue, and is sent from there later")
    error.is_passing = True
    return error
