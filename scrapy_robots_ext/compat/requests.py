"""The private attributes and meta keys of requests, and how to send one again."""

from collections.abc import Callable

from scrapy import Request
from scrapy.http import Headers, Response

from ..meta_keys import PAST_FILTER_KEY
from ..services import before_change_in_place

# The meta keys that say by which route a request leaves.
ROUTE_KEYS = ("proxy", "proxy_headers", "_auth_proxy", "_rotating_proxy")
HANDLER_KEYS = ("download_handler", "bindaddress")
# The origin for which Scrapy first used `http_user` and `http_pass`.
AUTH_ORIGIN_KEY = "_auth_origin"

# Reads headers as a plain dict, as `Headers.get` takes five calls to allow for other spellings.
_exact_header: Callable[[Headers, bytes], list[bytes] | None] = dict.get


def has_environment_proxy(request: Request) -> bool:
    return "_scheme_proxy" in request.meta


def has_headers(request: Request) -> bool:
    # Newer Scrapy makes them on first use, which would enlarge every queued request.
    return getattr(request, "_headers", True) is not None


def header(message: Request | Response, name: str) -> str:
    headers, key = message.headers, name.encode()
    values = _exact_header(headers, key)
    if values is None and key.lower() in map(bytes.lower, headers):
        values = headers.getlist(key)
    return values[-1].decode("utf-8", "replace") if values else ""


def set_url(request: Request, url: str) -> None:
    request._set_url(url)


def past_dupefilter(request: Request) -> Request:
    """Only Scrapy's own newest scheduler knows `skip_dupefilter_once`, so this does without."""
    request = before_change_in_place(request)
    mark = {} if request.dont_filter else {PAST_FILTER_KEY: True}
    return request.replace(dont_filter=True, meta=request.meta | mark)


def repeat_of(request: Request, *, is_scheduled: bool) -> Request:
    return past_dupefilter(request) if is_scheduled else before_change_in_place(request).copy()


def filter_again(request: Request) -> None:
    """Undo `past_dupefilter`, or redirects would inherit it. Not before the middlewares have
    seen the request, as one that drops URLs it knows tells a retry by `dont_filter`."""
    if request.meta.pop(PAST_FILTER_KEY, False):
        request.dont_filter = False
