"""Numbers, times and findings in words that the terminal and the page share."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from math import floor, inf

from ...formats.audit import LimitRecord
from ...formats.text import count
from .chart import DAY
from .findings import Author, Breach, Fault, ReportScope

_UNITS = (("day", DAY), ("hour", 3600), ("minute", 60), ("second", 1))
_PACE_OF = {
    Author.SITE: "the site asks for",
    Author.OVERRIDE: "our own rules ask for",
    Author.GROUP: "our pace for a group of sites is",
}


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def listed(parts: list[str]) -> str:
    return " and ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 2 else parts)


def duration(seconds: float) -> str:
    """Return words such as "35 milliseconds", "2.5 seconds" or "1 hour 20 minutes"."""
    milliseconds = round(seconds * 1000)
    if milliseconds < 1000 and milliseconds % 100:
        return count(milliseconds, "millisecond")
    if seconds < 59.5:
        amount = f"{round(seconds, 2 if seconds < 10 else 1):g}"
        return f"{amount} second{'' if amount == '1' else 's'}"
    whole = round(seconds)
    (unit, size), (small_unit, small_size) = next(x for x in pairwise(_UNITS) if whole >= x[0][1])
    large, small = divmod(round(whole / small_size), round(size / small_size))
    return count(large, unit) + (f" {count(small, small_unit)}" if small else "")


def every(seconds: float) -> str:
    words = duration(seconds)
    return f"every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"


def rate(each_second: float) -> str:
    if 0 < each_second < 1:
        return f"one request {every(round(1 / each_second, 1))}"
    amount = f"{each_second:,.{int(each_second < 20)}f}".removesuffix(".0")
    return f"{amount} request{'' if amount == '1' else 's'} a second"


def limit(record: LimitRecord) -> str:
    """Return no words for a limit that is lifted."""
    at_once = record.concurrency and f"{count(record.concurrency, 'request')} at a time"
    return " and ".join(each for each in (record.rate and rate(record.rate), at_once) if each)


def at(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def day(time: float) -> str:
    return f"{at(time):%A} {_date(time)}"


def moment(time: float) -> str:
    return f"{_date(time)} at {at(time):%H:%M:%S}"


def period(scope: ReportScope) -> str:
    """Return the words that follow a verb, with their leading space, or none for all time."""
    since, until = scope.since, scope.until
    if since % DAY == 0 and until % DAY == 0:
        last = until - DAY
        return f" on {day(since)}" if since == last else f" from {day(since)} to {day(last)}"
    start = f" from {moment(since)}" if since > -inf else ""
    end = f" until {moment(until)}" if until < inf else ""
    return f"{start}{end} UTC" if start or end else ""


def span(first: float, last: float) -> str:
    if moment(first) == moment(last):
        return f"on {moment(first)}"
    if first // DAY == last // DAY:
        return f"on {_date(first)}, between {at(first):%H:%M:%S} and {at(last):%H:%M:%S}"
    return f"between {moment(first)} and {moment(last)}"


def hours(windows: object) -> str:
    """Return Visit-time's periods, such as 08:00-18:00, in words."""
    return re.sub(r"(\d\d:\d\d)-(\d\d:\d\d)", r"from \1 to \2", str(windows))


def what_was_wrong(fault: Fault) -> str:
    breach, _, _, _, rule, line, asked, kept, other_run, other_host, author = fault
    if asked is None or kept is None:
        is_ours = author == Author.OVERRIDE
        if breach == Breach.VISIT_TIME:
            whose = "our own rules allow" if is_ours else "the site welcomes"
            return f"{whose} visits only {hours(str(rule).removeprefix('Visit-time: '))} UTC"
        where = f" (line {line}{' of our own rules' * is_ours})" if line else ""
        return f"{rule}{where}"
    # Rounded down, so that it never reads as the whole gap.
    milliseconds = floor(kept * 10) * 100 if kept >= 1 else floor(kept * 1000) if kept > 0 else None
    return _too_soon(breach, asked, milliseconds, other_run is not None, other_host, author)


@lru_cache(maxsize=4096)
def _too_soon(
    breach: Breach,
    asked: float,
    milliseconds: int | None,
    is_other_run: bool,
    is_other_host: bool,
    author: str,
) -> str:
    kept = duration(milliseconds / 1000) if milliseconds else "less than a millisecond"
    if breach == Breach.PAUSE:
        who = "another site of its group" if is_other_host else "the site"
        return f"sent {kept} into a pause of {duration(asked)} that {who} asked for"
    before = "another crawl's request" if is_other_run else "the request before"
    if is_other_host:
        before = "our request to another site of its group"
    timing = f"while {before} was under way" if milliseconds is None else f"{kept} after {before}"
    return f"sent {timing}; {_PACE_OF[Author(author)]} {duration(asked)}"


def _date(time: float) -> str:
    return f"{at(time).day} {at(time):%B %Y}"
