"""What a response's headers say about a rate limit: Retry-After, RateLimit and their kin."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from .dates import read_date, read_duration

DAY = 86400.0
# No wait is meant to last 31 years, so from here on a number is a Unix time.
_UNIX_SECONDS = 1e9
_UNIX_MILLISECONDS = 1e12
_LONGEST_FIELD = 2000

_PREFIXES = ("RateLimit", "X-RateLimit", "X-Rate-Limit")
# A response with none of these says nothing about a limit.
TELLING_HEADERS = ("Retry-After", "RateLimit", *(f"{each}-Remaining" for each in _PREFIXES))

_is_number = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})?").fullmatch
# The members of a list, and the parts of a member. A quoted string may hold either separator.
_members = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,"])+').findall
_parts = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^;"])+').findall


class Quota(NamedTuple):
    """How many more requests one of the site's policies allows, and for how many seconds."""

    name: str
    remaining: int
    reset: float | None
    # The X- headers have no standard, so there a plain number may count either unit.
    may_be_milliseconds: bool = False


class Stated(NamedTuple):
    """What one response's headers say about the site's limit."""

    retry_after: float | None = None
    quotas: tuple[Quota, ...] = ()
    # A copy from a cache tells of another client's quota, at another time, so it has none here.
    is_cached: bool = False


NOTHING_STATED = Stated()


def read_limits(header: Callable[[str], str], timestamp: float, status: int) -> Stated:
    """Read a response that came at a Unix time. `header` joins a field's lines, or gives ""."""
    date = header("Date")
    quotas = (*_combined_field(header), *_separate_fields(header, _server_time(date, timestamp)))
    wait = read_retry_after(header("Retry-After"), date, timestamp)
    if wait and _only_tells_the_reset(wait, quotas, status):
        wait = None
    return Stated(wait, is_cached=True) if _number(header("Age")) else Stated(wait, quotas)


def _only_tells_the_reset(retry_after: float, quotas: tuple[Quota, ...], status: int) -> bool:
    """Flask-Limiter puts its window's end in Retry-After on every response, used up or not."""
    if status == 429 or not (quotas and all(quota.remaining for quota in quotas)):
        return False
    resets = (quota.reset for quota in quotas if quota.reset)
    # Each of the two is rounded to seconds, and so is the Date.
    return status < 400 or any(abs(reset - retry_after) <= 2 for reset in resets)


def read_retry_after(value: str, date_header: str, timestamp: float) -> float | None:
    """Return the seconds that a Retry-After header asks for (RFC 9110 10.2.3), a day at most."""
    seconds = _seconds_until(value, _server_time(date_header, timestamp))
    return None if seconds is None else min(max(seconds, 0.0), DAY)


def _server_time(date_header: str, timestamp: float) -> float:
    """Moments are measured on the server's own clock, which may differ from ours."""
    sent = read_date(date_header)
    return sent.timestamp() if sent else timestamp


def _number(text: str) -> float | None:
    text = text.strip()
    return float(text) if _is_number(text) else None


def _seconds_until(text: str, now: float) -> float | None:
    """Read seconds, a Unix time, a duration with its unit, or a date."""
    # A proxy and its server may each send the field.
    numbers = [_number(each) for each in text.split(",")]
    if None not in numbers:
        number = max(filter(None, numbers), default=0.0)
        if number >= _UNIX_MILLISECONDS:
            return number / 1000 - now
        return number - now if number >= _UNIX_SECONDS else number
    if (seconds := read_duration(text)) is not None:
        return seconds
    moment = read_date(text)
    return moment.timestamp() - now if moment else None


def _items(field: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each member of a structured list (RFC 9651) with its parameters."""
    for member in _members(field[:_LONGEST_FIELD]):
        if parts := _parts(member):
            pairs = (part.partition("=") for part in parts)
            yield (
                parts[0].strip(' \t"'),
                {key.strip().lower(): value.strip(' \t"') for key, _, value in pairs},
            )


def _combined_field(header: Callable[[str], str]) -> Iterator[Quota]:
    items = list(_items(header("RateLimit")))
    policies = dict(_items(header("RateLimit-Policy")))
    # Draft 7 has one dictionary: limit=100, remaining=50, reset=5
    merged = {key: value for _, parameters in items for key, value in parameters.items()}
    window = policies.get(merged.get("limit", ""), {}).get("w", "")
    yield from _quota("", merged.get("remaining", ""), merged.get("reset", window), _number)
    # Later drafts have one item for each policy: "burst";r=50;t=5
    for name, parameters in items:
        policy = policies.get(name, {})
        remaining = parameters.get("r", parameters.get("a", ""))
        reset = parameters.get("t", parameters.get("w", policy.get("w", "")))
        # A quota of bytes says nothing of requests until it is used up.
        if policy.get("qu", "requests") in ("request", "requests") or _number(remaining) == 0:
            yield from _quota(name, remaining, reset, _number)


def _separate_fields(header: Callable[[str], str], now: float) -> Iterator[Quota]:
    for prefix in _PREFIXES:
        if not (remaining := header(f"{prefix}-Remaining")):
            continue
        text = header(f"{prefix}-Reset-After") or header(f"{prefix}-Reset")
        number = _number(text)
        is_unclear = prefix.startswith("X-") and number is not None and number < _UNIX_SECONDS
        if number and is_unclear and number > _longest_window(header, prefix):
            text, is_unclear = f"{text}ms", False
        read = partial(_seconds_until, now=now)
        for quota in _quota(prefix, remaining.partition(",")[0], text, read):
            yield quota._replace(may_be_milliseconds=is_unclear)


def _longest_window(header: Callable[[str], str], prefix: str) -> float:
    """Read `100, 100;w=60`, the policy as the first drafts give it."""
    items = _items(f"{header(f'{prefix}-Limit')},{header('RateLimit-Policy')}")
    windows = (_number(each.get("w", each.get("window", ""))) for _, each in items)
    return max(filter(None, windows), default=DAY) + 1


def _quota(
    name: str, remaining: str, reset: str, read: Callable[[str], float | None]
) -> Iterator[Quota]:
    """Yield the quota, unless it is nonsense."""
    if (count := _number(remaining)) is None:
        return
    if not reset:
        yield Quota(name, int(count), None)
    elif (seconds := read(reset)) is not None and -DAY < seconds < 366 * DAY:
        yield Quota(name, int(count), min(max(seconds, 0.0), DAY))
