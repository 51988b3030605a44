"""Reads what a response, or the error in its place, shows of the site."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response, TextResponse
from scrapy.responsetypes import responsetypes

from ..compat.requests import header
from ..compat.versions import LOST_ERRORS, TIMEOUT_ERRORS
from ..fetch.responses import challenge_of, tls_fault, unpack_once
from ..formats.rate_limits import NOTHING_STATED, TELLING_HEADERS, Stated, read_limits
from ..formats.text import printable
from ..logs import logger
from ..meta_keys import is_page
from .values import FAILING_STATUSES, FailureKind

_says_nothing = frozenset(name.lower().encode() for name in TELLING_HEADERS).isdisjoint


def is_failure(response: Response) -> bool:
    return response.status in FAILING_STATUSES or challenge_of(response) is not None


def failure_in_error(error: Exception) -> FailureKind | None:
    """Return None for an error that waiting cannot mend, or that is not the site's."""
    # Clients in the manner of Requests, such as curl_cffi, have classes of their own for these.
    names = {each.__name__ for each in type(error).__mro__} if isinstance(error, OSError) else ()
    if isinstance(error, TIMEOUT_ERRORS) or "Timeout" in names:
        return FailureKind.TIMEOUT
    is_lost = isinstance(error, LOST_ERRORS) or "ConnectionError" in names
    return FailureKind.LOST if is_lost and not ("SSLError" in names or tls_fault(error)) else None


def stated_in(response: Response, timestamp: float, *, is_control: bool) -> Stated:
    headers = response.headers
    if _says_nothing(map(bytes.lower, headers)):
        is_cached = is_control and (
            header(response, "Age") or "HIT" in header(response, "X-Cache").upper()
        )
        return Stated(is_cached=True) if is_cached else NOTHING_STATED
    fields = {name.lower(): b", ".join(values) for name, values in headers.items()}

    def field(name: str) -> str:
        return fields.get(name.lower().encode(), b"").decode("latin-1")

    return read_limits(field, timestamp, response.status)


class ResponseReader:
    """Names the failure in a response, with the help of the spider's `robots_is_ban`."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_raised = False

    def failure_in(
        self, request: Request, response: Response, *, is_spiders: bool
    ) -> FailureKind | None:
        """`is_spiders` is False for a download that an item or a middleware awaits."""
        if challenge_of(response):
            return FailureKind.CHALLENGE
        is_ban = getattr(self._crawler.spider, "robots_is_ban", None)
        if is_ban and is_spiders and self._asks(is_ban, request, response):
            return FailureKind.BAN_PAGE
        return FAILING_STATUSES.get(response.status)

    def _asks(
        self, is_ban: Callable[[Response], Any], request: Request, response: Response
    ) -> bool:
        page = self._unpacked(response)
        if not isinstance(page, TextResponse):
            return False
        try:
            # A copy, as the engine gives the response its request only later.
            return is_ban(page.replace(request=request)) is True
        except Exception:
            # A control has no `cb_kwargs`, and less meta than the method may count on.
            if is_page(request) and not self._has_raised:
                self._has_raised = True
                logger.exception(
                    "robots_is_ban raised an error for %s. Where it does, it is ignored.",
                    printable(response.url),
                )
            return False

    def _unpacked(self, response: Response) -> Response:
        """The site must be paused before any middleware runs, and so before Scrapy unpacks it."""
        labels = b",".join(response.headers.getlist("Content-Encoding")).decode("latin-1").lower()
        if not labels:
            return response
        # Each packing has errors of its own. Scrapy's middleware will report them.
        with suppress(Exception):
            body, headers = response.body, response.headers.copy()
            for name in reversed(labels.split(",")):
                body = unpack_once(name.strip(), body)
            del headers["Content-Encoding"]
            cls = responsetypes.from_args(headers=headers, url=response.url, body=body)
            return cls(response.url, status=response.status, headers=headers, body=body)
        return response


def describe(kind: FailureKind, end: Response | Exception) -> str:
    if isinstance(end, Exception):
        return "a time-out" if kind is FailureKind.TIMEOUT else "a lost connection"
    if kind is FailureKind.BAN_PAGE:
        return "a page that robots_is_ban names"
    vendor = challenge_of(end)
    return f"{vendor}'s bot challenge" if vendor else f"HTTP {end.status}"
