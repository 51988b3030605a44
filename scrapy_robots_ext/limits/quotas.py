"""The requests that remain, by the site's own word in its RateLimit headers."""

from dataclasses import dataclass
from math import inf
from typing import Any

from ..formats.rate_limits import Quota
from .values import DownloadResult

# Resets come in whole seconds, so 0 may mean "in under a second".
_ROUNDING = 1.0
_MOST_POLICIES = 8
# When a site's first page says 0, only its robots.txt can have named no quota. As that is often
# a static file, it is reason to doubt only a wait longer than this.
_LONG_WAIT = 60.0


@dataclass(slots=True)
class _Left:
    """The latest word on one quota."""

    count: int
    resets_at: float
    heard_at: float
    # Later requests that were served without a word on this quota.
    served_without: int = 0
    # A zero that one more request is to confirm.
    is_doubted: bool = False


class _Unit:
    """Tells seconds from milliseconds by how a reset moves from one response to the next."""

    def __init__(self) -> None:
        self._first: tuple[Quota, float] | None = None
        self._known: float | None = None

    def seconds(self, quota: Quota, sent_at: float, now: float) -> float:
        if not quota.reset:
            return _ROUNDING
        if not quota.may_be_milliseconds:
            return quota.reset
        return quota.reset * (self._known or self._guess(quota, sent_at, now))

    def _guess(self, quota: Quota, sent_at: float, now: float) -> float:
        first, since = self._first or (quota, sent_at)
        used, elapsed = first.remaining - quota.remaining, now - since
        fall = (first.reset or 0.0) - (quota.reset or 0.0)
        if self._first is None or used < 0 or not quota.remaining:
            self._first = quota, sent_at
        if used >= 0 and 10 * elapsed + 1 < fall <= 1000 * elapsed + 1:
            self._known = 0.001
        elif elapsed > 2 and fall > 0 and abs(fall - elapsed) <= 1:
            self._known = 1.0
        # A bucket gives the time until it is full, which each request pushes back.
        is_pushed_far = used > 0 and -fall > 20 * used
        return self._known or (0.001 if is_pushed_far else 1.0)


class Quotas:
    """Keeps the latest word on each policy. After its reset, one request goes to hear the next.

    A quota may cover only some pages, and a cache may replay an old count. So a zero is doubted,
    with one request, when the site's other responses name no quota or contradict it.
    """

    def __init__(self, *, has_served: bool) -> None:
        """`has_served` tells of pages before the first that named a quota."""
        self._left: dict[str, _Left] = {}
        self._unit = _Unit()
        self._has_pages_without = has_served
        self._has_confirmed_a_zero = False
        # When the latest 429 with a Retry-After came, and the time that it named.
        self._refused_at = self._retry_at = -inf

    def __bool__(self) -> bool:
        return bool(self._left)

    def next_start(self, now: float, in_flight: int, with_other_jobs: int) -> float:
        """The server may not have counted the requests in flight yet, so they are taken off."""
        start = -inf
        for left in self._left.values():
            if left.count <= with_other_jobs:
                due = -inf if left.is_doubted else left.resets_at
                start = max(start, inf if in_flight and now >= due else due)
        return start

    def hear(
        self, sent_at: float, now: float, result: DownloadResult | None, overlapping: int
    ) -> None:
        """Note the end of a request, with how many others were in flight during it."""
        if result is None:
            for left in self._left.values():
                left.count -= 1
                left.is_doubted = False
        elif not result.stated.is_cached:
            named = {quota.name: quota for quota in result.stated.quotas[:_MOST_POLICIES]}
            is_served = result.status < 400
            if is_served and not named:
                self._has_pages_without, self._has_confirmed_a_zero = True, False
            for name in self._left.keys() - named.keys():
                self._not_named(name, sent_at, result.status)
            for quota in named.values():
                self._named(quota, sent_at, now, overlapping, is_served=is_served)
            if result.status == 429 and result.stated.retry_after:
                self._refused_at, self._retry_at = now, now + result.stated.retry_after
            if sent_at <= self._refused_at:
                # Retry-After outranks a reset, also one in a response that it overtook.
                for left in self._left.values():
                    left.resets_at = min(left.resets_at, self._retry_at)

    def _not_named(self, name: str, sent_at: float, status: int) -> None:
        left = self._left[name]
        if status == 429 or (status >= 500 and sent_at >= left.heard_at):
            left.is_doubted = False
        elif sent_at >= left.heard_at:
            left.served_without += 1
        elif status < 400:
            left.is_doubted = left.count <= 0
        # A site that serves more requests than remained does not count them.
        if sent_at >= left.resets_at or left.served_without > max(left.count, 0):
            del self._left[name]

    def _named(
        self, quota: Quota, sent_at: float, now: float, overlapping: int, *, is_served: bool
    ) -> None:
        seconds = self._unit.seconds(quota, sent_at, now)
        news, known = (
            _Left(quota.remaining, now + seconds, now),
            self._left.get(quota.name),
        )
        is_later = known is None or sent_at >= known.heard_at
        # Responses overtake each other. Of two that were in flight together, the lower is later.
        if known and not is_later and news.count > known.count:
            is_contradicted = known.count <= 0 and news.count > overlapping + 1
            known.is_doubted |= is_contradicted and not self._has_confirmed_a_zero
            return
        if not news.count and (not is_served or (known and known.is_doubted and is_later)):
            self._has_confirmed_a_zero = True
        elif not news.count and not self._has_confirmed_a_zero:
            if known is None:
                is_unlikely = seconds > _LONG_WAIT
            else:
                is_unlikely = known.is_doubted or known.count > overlapping + 1
            news.is_doubted = is_unlikely or self._has_pages_without
        self._left[quota.name] = news

    def snapshot(self, now: float, in_flight: int) -> dict[str, Any]:
        return {
            name: [left.count - in_flight, left.resets_at - now, left.heard_at - now]
            for name, left in self._left.items()
            if not left.is_doubted
        }

    def restore(self, snapshot: dict[str, Any], then: float) -> None:
        """Take over a job's word on each policy of which we have none that still holds."""
        for name, (count, reset, heard) in snapshot.items():
            known = self._left.get(name)
            if known is None or known.resets_at < then + heard:
                self._left[name] = _Left(int(count), then + reset, then + heard)
