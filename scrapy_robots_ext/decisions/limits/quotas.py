"""The requests that remain, by the site's own word in its RateLimit headers."""

from dataclasses import dataclass
from math import inf
from typing import Any

from ...formats.rate_limits import Quota

# Resets come in whole seconds, so 0 may mean "in under a second".
_ROUNDING = 1.0
_MOST_POLICIES = 8


@dataclass(slots=True)
class _Left:
    count: int
    resets_at: float
    heard_at: float


class _Unit:
    """Tells seconds from milliseconds by how a reset moves from one answer to the next."""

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
    """Keeps the latest word on each policy. After its reset, one request goes to hear the next."""

    def __init__(self) -> None:
        self._left: dict[str, _Left] = {}
        self._unit = _Unit()

    def __bool__(self) -> bool:
        return bool(self._left)

    def next_start(self, now: float, in_flight: int, with_other_jobs: int) -> float:
        """The server may not have counted the requests in flight yet, so they are taken off."""
        start = -inf
        for left in self._left.values():
            if left.count <= with_other_jobs:
                start = max(start, inf if in_flight and now >= left.resets_at else left.resets_at)
        return start

    def hear(self, sent_at: float, now: float, quotas: tuple[Quota, ...]) -> None:
        """Note the end of a request, with what its answer said, which may be nothing."""
        named = {quota.name: quota for quota in quotas[:_MOST_POLICIES]}
        for name, left in list(self._left.items()):
            if name not in named:
                left.count -= 1
                if sent_at >= left.resets_at:
                    del self._left[name]
        for name, quota in named.items():
            news = _Left(quota.remaining, now + self._unit.seconds(quota, sent_at, now), now)
            known = self._left.get(name)
            # Answers overtake each other. Of two that were in flight together, the lower is later.
            if known is None or sent_at >= known.heard_at or news.count <= known.count:
                self._left[name] = news

    def snapshot(self, now: float, in_flight: int) -> dict[str, Any]:
        return {
            name: [left.count - in_flight, left.resets_at - now, left.heard_at - now]
            for name, left in self._left.items()
        }

    def restore(self, snapshot: dict[str, Any], then: float) -> None:
        """Take over a job's word on each policy of which we have none that still holds."""
        for name, (count, reset, heard) in snapshot.items():
            known = self._left.get(name)
            if known is None or known.resets_at < then + heard:
                self._left[name] = _Left(int(count), then + reset, then + heard)
