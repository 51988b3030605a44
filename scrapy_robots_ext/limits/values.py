"""What goes into a site's limit, and what comes out."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from ..formats.rate_limits import Stated

REFUSING_STATUSES = (429, 503)


class Patience(NamedTuple):
    """For how long a site may refuse everything, before and after it has served a page."""

    unserved: float
    served: float


class Flight(Struct, frozen=True, order=True):
    """A request from its sending to its answer."""

    at: float
    # How many of the site's requests were sent before it, and how many were still in flight.
    number: int
    beside: int


class Result(Struct, frozen=True):
    status: int
    stated: Stated
    page: str
    proxy: str | None = None
    # Whether Scrapy's RetryMiddleware would send the request again.
    can_retry: bool = True

    @property
    def is_stated(self) -> bool:
        """Whether the site says when to come back."""
        quotas = self.stated.quotas
        return bool(self.stated.retry_after) or any(not quota.remaining for quota in quotas)


class Hold(NamedTuple):
    """Why no request may start, and when to ask again. Any answer may end it sooner."""

    until: float
    # While the site is probed: for how long it has refused everything, whether it ever served a
    # page, and whether that is longer than it is waited for.
    refused_for: float | None = None
    has_served: bool = True
    is_overdue: bool = False
    # The site's headers say that no request remains until then.
    is_stated: bool = False


class Action(Enum):
    DELIVER = auto()
    # Back to the queue, with its retries unspent.
    REQUEUE = auto()
    # A failed page: deliver it, and do not retry it.
    FAIL = auto()


class Lesson(NamedTuple):
    """A limit that was learnt: requests a second, requests at once, or both."""

    rate: float | None = None
    concurrency: int | None = None
    # Whether it rests on enough pages to be worth telling.
    is_settled: bool = False


class Outcome(NamedTuple):
    action: Action = Action.DELIVER
    # Seconds for which the whole site is to be left alone, and for which this page is.
    pause: float = 0.0
    page_wait: float = 0.0
    lesson: Lesson | None = None


AS_USUAL = Outcome()
