"""Tells a project's downloader middlewares of a request that leaves without an outcome."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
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
