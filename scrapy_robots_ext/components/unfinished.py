"""Puts a page back in the queue when closing cuts off a download that its items needed."""

import logging
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.signalmanager import SignalManager

from ..formats.text import printable
from .compat.engine import Engine
from .compat.requests import past_dupefilter

logger = logging.getLogger(__name__)


class UnfinishedPages:
    """Nothing tells which page a download was for, and items share their media. So every page
    that is still being scraped goes back: a repeat, never a miss."""

    def __init__(self, engine: Engine, signal_manager: SignalManager, *, is_kept: bool) -> None:
        self._engine = engine
        self._signals = signal_manager
        # Whether the queue outlives this run.
        self.is_kept = is_kept
        self._put_back: WeakSet[Request] = WeakSet()
        self._has_begun = False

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
                self._signals.connect(self._requeue, signal)
        if self._has_begun:
            self._requeue()

    def _requeue(self) -> None:
        for page in [
            each for each in self._engine.pages_being_scraped() if each not in self._put_back
        ]:
            self._put_back.add(page)
            self._engine.crawl(past_dupefilter(page))
