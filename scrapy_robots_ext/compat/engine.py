"""One crawler's engine and downloader, with the hooks that Scrapy does not offer."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any, Protocol

from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.extensions.closespider import CloseSpider
from scrapy.http import Response

from ..loop import spawn
from .guard import require
from .middlewares import HttpCache
from .scheduler import scheduler_of
from .versions import COUNTS_DOWNLOAD_SIZES, HAS_DELAY_KEY

Send = Callable[[Request], Awaitable[Response]]
Download = Callable[[Request], Awaitable[Response | Request]]

_ROOM_WITHOUT_LIMIT = 64


class Hooks(Protocol):
    """The steps of a request, as the engine calls them."""

    def dequeued(self, request: Request | None) -> Request | None:
        """Hear what the scheduler gave, and return what the engine is to get."""

    async def around_middlewares(self, download: Download, request: Request) -> Response | Request:
        """Run a request's whole way through the downloader."""

    def after_middlewares(self, send: Send, request: Request) -> Awaitable[Response | Request]:
        """Run the part from the last middleware, through the download slot."""

    def around_handler(self, send: Send, request: Request) -> Awaitable[Response]:
        """Run the part from the download slot, through the handler."""


class _PartlyCounted(set[Request]):
    """One of Scrapy's sets of running requests, with some left out of its length."""

    def __init__(self, members: set[Request]) -> None:
        super().__init__(members)
        self.uncounted: set[Request] = set()

    def __len__(self) -> int:
        return set.__len__(self) - len(self.uncounted)

    def remove(self, request: Request) -> None:
        self.uncounted.discard(request)
        set.remove(self, request)


