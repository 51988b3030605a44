"""Leaves a page in the queue for the next run, when its items lack a download that we stopped."""

from collections.abc import Iterable
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler

from .compat.engine import Engine
from .compat.media import forget_passing_refusals
from .compat.requests import past_dupefilter
from .compat.scheduler import SCRAPYS_KEYS, DupeFilter
from .formats.text import count, printable
from .logs import logger


class UnfinishedPages:
    """Nothing tells which page a download was for, and items share their media. So every page
    that is still being scraped goes back: a repeat, never a miss."""

    def __init__(self, crawler: Crawler, engine: Engine, *, is_kept: bool) -> None:
        self._crawler = crawler
        self._engine = engine
        # Whether the queue outlives this run.
        self.is_kept = is_kept
        self._put_back: WeakSet[Request] = WeakSet()
        self._has_begun = False
        self._for_next_run: set[Request] = set()
        # Those that have come to be scraped since the last look, as there may be thousands.
        self._newcomers: WeakSet[Request] | None = None

    def keep(self, *pages: Request) -> None:
        """Not in the queue before closing, as this run would fetch the pages again and again."""
        if self._engine.is_closing and self.is_kept:
            self._queue(pages)
        elif self.is_kept:
            self._for_next_run.update(pages)

    def keep_for_next_run(self) -> None:
        """Keep the pages that may have needed a download which was given up on."""
        forget_passing_refusals(self._crawler, self.keep_for_next_run)
        if self.is_kept:
            self.keep(*self._newly_scraped())

    def closing(self) -> None:
        if pages := self._for_next_run:
            logger.info(
                "Putting %s back in the queue, as they or downloads that they need were given up "
                "on. A resumed job yields their items whole.",
                count(len(pages), "page"),
            )
            self._queue(pages)

    def put_back(self, cut_off: Request) -> None:
        pages = self._engine.pages_being_scraped()
        if not (self.is_kept and pages):
            logger.warning(
                "Not fetched, and not kept for a resume: %s, as the crawl closed while it was "
                "waiting. With a JOBDIR, a page whose items still need a download is kept.",
                printable(cut_off.url),
            )
        elif not self._has_begun:
            self._has_begun = True
            logger.info(
                "The crawl closed while downloads such as %s were waiting, so the last items may "
                "lack them. Their pages go back to the queue, and a resumed job yields them whole.",
                printable(cut_off.url),
            )
            # A later page may meet the failure in a pipeline's cache, and download nothing.
            for signal in (signals.item_scraped, signals.item_dropped, signals.item_error):
                self._crawler.signals.connect(self._requeue, signal)
            self._stop_remembering_follow_ups()
        if self._has_begun:
            self._requeue()

    def _requeue(self) -> None:
        self._queue(self._newly_scraped())

    def _newly_scraped(self) -> set[Request]:
        pages = self._engine.pages_being_scraped()
        if self._newcomers is None:
            self._newcomers = WeakSet(pages)
            self._engine.before_each_scrape(self._newcomers.add)
        newcomers = pages.intersection(self._newcomers)
        self._newcomers.clear()
        return newcomers

    def _queue(self, pages: Iterable[Request]) -> None:
        for page in pages:
            if page not in self._put_back:
                self._put_back.add(page)
                self._engine.crawl(past_dupefilter(page))

    def _stop_remembering_follow_ups(self) -> None:
        """A request may carry half an item on. It must not shut out the one with the whole."""
        dupes = DupeFilter(self._crawler)

        def seen(request: Request) -> bool:
            if request.cb_kwargs or request.meta.keys() - SCRAPYS_KEYS:
                return dupes.holds(self._crawler.request_fingerprinter.fingerprint(request))
            return dupes.seen(request)

        dupes.replace(seen)
