"""What becomes of items: media pipelines' cache of failures, and whether feeds were stored."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.pipelines import ItemPipelineManager
from scrapy.pipelines.media import MediaPipeline
from scrapy.signalmanager import SignalManager
from twisted.python.failure import Failure

from ..exceptions import comes_of_passing_refusal
from .guard import require

_HOOK = "_cache_result_and_execute_waiters"


def check_media_pipelines(crawler: Crawler) -> None:
    for pipeline in _media_pipelines(crawler):
        require(pipeline, _HOOK)


def forget_passing_refusals(crawler: Crawler, on_forgotten: Callable[[], None]) -> None:
    """Have a later item ask again for a download that was refused for a cause that may pass.

    A media pipeline remembers each failure, and would hand it to every later item.
    """

    def settle(remember: Callable[..., None], result: object, key: bytes, info: Any) -> None:
        is_passing = isinstance(result, Failure) and comes_of_passing_refusal(result.value)
        if is_passing:
            on_forgotten()
        remember(result, key, info)
        if is_passing:
            info.downloaded.pop(key, None)

    for pipeline in _media_pipelines(crawler):
        if _HOOK not in vars(pipeline):
            setattr(pipeline, _HOOK, partial(settle, getattr(pipeline, _HOOK)))


def _media_pipelines(crawler: Crawler) -> list[MediaPipeline]:
    manager = crawler.engine.scraper.itemproc
    pipelines = manager.middlewares if isinstance(manager, ItemPipelineManager) else ()
    return [each for each in pipelines if isinstance(each, MediaPipeline)]


# A conflict is a file that exists already, under FEED_MODE = "create".
_FAILURE_STATS = ("feedexport/failed_count/", "feedexport/conflicts/")


def watch_close_handlers(crawler: Crawler, on_error: Callable[[object], None]) -> None:
    """Call `on_error` with each handler of `spider_closed` that raises, which Scrapy only logs."""
    manager: Any = crawler.signals
    send = manager.send_catch_log_async

    async def send_watched(signal: object, **arguments: Any) -> Any:
        results = await send(signal, **arguments)
        for handler, result in results if signal is signals.spider_closed else ():
            if isinstance(result, Exception | Failure):
                on_error(handler)
        return results

    manager.send_catch_log_async = send_watched


class Feeds:
    """Finds out whether items have reached the feeds, as most failures send no signal."""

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