class Engine:
    """Methods are wrapped on this crawler's own objects: no class is patched."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._engine: Any = None
        self.is_closing = False
        # Later than that: our own fetches have had to end too.
        self.is_cut_off = False

    def attach(
        self, hooks: Hooks, on_closing: Callable[[], None], on_drained: Callable[[], None]
    ) -> None:
        engine: Any = self._crawler.engine
        require(engine, "_slot.nextcall.schedule", "_slot.inprogress", "_slot.close")
        require(engine, "scraper.slot", "scraper.enqueue_scrape")
        downloader, slot = engine.downloader, engine._slot
        require(
            downloader, "active", "middleware.download_async", "handlers.download_request_async"
        )
        require(downloader, "middleware.middlewares")
        if COUNTS_DOWNLOAD_SIZES:
            sizes = "_rough_sizes", "_discount_rough_size", "_unscheduled_requests"
            require(downloader.middleware, *sizes)
        if HAS_DELAY_KEY:
            require(downloader, "_delay_request")
        self._engine, self._downloader, self._slot = engine, downloader, slot
        downloader.active = _PartlyCounted(downloader.active)
        slot.inprogress = _PartlyCounted(slot.inprogress)
        scheduler = scheduler_of(self._crawler)
        next_request, close = scheduler.next_request, slot.close
        run_middlewares, handlers = downloader.middleware.download_async, downloader.handlers

        def run_middlewares_hooked(send: Send, request: Request) -> Any:
            download = partial(run_middlewares, partial(hooks.after_middlewares, send))
            return hooks.around_middlewares(download, request)

        async def close_hooked() -> None:
            self.is_closing = True
            slot.inprogress.uncounted.clear()
            on_closing()
            await close()
            on_drained()

        scheduler.next_request = lambda: hooks.dequeued(next_request())
        slot.close = close_hooked
        downloader.middleware.download_async = run_middlewares_hooked
        send = handlers.download_request_async
        handlers.download_request_async = partial(hooks.around_handler, send)

    def count_pages_only(self, is_page: Callable[[Request], bool]) -> None:
        """Keep other responses out of CLOSESPIDER_PAGECOUNT and its kin."""
        if (closer := self._crawler.get_extension(CloseSpider)) is None:
            return

        def count(response: Response, request: Request, spider: Any) -> None:
            if is_page(request):
                closer.page_count(response, request, spider)

        if closer.close_on["pagecount"] or closer.close_on["pagecount_no_item"]:
            self._crawler.signals.disconnect(closer.page_count, signals.response_received)
            # Kept here, as the signal holds its handlers weakly.
            self._count_page = count
            self._crawler.signals.connect(count, signals.response_received)

    def wake(self) -> None:
        """Make the engine ask the scheduler now: by itself it does so only every 5 s."""
        if not self.is_closing:
            self._slot.nextcall.schedule()

    def is_idle(self) -> bool:
        return not self.is_closing and bool(self._engine.spider_is_idle())

    @property
    def scheduler(self) -> Any:
        return scheduler_of(self._crawler)

    def room(self) -> int:
        """Return how many more requests CONCURRENT_REQUESTS lets into the downloader now."""
        if self.is_closing or self._engine.paused or not self._engine.running:
            return 0
        limit: int = self._downloader.total_concurrency
        return max(0, limit - len(self._downloader.active)) if limit else _ROOM_WITHOUT_LIMIT

    def has_pages_under_way(self) -> bool:
        """Tell whether a download, a callback or an item has yet to end."""
        return bool(self._slot.inprogress or self.pages_being_scraped())

    def requests_under_way(self) -> set[Request]:
        requests: set[Request] = self._slot.inprogress
        return requests

    def pages_being_scraped(self) -> set[Request]:
        """Return the requests whose callback, errback or items have not finished."""
        slot = self._engine.scraper.slot
        return slot.active if slot else set()

    def before_each_scrape(self, call: Callable[[Request], None]) -> None:
        scraper = self._engine.scraper
        enqueue = scraper.enqueue_scrape

        def enqueue_hooked(result: object, request: Request, *more: Any) -> Any:
            call(request)
            return enqueue(result, request, *more)

        scraper.enqueue_scrape = enqueue_hooked

    def after_pipelines_close(self, call: Callable[[], None]) -> None:
        """Call once every item pipeline has closed without an error, which Scrapy only logs."""
        scraper = self._engine.scraper
        close = scraper.close_spider_async

        async def close_hooked() -> None:
            await close()
            call()

        scraper.close_spider_async = close_hooked

    def crawl(self, request: Request) -> None:
        self._engine.crawl(request)

    async def download(self, request: Request) -> Response:
        """Download a request of our own. A middleware's `CloseSpider` does as for a page."""
        try:
            response: Response = await self._engine.download_async(request)
        except exceptions.CloseSpider as error:
            self.is_cut_off = True
            if not self.is_closing:
                self.is_closing = True
                spawn(self._engine.close_spider_async(reason=error.reason or "cancelled"))
            raise
        return response

    def stop_counting(self, request: Request) -> None:
        """Free the request's share of CONCURRENT_REQUESTS and RESPONSE_MAX_ACTIVE_SIZE."""
        if request in self._downloader.active:
            self._downloader.active.uncounted.add(request)
        middleware = self._downloader.middleware
        if COUNTS_DOWNLOAD_SIZES and request in middleware._rough_sizes:
            middleware._discount_rough_size(request)
            middleware._rough_sizes[request] = 0
        self.wake()

    def count_again(self, request: Request) -> None:
        self._downloader.active.uncounted.discard(request)

    def put_in_background(self, request: Request) -> None:
        """Keep a fetch from using up any limit, or keeping the spider from being idle."""
        self.stop_counting(request)
        if COUNTS_DOWNLOAD_SIZES:
            self._downloader.middleware._unscheduled_requests.discard(request)
        if not self.is_closing and request in self._slot.inprogress:
            self._slot.inprogress.uncounted.add(request)

    def has_own_delay(self, request: Request) -> bool:
        return HAS_DELAY_KEY and ("delay" in request.meta or "_delay_deadline" in request.meta)

    async def wait_own_delay(self, request: Request) -> None:
        await self._downloader._delay_request(request)

    @cached_property
    def cache(self) -> HttpCache | None:
        middleware = self._crawler.get_downloader_middleware(HttpCacheMiddleware)
        return HttpCache(middleware, self._crawler) if middleware else None
