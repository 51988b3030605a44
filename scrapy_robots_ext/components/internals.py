"""All that touches Scrapy's private parts, and all that differs between its versions."""

import os
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from math import inf
from typing import Any, Protocol

import scrapy
from queuelib import LifoDiskQueue
from scrapy import Request, exceptions, signals
from scrapy.core.downloader import Downloader
from scrapy.core.scheduler import Scheduler
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Headers, Response
from scrapy.pqueues import ScrapyPriorityQueue, _path_safe
from twisted.internet.error import DNSLookupError

ROBOTS_PARSED: object | None = getattr(signals, "robots_parsed", None)
NAME_ERRORS = (DNSLookupError, getattr(exceptions, "CannotResolveHostError", DNSLookupError))
_CAN_SKIP_DUPEFILTER = hasattr(Scheduler, "supports_skip_dupefilter_once")
_SLOTS_OVERRUN = scrapy.version_info < (2, 20)
_slot_clock = time.monotonic if scrapy.version_info >= (2, 16) else time.time

# The longest that one batch of start requests keeps the loop from downloads.
_START_SECONDS = 0.01
_TWISTED_HANDLER = "scrapy.core.downloader.handlers.http11"

FETCH_KEY = "_robots_fetch"
# The meta keys that say by which way a request leaves.
ROUTE_KEYS = ("proxy", "proxy_headers", "_auth_proxy", "_rotating_proxy")
HANDLER_KEYS = ("download_handler", "bindaddress")

Send = Callable[[Request], Awaitable[Response]]
queue_folder = _path_safe
# Reads headers as a plain dict, as `Headers.get` takes five calls to allow for other spellings.
exact_header: Callable[[Headers, bytes], list[bytes] | None] = dict.get


def is_own_fetch(request: Request) -> bool:
    return FETCH_KEY in request.meta


def has_environment_proxy(request: Request) -> bool:
    return "_scheme_proxy" in request.meta


def has_headers(request: Request) -> bool:
    # Newer Scrapy makes them on first use, which would enlarge every queued request.
    return getattr(request, "_headers", True) is not None


def header(message: Request | Response, name: str) -> str:
    headers, key = message.headers, name.encode()
    values = exact_header(headers, key)
    if values is None and key.lower() in map(bytes.lower, headers):
        values = headers.getlist(key)
    return values[-1].decode("utf-8", "replace") if values else ""


def past_dupefilter(request: Request) -> Request:
    if _CAN_SKIP_DUPEFILTER:
        return request.replace(meta=request.meta | {"skip_dupefilter_once": True})
    return request.replace(dont_filter=True)


def peek(queue: ScrapyPriorityQueue) -> Request:
    """Return the next request of a queue that is not empty, and leave it there."""
    try:
        request = queue.peek()
    except (AttributeError, NotImplementedError):
        # Custom queues need not have the method.
        if request := queue.pop():
            queue.push(request)
    assert request
    # queuelib's LifoDiskQueue.peek leaves its file short of the end, and the next push
    # would write over the last request.
    for level in (*queue.queues.values(), *queue._start_queues.values()):
        if isinstance(level, LifoDiskQueue):
            level.f.seek(0, os.SEEK_END)
    return request


def _count_at_once(start: Callable[..., Any], slot: Any, request: Request, done: Any) -> Any:
    """Under asyncio a slot counts a download a turn too late, and so starts its whole queue."""
    slot.transferring.add(request)
    return start(slot, request, done)


class Listener(Protocol):
    def dequeued(self, request: Request | None) -> None: ...
    def entered(self, request: Request, is_scheduled: bool) -> None: ...
    def left(self, request: Request) -> None: ...


class _PartlyCounted(set[Request]):
    """One of Scrapy's sets of running requests, with some left out of its length."""

    def __init__(
        self, members: Iterable[Request], on_remove: Callable[[Request], None] | None = None
    ) -> None:
        super().__init__(members)
        self._on_remove = on_remove
        self.uncounted: set[Request] = set()

    def __len__(self) -> int:
        return set.__len__(self) - len(self.uncounted)

    def remove(self, request: Request) -> None:
        self.uncounted.discard(request)
        set.remove(self, request)
        if self._on_remove:
            self._on_remove(request)


