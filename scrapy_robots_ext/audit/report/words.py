"""Numbers, times and findings in words that the terminal and the page share."""

from datetime import UTC, datetime
from functools import lru_cache
from math import floor, inf

from ...formats.audit import LimitRecord
from ...formats.text import count
from .chart import DAY
from .findings import Breach, Fault, ReportScope

_UNITS = (("day", DAY), ("hour", 3600), ("minute", 60))


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def duration(seconds: float) -> str:
    unit, size = next(
        (each for each in _UNITS if seconds >= 2 * each[1] or seconds == each[1]), ("second", 1)
    )
    amount = f"{seconds / size:,.{1 if seconds >= 20 else 3}f}".rstrip("0").rstrip(".")
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def rate(each_second: float) -> str:
    if 0 < each_second < 1:
        return f"one request every {duration(round(1 / each_second, 1))}"
    amount = f"{each_second:,.1f}".removesuffix(".0")
    return f"{amount} request{'' if amount == '1' else 's'} a second"


def limit(record: LimitRecord) -> str:
    """Return no words for a limit that is lifted."""
    at_once = record.concurrency and f"{count(record.concurrency, 'request')} at a time"
    return " and ".join(each for each in (record.rate and rate(record.rate), at_once) if each)


def at(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def day(time: float) -> str:
    return f"{at(time):%A} {at(time).day} {at(time):%B %Y}"


def moment(time: float) -> str:
    return f"{at(time).day} {at(time):%B %Y, %H:%M:%S}"


def period(scope: ReportScope) -> str:
    """Return the words that follow a verb, with their leading space, or none for all time."""
    since, until = scope.since, scope.until
    if since % DAY == 0 and until % DAY == 0:
        last = until - DAY
        return f" on {day(since)}" if since == last else f" from {day(since)} to {day(last)}"
    start = f" from {moment(since)}" if since > -inf else ""
    end = f" until {moment(until)}" if until < inf else ""
    return f"{start}{end} UTC" if start or end else ""


def what_was_wrong(fault: Fault) -> str:
    breach, _, _, _, rule, line, asked, kept, other_run = fault
    if asked is None or kept is None:
        if breach == Breach.VISIT_TIME:
            return f"outside {rule} UTC"
        return f"{rule} (line {line})" if line else str(rule)
    # Rounded down, so that it never reads as the whole gap.
    milliseconds = floor(kept * 10) * 100 if kept >= 1 else floor(kept * 1000) if kept > 0 else None
    return _too_soon(breach, asked, milliseconds, other_run is not None)


@lru_cache(maxsize=4096)
def _too_soon(breach: Breach, asked: float, milliseconds: int | None, is_other_run: bool) -> str:
    kept = duration((milliseconds or 0) / 1000)
    if breach == Breach.PAUSE:
        return f"sent {kept} into a pause of {duration(asked)} that the site asked for"
    before = "another crawl's request" if is_other_run else "the request before"
    timing = f"while {before} was under way" if milliseconds is None else f"{kept} after {before}"
    return f"sent {timing}; the site asks for {duration(asked)}"
