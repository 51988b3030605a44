"""When a listed page must be fetched again.

A page may reach the spider in several ways, such as with two callbacks. Each way is a visit,
and each is due, and handled, by itself.
"""

from enum import StrEnum
from typing import NamedTuple
from zlib import crc32

from ..formats.dates import read_date

# Parts the dates of a page that is listed more than once.
DATE_SEPARATOR = "\n"
# Each page falls due at its own share of the longest age. The last share leaves a daily job
# time to get to it.
_FIRST_SHARE, _LAST_SHARE = 0.5, 0.95


class PageRecord(NamedTuple):
    # Equal for requests that are the same in all that the spider chose.
    way: str
    is_seed: bool
    # How to make a link's request again, if that can be done.
    recipe: str | None
    # The rest is None until it has been handled.
    handled_at: float | None
    lastmod: str | None
    etag: str | None
    modified: str | None
    # Names the set of the page's links that must go even when the page is skipped.
    links: str | None
    # It made a request that cannot be made again without it.
    is_pinned: bool | None


class PageState(StrEnum):
    """Each but the last is a reason to fetch."""

    UNHANDLED = "unhandled"
    CHANGED = "changed"
    AGED = "aged"
    PINNED = "pinned"
    UNDATED = "undated"
    UNCHANGED = "unchanged"


class Freshness:
    def __init__(self, now: float, max_age: float) -> None:
        self._now = now
        self._max_age = max_age

    def state(self, url: str, lastmod: str, visit: PageRecord | None) -> PageState:
        if visit is None or visit.handled_at is None:
            return PageState.UNHANDLED
        # The text is nearly always the same, and reading dates would take most of the time.
        if lastmod != visit.lastmod and not _moments(lastmod) <= _moments(visit.lastmod or ""):
            return PageState.CHANGED
        # A clock that was set back must not keep a page from ever falling due.
        share = abs(self._now - visit.handled_at) / self._max_age
        if share >= _FIRST_SHARE and share >= _share_of(url):
            return PageState.AGED
        if visit.is_pinned:
            return PageState.PINNED
        is_dated = visit.lastmod and (lastmod == visit.lastmod or _moments(lastmod))
        return PageState.UNCHANGED if is_dated else PageState.UNDATED


def readable_dates(lastmod: str) -> str:
    """Leave out such as `0000-00-00`, which never changes and so says nothing."""
    return DATE_SEPARATOR.join(filter(read_date, lastmod.split(DATE_SEPARATOR)))


def _moments(lastmod: str) -> set[object]:
    return set(filter(None, map(read_date, lastmod.split(DATE_SEPARATOR))))


def _share_of(url: str) -> float:
    return _FIRST_SHARE + (_LAST_SHARE - _FIRST_SHARE) * crc32(url.encode()) / 2**32
