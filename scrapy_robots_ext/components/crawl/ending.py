"""What happens when the crawl has nothing left that it may do."""

import logging
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.utils.asyncio import call_later

from ..internals import is_own_fetch
from .lanes import Readiness

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

# Marks the requests that we make to find and read sitemaps. They are not pages.
SITEMAP_KEY = "_robots_sitemap"
DEFERRED = "robots_deferred"


class Ending:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._has_page = False
        state.crawler.signals.connect(self._received, signals.response_received)
        state.crawler.signals.connect(self._idle, signals.spider_idle)

    def _received(self, request: Request) -> None:
        if not (self._has_page or is_own_fetch(request) or SITEMAP_KEY in request.meta):
            self._has_page = True
            # Not at once: the signal's list of handlers is being walked.
            disconnect = self._state.crawler.signals.disconnect
            call_later(0, disconnect, self._received, signals.response_received)

    def _idle(self) -> None:
        state, seeder = self._state, self._state.seeder
        if state.room or (seeder and seeder.go_on()):
            raise DontCloseSpider
        if losing := [queue for queue in state.queues if queue.overdue and not queue.is_persistent]:
            # Later, as another handler of this signal may yet bring new work.
            call_later(0, self._give_up, losing)
            raise DontCloseSpider
        if any(queue.overdue for queue in state.queues) or (
            state.jobdir and seeder and seeder.is_unfinished
        ):
            raise CloseSpider(DEFERRED)
        if seeder:
            seeder.forget_progress()
        if not self._has_page and state.reporter.has_given_up:
            raise CloseSpider(DEFERRED)
        if not self._has_page and (denied := state.reporter.denied_start):
            logger.error("Stopping the crawl: robots.txt forbids the start request %s.", denied)
            raise CloseSpider("robotstxt_denied")

    def _give_up(self, queues: list[Readiness]) -> None:
        if self._state.engine.is_idle():
            for queue in queues:
                self._state.reporter.giving_up(queue, "fail to their errbacks")
                queue.give_up()
            self._state.engine.wake()
