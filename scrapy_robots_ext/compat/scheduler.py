"""A crawler's scheduler, duplicate filter and priority queues, where Scrapy offers no hook."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from queuelib import LifoDiskQueue
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.pqueues import ScrapyPriorityQueue, _path_safe

from .guard import UnsupportedScrapy, require
from .versions import HAS_PUBLIC_SCHEDULER

Ask = Callable[[Request], bool]

# What Scrapy notes in a request's meta by itself.
SCRAPYS_KEYS = {"depth", "is_start_request", "link_text"}
SCRAPYS_KEYS |= {"_download_slot_stamp", "download_latency", "download_slot"}
_BY_FINGERPRINT = ("scrapy.dupefilters", "scrapy_redis.dupefilter")


def is_unfiltered(request: Request) -> bool:
    return bool(request.dont_filter or request.meta.get("skip_dupefilter_once"))


def hook_queue(
    crawler: Crawler,
    around_enqueue: Callable[[Ask, Request], bool],
    dequeued: Callable[[Request], None],
) -> None:
    scheduler = scheduler_of(crawler)
    next_request = scheduler.next_request

    def next_hooked() -> Any:
        if (request := next_request()) is not None:
            dequeued(request)
        return request

    scheduler.enqueue_request = partial(around_enqueue, scheduler.enqueue_request)
    scheduler.next_request = next_hooked


class DupeFilter:
    """Scrapy's scheduler and scrapy-redis's both keep theirs as `df`."""

    def __init__(self, crawler: Crawler) -> None:
        self._filter = getattr(scheduler_of(crawler), "df", None)
        # It remembers the request too.
        self.seen: Ask = self._filter.request_seen if self._filter is not None else lambda _: False
        # False for a filter that has ideas of its own about which URLs are the same.
        methods = self.seen, getattr(self._filter, "request_fingerprint", self.seen)
        self.goes_by_fingerprint = all(each.__module__ in _BY_FINGERPRINT for each in methods)
        self.is_shared = hasattr(self._filter, "server")

    def check(self) -> None:
        """Make sure that `holds` can look into Scrapy's own filter."""
        is_scrapys = getattr(self.seen, "__func__", None) is RFPDupeFilter.request_seen
        if is_scrapys and not vars(self._filter).keys() & {"_fingerprints", "fingerprints"}:
            raise UnsupportedScrapy("RFPDupeFilter has no _fingerprints")

    def replace(self, seen: Ask) -> None:
        if self._filter is not None:
            self._filter.request_seen = seen

    def holds(self, fingerprint: bytes) -> bool:
        """Look without remembering. False where the filter cannot be looked into."""
        kept = getattr(self._filter, "__dict__", {})
        as_bytes, as_text = kept.get("_fingerprints", ()), kept.get("fingerprints", ())
        return fingerprint in as_bytes or fingerprint.hex() in as_text


def scheduler_of(crawler: Crawler) -> Any:
    engine: Any = crawler.engine
    if HAS_PUBLIC_SCHEDULER:
        return engine.scheduler
    require(engine, "_slot.scheduler")
    return engine._slot.scheduler


queue_folder = _path_safe


class PeekableQueue(ScrapyPriorityQueue):
    """Before 2.20, an empty level or a stale `curprio` makes `pop` and `peek` miss requests."""

    def __init__(self, *args: Any, priority: Callable[[Request], int], **kwargs: Any) -> None:
        self._priority = priority
        # Taken out to be looked at, as custom queues need not have `peek`.
        self._held: Request | None = None
        super().__init__(*args, **kwargs)
        require(self, "queues", "_start_queues", "curprio", "_update_curprio")
        self._tidy()

    def __len__(self) -> int:
        return super().__len__() + (self._held is not None)

    def priority(self, request: Request) -> int:
        return self._priority(request)

    def push(self, request: Request) -> None:
        try:
            super().push(request)
        except ValueError:
            self._tidy()
            raise

    def pop(self) -> Request | None:
        request, self._held = self._held or super().pop(), None
        if not self._level():
            self._tidy()
        return request

    def peek(self) -> Request | None:
        if self._held or not (level := self._level()):
            return self._held
        try:
            request: Request | None = level.peek()
        except (AttributeError, NotImplementedError):
            request = self._held = self.pop()
        if isinstance(level, LifoDiskQueue):
            # Its peek leaves the file short of the end, where a push would overwrite a request.
            level.f.seek(0, os.SEEK_END)
        return request

    def close(self) -> list[int]:
        if self._held:
            self.push(self._held)
        return super().close()

    def _level(self) -> Any:
        priority: Any = self.curprio
        return self.queues.get(priority) or self._start_queues.get(priority)

    def _tidy(self) -> None:
        self._update_curprio()
        for levels in (self.queues, self._start_queues):
            for priority in [priority for priority, level in levels.items() if not level]:
                levels.pop(priority).close()
