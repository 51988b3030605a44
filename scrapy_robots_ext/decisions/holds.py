"""Why a request may not go yet, and until when."""

from enum import StrEnum
from math import inf
from typing import NamedTuple


class Cause(StrEnum):
    FETCHING = "fetching"
    DELAY = "delay"
    RETRY_AFTER = "retry_after"
    VISIT_TIME = "visit_time"
    UNREACHABLE = "unreachable"
    STORE = "store"


class Hold(NamedTuple):
    cause: Cause
    # When to ask again. Infinite when only an event, such as a download's end, can help.
    wake_at: float = inf
    # The rest is for passing causes, which have a limit on how long they are waited for.
    detail: str = ""
    next_chance: float = inf
    overdue: bool = False


# The site itself named the time at which these end.
CLOSURES = (Cause.RETRY_AFTER, Cause.VISIT_TIME)
FETCHING = Hold(Cause.FETCHING)
TURN_IN_USE = Hold(Cause.DELAY)


def until_time(cause: Cause, detail: str, until: float, now: float, limit: float) -> Hold:
    """Hold until a known time, which is overdue for as long as it lies beyond the limit."""
    if until - now > limit:
        return Hold(cause, until - limit, detail, until, overdue=True)
    return Hold(cause, until, detail, until)


def until_repaired(cause: Cause, detail: str, retry_at: float, now: float, deadline: float) -> Hold:
    """Hold through an outage. `retry_at` is infinite while an attempt is under way."""
    overdue = now >= deadline or deadline < retry_at < inf
    return Hold(cause, retry_at if overdue else min(retry_at, deadline), detail, retry_at, overdue)
