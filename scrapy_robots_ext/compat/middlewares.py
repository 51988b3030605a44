"""Scrapy's downloader middlewares, used from outside their chain: hooks, cache and unpacking."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Response
from scrapy.utils import _compression
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.deprecate import argument_is_required

from ..logs import logger


class ExceptionHooks:
    """The `process_exception` of each middleware that has `process_request` too.

    That may lend a request a session or a proxy, and Scrapy calls no hook to take it back when
    a request is returned.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    async def call(self, request: Request, error: Exception) -> None:
        """What they answer is ignored, as a made-up response would cost the page."""
        for hook in self._hooks:
            try:
                await ensure_awaitable(hook(request=request, exception=error))
            except Exception as raised:
                logger.debug("A process_exception raised %r for a request that goes back", raised)

    @cached_property
    def _hooks(self) -> list[Callable[..., Any]]:
        hooks = [
            each.process_exception
            for each in reversed(self._crawler.engine.downloader.middleware.middlewares)
            if hasattr(each, "process_request") and hasattr(each, "process_exception")
        ]
        return [
            partial(hook, spider=self._crawler.spider)
            if argument_is_required(hook, "spider")
            else hook
            for hook in hooks
            # Scrapy's own lend nothing, and would count an error.
            if not hook.__module__.startswith("scrapy.")
        ]


def could_see_refusals(crawler: Crawler, ours: object) -> bool:
    """Tell whether a project's middleware would get a request that `ours` refuses, or its error."""
    is_reached = True
    for each in crawler.engine.downloader.middleware.middlewares:
        hooks = ("process_request", "process_exception") if is_reached else ("process_exception",)
        is_projects = not type(each).__module__.startswith(("scrapy.", "scrapy_robots_ext."))
        if is_projects and any(hasattr(each, hook) for hook in hooks):
            return True
        is_reached &= each is not ours
    return False


class HttpCache:
    """Reads and writes the storage of `HttpCacheMiddleware`, by its policy."""

    def __init__(self, middleware: HttpCacheMiddleware, crawler: Crawler) -> None:
        self._storage = middleware.storage
        self._policy = middleware.policy
        self._crawler = crawler
        self.is_offline: bool = middleware.ignore_missing

    def load(self, request: Request) -> Response | None:
        # As in Scrapy, an entry that cannot be read is a miss.
        with suppress(Exception):
            response: Response | None = self._storage.retrieve_response(
                self._crawler.spider, request
            )
            return response
        return None

    def save(self, request: Request, response: Response) -> None:
        self._storage.store_response(self._crawler.spider, request, response)

    def will_answer(self, request: Request) -> bool:
        if request.meta.get("dont_cache") or not self._policy.should_cache_request(request):
            return False
        if self.is_offline:
            return True
        response = self.load(request)
        # A copy, as the policy adds validators to a request whose entry is stale.
        return response is not None and bool(
            self._policy.is_cached_response_fresh(response, request.copy())
        )


# These raise rather than pass a `max_size`.
UNPACKERS: dict[str, Callable[..., bytes]] = {
    "br": _compression._unbrotli,
    "deflate": _compression._inflate,
    "zstd": _compression._unzstd,
}
