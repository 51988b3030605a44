"""The middlewares that the mixin adds for a history."""

import re
from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response

from ..compat.requests import header
from ..meta_keys import CONDITIONAL_KEY, SITEMAP_KEY
from ..sitemaps.hooks import SeedingHooks
from ..wiring import Component
from .listings import page_key
from .removals import REMOVAL_CHECK, CheckedStatus
from .requests import history_meta

_CONDITIONS = ("If-None-Match", "If-Modified-Since")
# A browser has nothing to show for a 304.
_RENDERERS = ("playwright", "splash", "zyte_api", "zyte_api_automap")
_encoding_suffix = re.compile(r'-(?:gzip|br)(?="$)')


class _HistoryComponent(Component):
    def __init__(self, crawler: Crawler) -> None:
        spider: Any = crawler.spider
        if (run := spider._history.open()) is None:
            raise NotConfigured
        self._requests, self._responses = run.requests, run.responses
        self._hooks = SeedingHooks.of(crawler)


class LinksMiddleware(_HistoryComponent):
    """The outermost spider middleware, which sees links as the scheduler would."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            if isinstance(output, Request):
                self._requests.prepare_start(output)
            yield output

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        async for output in result:
            if isinstance(output, Request):
                if response:
                    self._responses.led_to(response, output)
                if not self._requests.goes_now(output):
                    continue
            yield output
        if response:
            self._responses.finished(response)


class CallbackMiddleware(_HistoryComponent):
    """The innermost spider middleware, which sees an error before another can recover from it."""

    def process_spider_input(self, response: Response) -> None:
        self._responses.entered(response)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        self._responses.failed(response)


class ConditionalMiddleware(_HistoryComponent):
    """Adds the validators. It lies inside the HTTP cache, which has validators of its own."""

    def process_request(self, request: Request) -> None:
        _remove_conditions(request)
        known, meta = history_meta(request), request.meta
        if not (known and (known.etag or known.modified)):
            return
        if page_key(request.url) != (known.final_url or known.url):
            return
        if any(map(meta.get, _RENDERERS)) or any(name in request.headers for name in _CONDITIONS):
            return
        meta[CONDITIONAL_KEY] = True
        etags = known.etag and _with_plain_etag(known.etag)
        for name, value in zip(_CONDITIONS, (etags, known.modified), strict=True):
            if value and value.isprintable():
                request.headers[name] = value

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status == 304 and CONDITIONAL_KEY in request.meta:
            request.meta["dont_cache"] = True
        else:
            _remove_conditions(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        _remove_conditions(request)


class OwnResponsesMiddleware(_HistoryComponent):
    """Ends the responses that only the history asked for: a 304, and a check's 404 or redirect.

    Stats and cookies have seen them by now. Middlewares that rotate proxies or detect bans come
    next, and often take any status but 200 for a ban.
    """

    def process_response(self, request: Request, response: Response) -> Response:
        status = response.status
        if status == 304 and _remove_conditions(request):
            self._responses.not_modified(request, response)
            self._hooks.entered_callback(request)
            request.errback = None
            raise IgnoreRequest("The page has not changed")
        is_check = request.meta.get(SITEMAP_KEY) == REMOVAL_CHECK
        if is_check and (status in (404, 410) or 300 <= status < 400):
            raise CheckedStatus(status, header(response, "Location"))
        return response


def _with_plain_etag(etag: str) -> str:
    """Apache adds `-gzip` to the ETag of what it compresses, and then knows only the plain one."""
    plain = _encoding_suffix.sub("", etag)
    return etag if plain == etag else f"{etag}, {plain}"


def _remove_conditions(request: Request) -> bool:
    """So that no redirect or link inherits them. Tell whether the request had ours."""
    if had_ours := request.meta.pop(CONDITIONAL_KEY, False):
        for name in _CONDITIONS:
            request.headers.pop(name, None)
    return bool(had_ours)
