"""Checks at start that Scrapy is as we know it, and stops a crawl that would run unprotected."""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter

import scrapy
from scrapy import Request, signals
from scrapy.crawler import Crawler

from ..logs import logger
from ..loop import sleep, spawn
from ..meta_keys import STARTED_OVER_KEY
from .requests import past_dupefilter
from .versions import AS_ERROR


class UnsupportedScrapy(RuntimeError):
    """The crawl stops, as it could not be kept within the sites' rules and paces."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"scrapy-robots-ext cannot protect this crawl: {finding}. This Scrapy "
            f"({scrapy.__version__}), or a DOWNLOADER of your own, works in a way that the "
            "add-on does not know. Upgrade scrapy-robots-ext, or go back to an earlier Scrapy."
        )


def require(owner: object, *paths: str) -> None:
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError:
            raise UnsupportedScrapy(f"{type(owner).__name__} has no {path}") from None


UNPROTECTED = "robots_unprotected"


class Guard:
    """Hooks into the engine once, and stops the crawl if that fails or a hook is passed by."""

    def __init__(self, crawler: Crawler, hook_in: Callable[[], None]) -> None:
        self._crawler = crawler
        self._hook_in: Callable[[], None] | None = hook_in
        self._error: Exception | None = None
        crawler.signals.connect(self._opened, signals.spider_opened)

    def attach(self) -> None:
        """Hook in, at the first moment that anything needs it. Raises if that has failed."""
        hook_in, self._hook_in = self._hook_in, None
        try:
            if hook_in:
                hook_in()
        except Exception as error:
            self._fail(error)
        if self._error:
            raise self._error

    def start_over(self, request: Request) -> Request:
        """Deal with a request that has reached a middleware past our hooks.

        That is harmless once: a component may download before the spider has opened.
        """
        if request.meta.get(STARTED_OVER_KEY):
            self.stop("a request entered the downloader past its middleware manager")
        self.attach()
        request.meta[STARTED_OVER_KEY] = True
        return past_dupefilter(request)

    def stop(self, finding: str) -> None:
        self._fail(UnsupportedScrapy(finding))

    def _opened(self) -> None:
        # Scrapy would swallow the error, and `_fail` has seen to the rest.
        with suppress(Exception):
            self.attach()

    def _fail(self, error: Exception) -> None:
        if self._error is None:
            self._error = error
            logger.error("Stopping the crawl. %s", error)
            self._crawler.engine.pause()
            spawn(self._close())

    async def _close(self) -> None:
        engine = self._crawler.engine
        # Scrapy cannot close a spider that is still opening.
        while engine.spider and not engine.running:
            await sleep(0.05)
        if engine.spider:
            await engine.close_spider_async(reason=UNPROTECTED, **AS_ERROR)
