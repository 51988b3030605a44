"""Crawl-delay, Request-rate and Visit-time: how fast and when a site may be crawled."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .dates import UNIT_SECONDS
from .records import CRAWL_DELAY, REQUEST_RATE, VISIT_TIME, Record

_DAY = 86400
_NUMBER = r"([0-9]{1,20}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})"
_UNIT = r"(?:(ms|s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|r|ay)?s?\b)"
_CLOCK = r"([0-9]{1,2}):?([0-5][0-9])"
# Text after the number is ignored: real files run the next line on to it.
_delay = re.compile(rf"[\[\"'+]?{_NUMBER}(?:\s*{_UNIT})?", re.IGNORECASE).match
_rate = re.compile(rf"{_NUMBER}\s*/\s*+{_NUMBER}?\s*+{_UNIT}?", re.IGNORECASE).match
_WINDOW = re.compile(rf"(?<![0-9]){_CLOCK}\s*+[-\u2013]\s*+{_CLOCK}")


class Window(NamedTuple):
    """A daily period in seconds after midnight UTC. It may cross midnight."""

    start: int
    end: int

    def opens_in(self, timestamp: float) -> float:
        since_start = (timestamp - self.start) % _DAY
        length = (self.end - self.start) % _DAY or _DAY
        return 0.0 if since_start < length else _DAY - since_start

    def __str__(self) -> str:
        return "-".join(f"{seconds // 3600:02}:{seconds // 60 % 60:02}" for seconds in self)


class RequestRate(NamedTuple):
    """A Request-rate line: so many requests in so many seconds, perhaps only at some hours."""

    requests: float
    seconds: float
    window: Window | None = None


@dataclass(frozen=True, slots=True)
class Pace:
    """All that a robots.txt says of how fast and when one agent may crawl."""

    crawl_delay: float | None = None
    request_rates: tuple[RequestRate, ...] = ()
    visit_times: tuple[Window, ...] = ()

    def gap(self, timestamp: float) -> float:
        """Return the seconds between requests that are asked for at this time."""
        gap = self.crawl_delay or 0.0
        for rate in self.request_rates:
            if rate.window is None or not rate.window.opens_in(timestamp):
                gap = max(gap, rate.seconds / rate.requests)
        return gap

    def opens_in(self, timestamp: float) -> float:
        """Return the seconds until visits are welcome: 0 when they are now."""
        if not self.visit_times:
            return 0.0
        return min(window.opens_in(timestamp) for window in self.visit_times)


NO_PACE = Pace()


def read_pace(records: Iterable[Record]) -> Pace:
    delays: list[float] = []
    rates: list[RequestRate] = []
    windows: list[Window] = []
    for _, field, value in records:
        if field is CRAWL_DELAY and (found := _delay(value)):
            delays.append(_seconds(found[1], found[2]))
        elif field is REQUEST_RATE and (rate := _read_rate(value)):
            rates.append(rate)
        elif field is VISIT_TIME:
            windows += _read_windows(value)
    if not (delays or rates or windows):
        return NO_PACE
    return Pace(
        max(delays, default=None), tuple(dict.fromkeys(rates)), tuple(dict.fromkeys(windows))
    )


def _seconds(number: str, unit: str | None) -> float:
    return float(number.replace(",", ".")) * UNIT_SECONDS[(unit or "s").casefold()]


def _read_rate(value: str) -> RequestRate | None:
    found = _rate(value)
    if not found or not (found[2] or found[3]):
        return None
    requests = float(found[1].replace(",", "."))
    window = next(iter(_read_windows(value[found.end() :])), None)
    return RequestRate(requests, _seconds(found[2] or "1", found[3]), window) if requests else None


def _read_windows(value: str) -> list[Window]:
    windows = []
    for clocks in _WINDOW.findall(value):
        start, end = (int(clocks[at]) * 3600 + int(clocks[at + 1]) * 60 for at in (0, 2))
        if max(start, end) <= _DAY:
            # People write 2359 for the end of the day.
            windows.append(Window(start, _DAY if end == _DAY - 60 else end))
    return windows
