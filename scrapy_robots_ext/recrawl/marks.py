"""What a request carries for the history, in built-in types so that any queue can keep it."""

from typing import NamedTuple

from scrapy import Request

from ..meta_keys import HISTORY_KEY


class HistoryMark(NamedTuple):
    """Names the visit that a request makes, through its redirects and retries."""

    url: str
    way: str
    # As listed when the request was made, so never newer than the page that it gets.
    lastmod: str | None = None
    # For a page without a date: what to ask with, and the links to follow on a 304.
    etag: str | None = None
    modified: str | None = None
    links: str | None = None
    is_undated: bool = False


def mark_of(request: Request | None) -> HistoryMark | None:
    values = request and request.meta.get(HISTORY_KEY)
    return HistoryMark(*values) if values else None


def put_mark(request: Request, mark: HistoryMark) -> None:
    request.meta[HISTORY_KEY] = tuple(mark)
