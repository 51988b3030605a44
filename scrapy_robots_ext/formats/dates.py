"""Dates and durations as sitemaps, feeds, HTTP headers and users write them."""

import re
from datetime import UTC, datetime, time, timedelta
from email.utils import parsedate_to_datetime

UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}

_duration = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(ms|[smhdw])").fullmatch
# XML Schema lets a zone follow a year, a month or a day.
_calendar_date = re.compile(
    r"([0-9]{4})(?:[-/]([0-9]{1,2})(?:[-/]([0-9]{1,2}))?)?"
    r" ?([Zz]|[+-][0-9]{2}:[0-9]{2}|(?(3)[+-][0-9]{2}(?:[0-9]{2})?))?"
).fullmatch


def read_duration(text: str) -> float | None:
    """Return the seconds in an age such as `90s`, `2h` or `7d`."""
    found = _duration(text.strip().lower())
    return float(found[1]) * UNIT_SECONDS[found[2]] if found else None


def read_date(text: str) -> datetime | None:
    """Return an aware datetime for a W3C, feed or HTTP date. Without a zone it is UTC."""
    period = read_period(text)
    return period[0] if period else None


def read_period(text: str) -> tuple[datetime, datetime] | None:
    """Return the first and last moment that a date covers: `2026-05` lasts all of May."""
    text = text.strip()
    try:
        if found := _calendar_date(text):
            zone = time.fromisoformat(f"00:00{found[4].upper()}").tzinfo if found[4] else UTC
            first = datetime(int(found[1]), int(found[2] or 1), int(found[3] or 1), tzinfo=zone)
            if found[3]:
                following = first + timedelta(days=1)
            else:
                following = (first + timedelta(days=31 if found[2] else 366)).replace(day=1)
            return first, following - timedelta.resolution
        is_iso = text[:4].isdigit()
        moment = datetime.fromisoformat(text.upper()) if is_iso else parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment, moment


def show_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(round(min(timestamp, 2.5e11)), UTC):%Y-%m-%d %H:%M:%S} UTC"
