"""A limit's hold, and a page's own wait, as the admission gives them."""

from math import inf

from msgspec.structs import replace

from ..formats.dates import show_time
from ..policy.clock import Clock
from ..policy.decisions import Cause, Target, Wait, until_time
from .values import Hold

# A longer wait is spent in the queue, where a request takes none of CONCURRENT_REQUESTS.
_BRIEF = 0.5


def wait_for_hold(hold: Hold, clock: Clock, max_wait: float) -> Wait:
    now, until = clock.now(), hold.until
    if hold.refused_for is not None:
        detail = f"the site has answered only 429 or 503 for {hold.refused_for:.0f} s"
        setting = "ROBOTS_MAX_WAIT" if hold.has_served else "ROBOTS_UNREACHABLE_WAIT"
        return Wait(Cause.RATE_LIMIT, until, "", detail, until, hold.is_overdue, setting=setting)
    if until == inf or until - now < _BRIEF:
        return Wait(Cause.RATE_LIMIT, until)
    why = "the site's RateLimit headers allow" if hold.is_stated else "its rate limit allows"
    return _until(
        f"{why} no request before {show_time(clock.to_wall(until))}", until, now, max_wait
    )


def wait_for_page(target: Target, clock: Clock, max_wait: float) -> Wait | None:
    seconds = target.not_before - clock.wall()
    if seconds <= 0:
        return None
    now = clock.now()
    detail = f"the site's last answer delays this page until {show_time(target.not_before)}"
    # Only this request is set aside.
    return replace(_until(detail, now + seconds, now, max_wait), on=f"page of {target.site}")


def _until(detail: str, until: float, now: float, max_wait: float) -> Wait:
    wait = until_time(Cause.RATE_LIMIT, detail, until, now, max_wait)
    return replace(wait, setting="ROBOTS_MAX_WAIT")