class Engine:
    """One crawler's engine and downloader.

    Scrapy has no signal for a request that a middleware replaces, for the moment at which a
    download starts, or for the start of closing. So methods are wrapped, on this
    crawler's own objects: no class is patched.
    """

    slot_key: Callable[[Request], str]

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._engine: Any = None
        self._downloader: Any = None
        self._slot: Any = None
        self._schedule: Any = None
        self._dequeued: Request | None = None
        self._resends = True
        self.names_slots_by_host = False
        self.is_closing = False
        self.around_download: Callable[[Send, Request], Awaitable[Response]] | None = None

    @property
    def is_attached(self) -> bool:
        return self._engine is not None

    def attach(self, listener: Listener, on_closing: Callable[[], None]) -> None:
        self._engine = self._crawler.engine
        downloader = self._downloader = self._engine.downloader
        slot = self._slot = self._engine._slot
        self._schedule = slot.nextcall.schedule
        self.slot_key = downloader.get_slot_key
        is_stock = type(downloader).get_slot_key is Downloader.get_slot_key
        self.names_slots_by_host = is_stock and not downloader.ip_concurrency
        downloader.active = _PartlyCounted(downloader.active, listener.left)
        slot.inprogress = _PartlyCounted(slot.inprogress)
        next_request, fetch, close = slot.scheduler.next_request, downloader.fetch, slot.close

        def next_request_watched() -> Request | None:
            request: Request | None = next_request()
            self._dequeued = request
            listener.dequeued(request)
            return request

        def fetch_watched(request: Request, *spider: object) -> Any:
            is_scheduled = request is self._dequeued
            if not is_scheduled and is_own_fetch(request):
                self._put_in_background(request)
                return fetch(request, *spider)
            self._dequeued = None
            if request in downloader.active:
                # One object, sent twice at once, must not share one turn.
                request = request.copy()
            listener.entered(request, is_scheduled)
            return fetch(request, *spider)

        def close_watched() -> Any:
            self.is_closing = True
            slot.inprogress.uncounted.clear()
            on_closing()
            return close()

        slot.scheduler.next_request = next_request_watched
        downloader.fetch = fetch_watched
        slot.close = close_watched
        if _SLOTS_OVERRUN:
            downloader._wait_for_download = partial(_count_at_once, downloader._wait_for_download)
        assert self.around_download
        handlers = downloader.handlers
        handlers.download_request_async = partial(
            self.around_download, handlers.download_request_async
        )

    def read_start_in_batches(self, queued: Callable[[], int]) -> None:
        """Let the engine take, in one turn of the loop, as many start requests as wait already.

        It takes several by itself only while the downloader is full, which our queue avoids.
        """
        engine = self._engine
        read_one = engine._process_start_next

        async def read_batch() -> None:
            deadline = time.monotonic() + _START_SECONDS
            for _ in range(queued() + 1):
                await read_one()
                is_over = not (engine._start and engine.spider) or self.is_closing
                if is_over or time.monotonic() > deadline:
                    break
            # The engine reads on only after it has asked the scheduler.
            self.wake()

        engine._process_start_next = read_batch

    def refill_in_batches(self, is_stocked: Callable[[], bool]) -> None:
        """While the downloader has work in advance, keep the engine from asking after each page.

        Several requests at once cost less for each. `wake` still acts at once.
        """

        def schedule_unless_stocked(delay: float = 0) -> None:
            if not is_stocked():
                self._schedule(delay)

        self._slot.nextcall.schedule = schedule_unless_stocked

    def wake(self) -> None:
        """Make the engine ask the scheduler now: by itself it does so only every 5 s."""
        if not self.is_closing:
            self._schedule()

    def is_idle(self) -> bool:
        return not self.is_closing and bool(self._engine.spider_is_idle())

    def scheduled_count(self) -> float:
        scheduler = self._slot.scheduler
        if hasattr(scheduler, "__len__"):
            return len(scheduler)
        return inf if scheduler.has_pending_requests() else 0

    def crawl(self, request: Request) -> None:
        self._engine.crawl(request)

    async def download(self, request: Request) -> Response:
        response: Response = await self._engine.download_async(request)
        return response

    def stop_counting(self, request: Request) -> None:
        """Free the request's share of CONCURRENT_REQUESTS and RESPONSE_MAX_ACTIVE_SIZE."""
        self._downloader.active.uncounted.add(request)
        middleware = self._downloader.middleware
        if hasattr(middleware, "_rough_sizes"):
            middleware._discount_rough_size(request)
            middleware._rough_sizes[request] = 0
        self.wake()

    def count_again(self, request: Request) -> None:
        self._downloader.active.uncounted.discard(request)

    def _put_in_background(self, request: Request) -> None:
        """Keep our fetch from using up any limit, or keeping the spider from being idle."""
        self._downloader.active.add(request)
        self.stop_counting(request)
        getattr(self._downloader.middleware, "_unscheduled_requests", set()).discard(request)
        if not self.is_closing:
            self._slot.inprogress.uncounted.add(request)

    def allow_resending(self, allowed: bool) -> None:
        """Let HTTP clients resend at once when a reused connection drops, or stop them.

        They read the switch as a download starts, so it can differ for each request.
        """
        if allowed != self._resends:
            self._resends = allowed
            for handler in self._downloader.handlers._handlers.values():
                with suppress(AttributeError):
                    handler._pool.retryAutomatically = allowed
                if hasattr(getattr(handler, "_session", None), "_retry_connection"):
                    handler._session._retry_connection = allowed

    def sends_at_next_poll(self, request: Request) -> bool:
        """Tell whether Twisted downloads it, which writes to a socket only once that is polled."""
        return self._has_twisted_handlers and "download_handler" not in request.meta

    @cached_property
    def _has_twisted_handlers(self) -> bool:
        handlers = map(self._downloader.handlers._handlers.get, ("http", "https"))
        return all(type(handler).__module__ == _TWISTED_HANDLER for handler in handlers)

    def has_own_delay(self, request: Request) -> bool:
        meta = request.meta
        has_key = "delay" in meta or "_delay_deadline" in meta
        return has_key and hasattr(self._downloader, "_delay_request")

    async def wait_own_delay(self, request: Request) -> None:
        await self._downloader._delay_request(request)

    def slot_limits(self, key: str) -> tuple[int, float]:
        """Return the download slot's concurrency and delay."""
        downloader = self._downloader
        if slot := downloader.slots.get(key):
            return slot.concurrency, slot.delay
        own = downloader.per_slot_settings.get(key, {})
        delay = own.get("delay", self._download_delay)
        return own.get("concurrency", downloader.domain_concurrency), delay

    @cached_property
    def _download_delay(self) -> float:
        return self._crawler.settings.getfloat("DOWNLOAD_DELAY")

    def slot_wait(self, key: str) -> float:
        """Return the seconds until the slot's delay, with its jitter, has passed."""
        slot = self._downloader.slots.get(key)
        if slot is None or not slot.delay:
            return 0.0
        jitter = slot.jitter if hasattr(slot, "jitter") else 0.5 * slot.randomize_delay
        # Seeded by the last start, so that asking again gives the same answer.
        factor = 1 + random.Random(slot.lastseen).uniform(-jitter, jitter) if jitter else 1
        return max(0.0, float(slot.lastseen + slot.delay * factor - _slot_clock()))

    def settle_slot_delay(self, key: str) -> None:
        """Once `slot_wait` is over, keep the slot from drawing its jitter a second time."""
        slot = self._downloader.slots.get(key)
        if slot and slot.delay and not slot.queue and not self.slot_wait(key):
            slot.close()
            slot.lastseen = 0

    @cached_property
    def cache(self) -> "HttpCache | None":
        middleware = self._crawler.get_downloader_middleware(HttpCacheMiddleware)
        return HttpCache(middleware, self._crawler) if middleware else None


class HttpCache:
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
