"""At which times of day a pace lets a crawl go on, given the longest gap that it accepts."""

from functools import lru_cache
from math import inf

from ..formats.pace import Pace, Window

_MINUTES = 24 * 60


def gap_within(pace: Pace, wall: float, limit: float) -> float:
    """Return the longest gap in force that is within the limit. A longer one closes the site."""
    gaps = [
        rate.seconds / rate.requests
        for rate in pace.request_rates
        if rate.window is None or not rate.window.opens_in(wall)
    ]
    return max((gap for gap in (pace.crawl_delay or 0.0, *gaps) if gap <= limit), default=0.0)


def opens_in(pace: Pace, wall: float, limit: float) -> float:
    """Return the seconds until it is Visit-time with a gap within the limit: infinite for never."""
    if (pace.crawl_delay or 0.0) > limit:
        return inf
    if not (pace.visit_times or pace.request_rates):
        return 0.0
    second = wall % (_MINUTES * 60)
    minute = _open_minutes(pace, limit).find(1, int(second // 60))
    return inf if minute < 0 else max(0.0, minute * 60 - second)


@lru_cache(maxsize=1024)
def _open_minutes(pace: Pace, limit: float) -> bytes:
    """Return 1 for each open minute of two days, so that a search may pass midnight."""
    minutes = bytearray([not pace.visit_times] * _MINUTES)
    for window in pace.visit_times:
        _mark(minutes, window, b"\1")
    for rate in pace.request_rates:
        if rate.seconds / rate.requests > limit:
            _mark(minutes, rate.window or Window(0, 0), b"\0")
    return bytes(minutes * 2)


def _mark(minutes: bytearray, window: Window, value: bytes) -> None:
    start, end = window.start // 60 % _MINUTES, window.end // 60 % _MINUTES
    for first, last in [(start, end)] if start < end else [(start, _MINUTES), (0, end)]:
        minutes[first:last] = value * (last - first)
