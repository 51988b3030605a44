"""Remembers what a request's URL was, when a downloader middleware changes it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from scrapy import Request

from .formats.urls import origin_of
from .meta_keys import REWRITE_KEY

# The whole name, as `keyword`, `sort_key` and `page_token` belong to ordinary sites.
_names_a_key = re.compile(
    r"(x[-_])?((api|access|auth|secret)[-_]?)?(key|token)", re.IGNORECASE
).fullmatch


class Rewrite(NamedTuple):
    url: str
    # What the site is asked for. It differs from `url` where that is a scraping API's.
    page: str
    # The request before a change in place: its URL, and the meta keys that it lacked.
    original: str
    added_keys: Sequence[str] = ()


def rewrite_to(url: str, request: Request) -> Rewrite | None:
    """Return the change that led to this URL. Meta outlives a redirect, and spiders copy it."""
    saved = request.meta.get(REWRITE_KEY)
    return Rewrite(*saved) if saved and saved[0] == url else None


def note_change_in_place(request: Request, url_before: str, keys_before: Iterable[str]) -> None:
    unchanged = Rewrite(url=url_before, page=url_before, original=url_before)
    earlier = rewrite_to(url_before, request) or unchanged
    page = earlier.page if _is_api_call_for(request.url, earlier.page) else request.url
    added = {*earlier.added_keys, *request.meta.keys() - set(keys_before)}
    keys = [key for key in added if isinstance(key, str) and not key.startswith("_robots")]
    request.meta[REWRITE_KEY] = request.url, page, earlier.original, keys


def note_replacement(request: Request, page: str) -> None:
    """Note a request that a middleware has returned in place of one for the page."""
    if _is_api_call_for(request.url, page):
        request.meta[REWRITE_KEY] = request.url, page, request.url, ()


def before_change_in_place(request: Request) -> Request:
    """Return what may pass the middlewares again, whether or not they can tell their own work."""
    rewrite = rewrite_to(request.url, request)
    if rewrite is None or rewrite.original == request.url:
        return request
    dropped = {REWRITE_KEY, *rewrite.added_keys}
    meta = {key: value for key, value in request.meta.items() if key not in dropped}
    return request.replace(url=rewrite.original, meta=meta)


def _is_api_call_for(url: str, page: str) -> bool:
    """An archive's URLs name a page too, but carry no key. An archive is a site of its own."""
    origin, query = origin_of(page), parse_qsl(url.partition("?")[2])
    names_page = origin is not None and any(origin_of(value) == origin for _, value in query)
    return names_page and origin_of(url) != origin and any(_names_a_key(name) for name, _ in query)
