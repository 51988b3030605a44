"""What a history keeps of a page, when that makes the page due, and what a response changes.

A page has one record for each signature under which the spider asks for it, such as two callbacks.
Each is due, and handled, by itself.
"""

from datetime import time
from enum import Enum, IntFlag, auto
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from ..formats.dates import read_period

# Parts the dates of a page that is listed more than once.
DATE_SEPARATOR = "\n"
NEXT_RUN = 0.0
# Each page falls due at its own share of the longest age. The last share leaves a daily job
# time to get to it.
_FIRST_SHARE, _LAST_SHARE = 0.5, 0.95
_DAY = 86400
# How much later than in UTC a day ends in the last time zone.
_LAST_ZONE = 12 * 3600


class RecheckCause(IntFlag):
    """Why a response is not yet final. The values are stored."""

    # The page's date has no time, and that day has not ended everywhere.
    OPEN_DAY = 1
    # The date is new but the body is not, as from a stale cache.
    OLD_BODY = 2
    # It has begun to redirect for the time being, as to a waiting room.
    REDIRECT = 4
    # It now has the body of other pages, as a maintenance notice does.
    SHARED_BODY = 8


class PageRecord(NamedTuple):
    """A row of the table `pages`."""

    signature: str
    is_seed: bool = False
    # A link's request as JSON, if it can be made again without the page that links.
    link_json: str | None = None
    # The rest is None until a response has been handled. A 304 counts, but not in `parsed_at`.
    handled_at: float | None = None
    parsed_at: float | None = None
    lastmod: str | None = None
    etag: str | None = None
    modified: str | None = None
    # Where a redirect led. The validators are for that URL.
    final_url: str | None = None
    # A hash, which a history of version 1 lacks.
    body: int | None = None
    # The hash from before a redirect or a shared body that is yet to be checked.
    old_body: int | None = None
    # Names the set of the page's unlisted links, which must go even when the page is skipped.
    links: str | None = None
    # It made a request that cannot be made again without it.
    is_pinned: bool | None = None
    recheck_at: float | None = None
    # The causes for which it has been asked for once more, under this date.
    rechecked_for: int | None = None


class Evidence(NamedTuple):
    """What one response showed, once its callback had finished."""

    # The page's dates when it was asked for. None where it was not known to be listed.
    lastmod: str | None
    was_undated: bool = False
    was_aged: bool = False
    is_not_modified: bool = False
    etag: str | None = None
    modified: str | None = None
    final_url: str | None = None
    is_temporary_redirect: bool = False
    body: int | None = None
    # When a cache on the way got it from the site, by its `Age` header.
    cached_at: float | None = None
    links: str | None = None
    is_pinned: bool = False


class PageState(Enum):
    """Each but the last is a reason to ask for the page."""

    UNHANDLED = auto()
    NEW_DATE = auto()
    AGED = auto()
    PINNED = auto()
    RECHECK = auto()
    UNDATED = auto()
    UNCHANGED = auto()


class Freshness(NamedTuple):
    """Judges records for the run that began at `now`."""

    now: float
    max_age: float

    def state(self, url: str, lastmod: str, record: PageRecord | None) -> PageState:
        if record is None or record.handled_at is None:
            return PageState.UNHANDLED
        # The text is nearly always the same, and reading dates would take most of the time.
        if lastmod != record.lastmod and _has_new_date(lastmod, record):
            return PageState.NEW_DATE
        # A clock that was set back must not keep a page from ever falling due.
        share = abs(self.now - record.handled_at) / self.max_age
        if share >= _FIRST_SHARE and share >= _share_of(url):
            return PageState.AGED
        if record.is_pinned:
            return PageState.PINNED
        if record.recheck_at is not None and record.recheck_at <= self.now:
            return PageState.RECHECK
        is_dated = record.lastmod and (lastmod == record.lastmod or _dates(lastmod))
        return PageState.UNCHANGED if is_dated else PageState.UNDATED


