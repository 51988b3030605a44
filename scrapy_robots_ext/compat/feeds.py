"""Finds out whether items have reached the feeds, as Scrapy has no signal for most failures."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.signalmanager import SignalManager
from twisted.python.failure import Failure

# A conflict is a file that exists already, under FEED_MODE = "create".
_FAILURE_STATS = ("feedexport/failed_count/", "feedexport/conflicts/")


class Feeds:
    def __init__(self, crawler: Crawler, on_lost_item: Callable[[Any], None]) -> None:
        """`on_lost_item` gets the response whose item could not be exported."""
        self._stats = crawler.stats
        self._on_lost_item = on_lost_item
        self._are_wanted = bool(crawler.settings.getdict("FEEDS"))
        self._closed: WeakSet[FeedSlot] = WeakSet()
        self._exporter = crawler.get_extension(FeedExporter)
        self._relay = SignalManager(self)
        if self._exporter:
            # Only the sender of a signal sees that a handler has raised.
            crawler.signals.disconnect(self._exporter.item_scraped, signals.item_scraped)
            self._relay.connect(self._exporter.item_scraped, signals.item_scraped)
            crawler.signals.connect(self._export, signals.item_scraped)
            crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)

    def are_stored(self) -> bool:
        """Ask once the engine has stopped."""
        if (exporter := self._exporter) is None:
            # A feed with an unknown scheme or format turns the extension off.
            return not self._are_wanted
        return (
            len(exporter.slots) >= len(exporter.feeds)
            and all(slot in self._closed for slot in exporter.slots if slot.itemcount)
            and not any(name.startswith(_FAILURE_STATS) for name in self._stats.get_stats())
        )

    async def _export(self, item: Any, response: Any, spider: Any) -> None:
        results = await self._relay.send_catch_log_async(
            signals.item_scraped, item=item, response=response, spider=spider
        )
        if any(isinstance(result, Exception | Failure) for _, result in results):
            self._on_lost_item(response)

    def _slot_closed(self, slot: FeedSlot) -> None:
        self._closed.add(slot)
