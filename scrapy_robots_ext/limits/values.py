"""What goes into a site's limit, and what comes out."""

from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from msgspec import Struct

from ..formats.rate_limits import NOTHING_STATED, Stated
from ..policy.files import REDIRECTS


class FailureKind(Enum):
    """The ways in which a site does not serve a request. The names are stored."""

    TOO_MANY = auto()
    UNAVAILABLE = auto()
    FORBIDDEN = auto()
    CHALLENGE = auto()
    BAN_PAGE = auto()
    SERVER_ERROR = auto()
    GATEWAY_TIMEOUT = auto()
    TIMEOUT = auto()
    LOST = auto()

    @property
    def is_block_page(self) -> bool:
        return self in (FailureKind.CHALLENGE, FailureKind.BAN_PAGE)

    @property
    def is_ban(self) -> bool:
        """Whether the site turns us away on purpose."""
        return self in (FailureKind.TOO_MANY, FailureKind.FORBIDDEN) or self.is_block_page

    @property
    def means_not_now(self) -> bool:
        """Whether it says "not now" even where the site has never served a page."""
        return self in (FailureKind.TOO_MANY, FailureKind.UNAVAILABLE) or self.is_block_page

    @property
    def is_slow(self) -> bool:
        return self in (FailureKind.GATEWAY_TIMEOUT, FailureKind.TIMEOUT)


FAILING_STATUSES = {
    **dict.fromkeys(range(500, 600), FailureKind.SERVER_ERROR),
    **dict.fromkeys((403, 420, 430, 999), FailureKind.FORBIDDEN),
    **dict.fromkeys((504, 524), FailureKind.GATEWAY_TIMEOUT),
    429: FailureKind.TOO_MANY,
    503: FailureKind.UNAVAILABLE,
}


class Role(StrEnum):
    """Why a request is sent. The values are stored in queues."""

    NEW = "new"
    # It has failed before, so it can be a probe.
    REPEAT = "repeat"
    CONTROL = "control"
    # An errback has answered a 403 with it.
    LOGIN = "login"


class MaxWaits(NamedTuple):
    """ROBOTS_UNREACHABLE_WAIT and ROBOTS_MAX_WAIT."""

    short: float
    longest: float


class SentRequest(Struct, frozen=True, order=True):
    """A request from its sending to its end."""

    at: float
    # How many of the site's requests were sent before it, and how many were still in flight.
    number: int
    beside: int
    role: Role


class PageFailures(NamedTuple):
    """One page's failures so far. It travels with the request, so no number of them is too many."""

    kind: FailureKind
    tries: int
    last_at: float
    # How often it failed again after the site had served another page, or only a control.
    after_pages: int = 0
    after_controls: int = 0
    # It has waited for a last try.
    has_waited: bool = False
    is_blamed: bool = False


class DownloadResult(Struct, frozen=True):
    """How a request ended. The status is 0 when no response came."""

    status: int
    failure: FailureKind | None = None
    stated: Stated = NOTHING_STATED
    earlier: PageFailures | None = None
    # The first segment of its path.
    part: str = ""
    proxy: str | None = None
    # What the caller needs to ask for the page again, if that is harmless.
    control: Any = None
    has_query: bool = False
    has_errback: bool = False
    # The failure in the words of the log, such as "HTTP 403".
    description: str = ""

    @property
    def is_stated(self) -> bool:
        """Whether the site says when to come back."""
        quotas = self.stated.quotas
        return bool(self.stated.retry_after) or any(not quota.remaining for quota in quotas)

    @property
    def is_redirect(self) -> bool:
        return self.status in REDIRECTS


class StartQuery(NamedTuple):
    """The request that asks to start, and those around it."""

    role: Role = Role.NEW
    # Others that have their turn and will start, and all that wait for the site.
    unsent: int = 0
    waiting: int = 0
    # An item or a middleware waits for it.
    is_awaited: bool = False


class Hold(NamedTuple):
    """Why a request may not start, and when to ask again. Any response may end it sooner."""

    until: float
    # While the site is probed: how it fails, for how long it has, and how long it is waited for.
    failure: FailureKind | None = None
    description: str = ""
    failing_for: float = 0.0
    longest_wait: float = 0.0
    is_overdue: bool = False
    # The site's headers say that no request remains until then.
    is_stated: bool = False
    needs_control: bool = False


class Action(Enum):
    """What becomes of a request that has ended."""

    # As under plain Scrapy.
    DELIVER = auto()
    # Back to the queue, with its retries unspent.
    REQUEUE = auto()
    # The page is at fault: Scrapy's retries get it, less `spent_retries`.
    BLAME = auto()
    # The same, if a request that is in flight is served. The site has served none yet.
    REQUEUE_IF_SERVED = auto()
    # Only a cache speaks against the page, so it is left for a later run.
    DEFER = auto()
    # To its errback, which may log in again.
    ASK_ERRBACK = auto()


class LearntLimit(NamedTuple):
    """A limit that was learnt: requests a second, requests at once, or both."""

    rate: float | None = None
    concurrency: int | None = None
    # Whether it rests on enough pages to be worth telling.
    is_settled: bool = False


class Diagnosis(Enum):
    """What probes and controls have shown."""

    PAGES = auto()
    SITE = auto()
    # The site serves again, after SITE.
    BACK = auto()
    # A probe was served: load, a limit, or chance.
    LOAD = auto()
    # Only one part of the site is limited.
    PART = auto()
    # Many requests have failed, and none was ever served.
    NEVER_SERVED = auto()


class Outcome(NamedTuple):
    """All that follows from the end of one request."""

    action: Action = Action.DELIVER
    # Seconds for which the whole site is to be left alone, and for which this page is.
    pause: float = 0.0
    page_wait: float = 0.0
    failures: PageFailures | None = None
    spent_retries: int = 0
    learnt: LearntLimit | None = None
    diagnosis: Diagnosis | None = None
    # The failure, and the part of the site, that the diagnosis is about.
    cause: FailureKind | None = None
    description: str = ""
    part: str = ""


AS_USUAL = Outcome()