def updated_record(old: PageRecord, seen: Evidence, now: float, *, shares_body: bool) -> PageRecord:
    """Return the record after a response. `shares_body`: pages that differed now have its body."""
    if seen.is_not_modified:
        # An undated page is asked for on every run, and must still come whole in time.
        new = old if seen.was_undated else old._replace(handled_at=now)
    else:
        new = old._replace(
            handled_at=now,
            parsed_at=now,
            etag=seen.etag,
            modified=seen.modified,
            final_url=seen.final_url,
            body=seen.body,
            links=seen.links,
            is_pinned=seen.is_pinned,
        )
    lastmod = seen.lastmod or ""
    is_date_new = _has_new_date(lastmod, old)
    spent = 0 if is_date_new else old.rechecked_for or 0
    day_end = _last_day_end(lastmod)

    causes = RecheckCause(0)
    if now < day_end:
        causes |= RecheckCause.OPEN_DAY
    was_in_doubt = new.body is not None and new.body == old.old_body
    if (is_date_new and has_same_body(old, seen)) or was_in_doubt:
        causes |= RecheckCause.OLD_BODY
    is_unconfirmed = old.recheck_at == NEXT_RUN and RecheckCause.REDIRECT & (old.rechecked_for or 0)
    if seen.is_temporary_redirect and (seen.final_url != old.final_url or is_unconfirmed):
        causes |= RecheckCause.REDIRECT
    elif shares_body and seen.body != old.body:
        causes |= RecheckCause.SHARED_BODY

    unspent = causes & ~spent
    recheck_at = None
    if unspent or _is_cached_before_change(seen, now):
        recheck_at = NEXT_RUN
    elif RecheckCause.OPEN_DAY in causes:
        # Runs may be an hour apart, and the date would hide a change for the rest of the day.
        recheck_at = day_end
    may_not_be_the_page = unspent & (RecheckCause.REDIRECT | RecheckCause.SHARED_BODY)
    return new._replace(
        lastmod=seen.lastmod,
        old_body=(old.old_body or old.body) if may_not_be_the_page else None,
        recheck_at=recheck_at,
        rechecked_for=int(spent | causes) or None,
    )


def has_same_body(old: PageRecord, seen: Evidence) -> bool:
    return seen.is_not_modified or (seen.body is not None and seen.body == old.body)


def dates_at_fetch(when_asked: str | None, listed: str | None, now: float) -> str | None:
    """Return the dates that a response accounts for, from those known then and now.

    A sitemap that was read later may list the page again. Its date counts if it is from before the
    run. Such as `0000-00-00` is left out, as it never changes and so says nothing.
    """
    if when_asked is None and listed is None:
        return None
    known = (when_asked or "").split(DATE_SEPARATOR)
    texts = dict.fromkeys([*(listed or "").split(DATE_SEPARATOR), *known])
    kept = (text for text in texts if any(text in known or at <= now for at, _ in _dates(text)))
    return DATE_SEPARATOR.join(kept)


def recheck_for_open_day(lastmod: str | None, handled_at: float | None) -> float | None:
    """Return `recheck_at` for a record that was written without regard to its date."""
    return NEXT_RUN if handled_at and handled_at < _last_day_end(lastmod or "") else None


def _is_cached_before_change(seen: Evidence, now: float) -> bool:
    cached_at = seen.cached_at
    return cached_at is not None and any(
        cached_at < at <= now for at, _ in _dates(seen.lastmod or "")
    )


def _has_new_date(lastmod: str, record: PageRecord) -> bool:
    return not dict(_dates(lastmod)).keys() <= dict(_dates(record.lastmod or "")).keys()


def _last_day_end(lastmod: str) -> float:
    return max((end for _, end in _dates(lastmod)), default=0.0)


@lru_cache(maxsize=1024)
def _dates(lastmod: str) -> frozenset[tuple[float, float]]:
    """Return when each date begins, and for one without a time when it has ended everywhere."""
    dates = set()
    for first, last in filter(None, map(read_period, lastmod.split(DATE_SEPARATOR))):
        begin = first.timestamp()
        # Sites also write a day as its midnight.
        is_day = first.time() == time()
        dates.add((begin, max(last.timestamp(), begin + _DAY) + _LAST_ZONE if is_day else 0.0))
    return frozenset(dates)


def _share_of(url: str) -> float:
    return _FIRST_SHARE + (_LAST_SHARE - _FIRST_SHARE) * crc32(url.encode()) / 2**32
