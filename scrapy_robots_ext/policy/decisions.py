"""The question "may this request go now?", and its three answers."""

from collections.abc import Callable
from enum import StrEnum
from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

from ..formats.pace import NO_PACE, Pace
from ..formats.robotstxt import NO_RULE, AgentRules, RobotsTxt, Verdict
from ..formats.urls import Origin
from .files import Copy


class Target(Struct, frozen=True):
    """All that decides whether a request may go, but for its path."""

    origin: Origin
    site: str
    token: str
    # It triggers no fetch and is never refused, as with `dont_obey_robotstxt`.
    is_exempt: bool = False
    # False for the files that we read for ourselves, of which ROBOTS_PURPOSE says nothing.
    is_content: bool = True
    # It carries a password or a token, with which the origin may show other files.
    has_login: bool = False
    # The Unix time until which the site has put off this one request.
    not_before: float = 0.0
    # Scrapy's own middleware would never see it, as with what a browser asks for by itself.
    is_past_scrapy: bool = False
    # The crawl would not ask for it without us, so even report-only mode keeps to the rules.
    is_own_fetch: bool = False
    # Why it is sent, if not as a new page: see `limits.values.Role`.
    role: str = ""
    # The first segment of its path, where that part of the site has a limit of its own.
    part: str = ""
    # An item or a middleware waits for it.
    is_awaited: bool = False


class Cause(StrEnum):
    """Why a request waits. The values are public, in stats and signals."""

    FETCHING = "fetching"
    UNREACHABLE = "unreachable"
    VISIT_TIME = "visit_time"
    RETRY_AFTER = "retry_after"
    RATE_LIMIT = "rate_limit"
    BLOCKED = "blocked"
    DOWN = "down"
    AUDIT_LOG = "audit_log"
    STORE = "store"
    DELAY = "delay"
    # Not the site's doing: our own requests are in the way.
    BUSY = "busy"


class Reason(StrEnum):
    """Why a request is refused. The values are public, in stats and exceptions."""

    RULE = "rule"
    BANNED = "banned"
    PURPOSE = "purpose"
    MAX_DELAY = "max_delay"
    UNREACHABLE = "unreachable"
    VISIT_TIME = "visit_time"
    RETRY_AFTER = "retry_after"
    RATE_LIMIT = "rate_limit"
    BLOCKED = "blocked"
    DOWN = "down"
    AUDIT_LOG = "audit_log"
    STORE = "store"
    CLOSING = "closing"


class Resource(NamedTuple):
    """What some requests wait for while the rest of their site may go on. It names a wake-up."""

    kind: Literal["origin", "slot", "fetches", "page", "lane", "site"]
    name: str = ""


class Wait(Struct, frozen=True):
    """Not now: why, and when to ask again."""

    cause: Cause
    # When to ask again. Infinite when only an event, such as a download's end, can help.
    wake_at: float = inf
    # None when the whole site waits.
    on: Resource | None = None
    # The rest is for causes that may last, and so have a limit on how long they are waited for.
    detail: str = ""
    until: float = inf
    is_overdue: bool = False
    # Nothing has ever answered there, so giving up leaves no page behind.
    is_dead_link: bool = False
    # Starts what is waited for, such as a question to the store, if nothing else has.
    pursue: Callable[[], None] | None = None
    # The setting that limits the wait, where the cause does not tell.
    setting: str = ""


class Refuse(Struct, frozen=True):
    """Why a request is not sent."""

    reason: Reason
    detail: str
    verdict: Verdict = NO_RULE
    # The cause will pass, so a later run can fetch the page.
    is_passing: bool = False


class Go(Struct, frozen=True):
    """Why a request may go."""

    basis: str
    copy: Copy[RobotsTxt] | None = None
    rules: AgentRules | None = None
    verdict: Verdict = NO_RULE
    pace: Pace = NO_PACE
    # What tdmrep.json says of the URL, where it is read and says anything.
    is_reserved: bool | None = None
    # What would have stopped the request, had it been enforced.
    waived_refusal: Refuse | None = None
    waived_wait: Wait | None = None
    # Its turn may keep the site's next request waiting.
    is_paced: bool = False


Decision = Go | Wait | Refuse

# The site itself named the time at which these end.
CLOSURES = (Cause.RETRY_AFTER, Cause.VISIT_TIME)
# Only this lane waits, and whatever wakes its site wakes it.
THIS_LANE = Resource("site")
TURN_IN_USE = Wait(Cause.DELAY)
CLOSING = Refuse(Reason.CLOSING, "the crawl closed while it was waiting", is_passing=True)
ROOM_TO_FETCH = Resource("fetches")


def until_time(cause: Cause, detail: str, until: float, now: float, limit: float) -> Wait:
    """Wait until a known time, which is overdue for as long as it lies beyond the limit."""
    is_overdue = until - now > limit
    return Wait(cause, until - limit if is_overdue else until, None, detail, until, is_overdue)


def until_repaired(cause: Cause, detail: str, retry_at: float, now: float, deadline: float) -> Wait:
    """Wait through an outage. `retry_at` is infinite while an attempt is under way."""
    is_overdue = now >= deadline or deadline < retry_at < inf
    wake_at = retry_at if is_overdue else min(retry_at, deadline)
    return Wait(cause, wake_at, None, detail, retry_at, is_overdue)


def give_up(wait: Wait) -> Refuse:
    """Return the refusal of a request whose wait is overdue."""
    limit = "ROBOTS_MAX_WAIT" if wait.cause in CLOSURES else "ROBOTS_UNREACHABLE_WAIT"
    detail = f"{wait.detail}, and the wait is longer than {wait.setting or limit}"
    return Refuse(Reason(wait.cause), detail, is_passing=not wait.is_dead_link)
