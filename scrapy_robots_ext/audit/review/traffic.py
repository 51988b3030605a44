"""Whether a request came too soon after the one before it, or during a pause."""

from math import inf

from ...formats.audit import Pause, Sent
from .findings import Breach, Fault

# The log's times are rounded, and taken a moment apart from the crawl's own.
_ROUNDING = 0.001
_SKEW_SHARE = 0.1
# Jobs learn of each other's pauses from their store, which each reads once a second.
_NEWS_OF_A_PAUSE = 2.0
# Rate-limit headers give their reset in whole seconds.
_RESET_ROUNDING = 1.0
# The site asked for these. Any other pause is our own caution.
ASKED_PAUSES = ("retry_after", "rate_limit")


class Traffic:
    """One site's latest requests and pauses, over all jobs."""

    __slots__ = ("_clock_skew", "_pauses", "busy_until", "last_run", "paused_until")

    def __init__(self, clock_skew: float) -> None:
        self._clock_skew = clock_skew
        # When the last response ended or, where the log lacks that, when its request left.
        self.busy_until = -inf
        self.last_run = ""
        self.paused_until = -inf
        self._pauses: list[Pause] = []

    def pause(self, pause: Pause) -> float:
        """Return the seconds that this adds to the pauses so far."""
        end = pause.time + pause.seconds
        added = max(0.0, end - max(pause.time, self.paused_until))
        self.paused_until = max(self.paused_until, end)
        if pause.cause in ASKED_PAUSES:
            running = [each for each in self._pauses if _outlasts(each, pause)]
            self._pauses = [*running, pause]
        return added

    def too_soon(self, sent: Sent, gap: float, own_gap: float) -> Fault | None:
        """`own_gap` is the time since the last request of the same run."""
        if sent.time < self.paused_until and (fault := self._broken_pause(sent)):
            return fault
        if not gap:
            return None
        if own_gap < gap - _ROUNDING:
            return _early(Breach.GAP, sent, gap, own_gap, None)
        kept = sent.time - self.busy_until
        if kept < gap and self.last_run != sent.run and kept < gap - self._skew(gap):
            return _early(Breach.GAP, sent, gap, kept, self.last_run)
        return None

    def _broken_pause(self, sent: Sent) -> Fault | None:
        for pause in self._pauses:
            kept, other = sent.time - pause.time, None if pause.run == sent.run else pause.run
            skew = self._skew(pause.seconds) if other else _ROUNDING
            if pause.cause == "rate_limit":
                skew += _RESET_ROUNDING
            known_after = _NEWS_OF_A_PAUSE + self._clock_skew if other else 0.0
            if known_after < kept < pause.seconds - skew:
                return _early(Breach.PAUSE, sent, pause.seconds, kept, other)
        return None

    def _skew(self, seconds: float) -> float:
        return max(seconds * _SKEW_SHARE, self._clock_skew) + _ROUNDING


def _outlasts(old: Pause, new: Pause) -> bool:
    """A site's later word on its rate limit replaces the earlier, unlike a Retry-After."""
    is_replaced = old.cause == new.cause == "rate_limit" and old.run == new.run
    return old.time + old.seconds > new.time and not is_replaced


def _early(breach: Breach, sent: Sent, asked: float, kept: float, other: str | None) -> Fault:
    return Fault(breach, sent.time, sent.url, sent.run, None, None, asked, round(kept, 6), other)
