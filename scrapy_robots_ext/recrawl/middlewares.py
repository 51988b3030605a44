"""The middlewares that the mixin adds for a history."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ..meta_keys import CONDITIONAL_KEY
from ..wiring import Component
from .marks import mark_of
from .recipes import page_key

_CONDITIONS = ("If-None-Match", "If-Modified-Since")
# A browser has nothing to show for a 304.
_RENDERERS = ("playwright", "splash", "zyte_api", "zyte_api_automap")


class _HistoryComponent(Component):
    def __init__(self, crawler: Crawler) -> None:
        spider: Any = crawler.spider
        if (recrawl := spider._history.recrawl()) is None:
            raise NotConfigured
        self._requests, self._outcomes = recrawl.requests, recrawl.outcomes


class LinksMiddleware(_HistoryComponent):
    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            if isinstance(output, Request):
                self._requests.mark_start(output)
            yield output

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        async for output in result:
            if isinstance(output, Request):
                if response:
                    self._outcomes.led_to(response, output)
                if not self._requests.goes_now(output):
                    continue
            yield output
        if response:
            self._outcomes.finished(response)


class CallbackMiddleware(_HistoryComponent):
    def process_spider_input(self, response: Response) -> None:
        if response.status != 304:
            self._outcomes.entered(response)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        # Before any other middleware can recover from it.
        self._outcomes.failed(response)


class ConditionalMiddleware(_HistoryComponent):
    def process_request(self, request: Request) -> None:
        _unask(request)
        mark, meta = mark_of(request), request.meta
        if not (mark and (mark.etag or mark.modified) and page_key(request.url) == mark.url):
            return
        if any(map(meta.get, _RENDERERS)) or any(name in request.headers for name in _CONDITIONS):
            return
        meta[CONDITIONAL_KEY] = True
        for name, value in zip(_CONDITIONS, (mark.etag, mark.modified), strict=True):
            if value and value.isprintable():
                request.headers[name] = value

    def process_response(self, request: Request, response: Response) -> Response:
        if _unask(request) and response.status == 304:
            request.meta["dont_cache"] = True
            meta = request.meta | {"handle_httpstatus_all": True}
            callback = self._outcomes.not_modified
            # Scrapy calls back the response's own request, where it has one.
            response.request = request.replace(callback=callback, cb_kwargs={}, meta=meta)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        _unask(request)


def _unask(request: Request) -> bool:
    """Take our conditions off, so that no redirect or link inherits them."""
    if was_asked := request.meta.pop(CONDITIONAL_KEY, False):
        for name in _CONDITIONS:
            request.headers.pop(name, None)
    return bool(was_asked)
