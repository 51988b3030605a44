"""A crawler's scheduler and its duplicate filter, with the hooks that Scrapy does not offer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter

from .checks import UnsupportedScrapy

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
    scheduler = _scheduler(crawler)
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
        self._filter = getattr(_scheduler(crawler), "df", None)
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


def _scheduler(crawler: Crawler) -> Any:
    engine: Any = crawler.engine
    return engine._slot.scheduler
