"""Downloads one sitemap into the spool, in its site's turn and within a memory budget."""

import gzip
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from scrapy import Request, signals
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.http.request import NO_CALLBACK
from scrapy.settings.default_settings import RETRY_EXCEPTIONS
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later
from scrapy.utils.misc import load_object

from ..compat.engine import Engine
from ..exceptions import NOT_SENT, CrawlClosing, RobotsRefusal
from ..fetch.responses import challenge_of, is_refused, is_unresolved, tls_fault
from ..fetch.route import Route, for_fetch
from ..formats.sitemap.reader import MAX_SIZE, is_well_formed
from ..formats.unpack import is_gzip
from ..loop import Alarm, Worker
from ..meta_keys import SITEMAP_KEY
from ..policy.limiter import StallLimiter
from ..spool import Spool
from .tasks import Resume, wait_in

_BUSY_STATUSES = (429, 502, 503, 504)

# Bytes in memory. Downloads start below the first, and large ones are stopped above the second.
_BUDGET, _LIMIT = 24 << 20, 40 << 20
# A download up to this size is never stopped. A larger one is taken to be of the usual size.
_SMALL_SIZE, _USUAL_SIZE = 256 << 10, 4 << 20
# After each small download, the next ones are expected to be this much smaller.
_SHRINK = 0.8
_OPEN_AT_ONCE = 256
_MAX_STOPS = 2
# After this long without a response, nothing waits for a download any more.
STALLS_AFTER = 0.25
# When no large download has begun or ended for this long, they are slow, and not waited for either.
_SLOW_AFTER = 1.0

_ATTEMPTS_WHEN_CUT = 3
_REQUEST_META = {
    "allow_offsite": True,
    "download_maxsize": MAX_SIZE,
    "download_warnsize": 0,
    # A part is better than nothing when the whole never comes.
    "download_fail_on_dataloss": False,
}


class BadStatus(Exception):
    """The response's status says that it is no sitemap."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class Challenged(Exception):
    """The response is a bot challenge, which says nothing of the sitemap."""


class NotASitemap(Exception):
    """The response is an HTML page, as sites often serve in place of a missing file."""


def cause_of(error: Exception) -> str:
    return str(error).removeprefix(f"{NOT_SENT}: ") or type(error).__name__


def is_passing(error: Exception, *, is_in_index: bool = False) -> bool:
    """Tell whether a later try may well succeed.

    robots.txt keeps dead lines for years, whereas a site writes its index along with the sitemaps.
    So one in an index is more likely to be there, even if it times out.
    """
    if isinstance(error, RobotsRefusal):
        return error.is_passing
    if isinstance(error, Challenged):
        return True
    if isinstance(error, BadStatus):
        return error.status in _BUSY_STATUSES or (is_in_index and error.status >= 500)
    # The spool's disk may be full.
    if isinstance(error, sqlite3.OperationalError):
        return True
    is_dead_link = is_unresolved(error) or is_refused(error) or tls_fault(error) is not None
    retried: list[Any] = RETRY_EXCEPTIONS
    is_retried = isinstance(error, tuple(map(load_object, retried)))
    return is_in_index and is_retried and not is_dead_link


@dataclass(eq=False)
class BudgetedDownload:
    """One download, as the budget sees it."""

    # What its request has under SITEMAP_KEY.
    number: int
    # Times its origin's downloads, from when they are sent until their headers come.
    stalls: StallLimiter[int]
    on_stalled: Callable[[], None]
    may_be_stopped: bool
    was_stopped: bool = False
    received: int = 0
    size: int = 0


_Queue = deque[tuple[BudgetedDownload, Resume]]


class DownloadBudget:
    """Keeps the sitemaps that are being downloaded within one memory budget.

    A size is known only from the response, and a site that is slow or paced must hold up no other.
    So few downloads start at once, each soon makes room for the next, and a large one whose headers
    come while the budget is spent is stopped, to be requested again.
    """

    def __init__(self, engine: Engine, signal_manager: SignalManager) -> None:
        self._engine = engine
        self._numbers = count(1)
        self._waiting: _Queue = deque()
        self._stopped: _Queue = deque()
        self._by_number: dict[int, BudgetedDownload] = {}
        # Those that have only just started. Until their size is known, they count as expected.
        self._new: StallLimiter[BudgetedDownload] = StallLimiter(monotonic, STALLS_AFTER)
        # It follows the latest downloads, as most sites' sitemaps are far smaller than usual.
        self._expected_size: float = _USUAL_SIZE
        self._open: set[BudgetedDownload] = set()
        self._spent = 0
        self._slow_at = 0.0
        self._alarm = Alarm(monotonic, self._admit)
        signal_manager.connect(self._sent, signals.request_reached_downloader)
        signal_manager.connect(self._headers_received, signals.headers_received)
        signal_manager.connect(self._bytes_received, signals.bytes_received)

    @asynccontextmanager
    async def reserve(
        self, stalls: StallLimiter[int], on_stalled: Callable[[], None], *, times_stopped: int
    ) -> AsyncIterator[BudgetedDownload]:
        download = BudgetedDownload(
            next(self._numbers), stalls, on_stalled, times_stopped < _MAX_STOPS
        )
        queue = self._stopped if times_stopped else self._waiting
        self._alarm.set(0)
        await wait_in(queue, download)
        try:
            yield download
        finally:
            del self._by_number[download.number]
            self._new.leave(download)
            self._open.discard(download)
            stalls.leave(download.number)
            if download.received and not download.size:
                self._expected_size *= _SHRINK
            self._spend(-download.size)
            if self._waiting or self._stopped:
                self._alarm.set(0)

    def close(self) -> None:
        self._alarm.cancel()
        self._admit()

    def _admit(self) -> None:
        now = monotonic()
        while queue := self._next_queue(now):
            download, resume = queue.popleft()
            self._by_number[download.number] = download
            self._new.enter(download)
            call_later(0, resume, None)
        if self._waiting or self._stopped:
            times = [self._new.next_stall_at, self._slow_at]
            self._alarm.set(min((each for each in times if each > now), default=inf))

    def _next_queue(self, now: float) -> _Queue | None:
        if self._engine.is_closing:
            return self._stopped or self._waiting
        if len(self._open) >= _OPEN_AT_ONCE:
            return None
        expected = max(_SMALL_SIZE, self._expected_size) * sum(
            not each.size for each in self._new.counted
        )
        if self._spent + expected < _BUDGET:
            return self._stopped or self._waiting
        # The next may well be small.
        return self._waiting if now >= self._slow_at and expected < _BUDGET else None

    def _of(self, request: Request) -> BudgetedDownload | None:
        return self._by_number.get(request.meta.get(SITEMAP_KEY, 0))

    def _sent(self, request: Request) -> None:
        if download := self._of(request):
            # Or a few dead sitemaps would use up CONCURRENT_REQUESTS until they time out.
            self._engine.stop_counting(request)
            download.received = 0
            if download not in self._open:
                download.stalls.enter(download.number)
                self._check_stalled(download)
            self._open.add(download)

    def _check_stalled(self, download: BudgetedDownload) -> None:
        if download.number in download.stalls.counted:
            wait = download.stalls.next_stall_at - monotonic()
            call_later(max(0.0, wait), self._check_stalled, download)
        elif download.number in download.stalls.stalled:
            download.on_stalled()

    def _headers_received(self, body_length: object, request: Request) -> None:
        if download := self._of(request):
            if download.number in download.stalls.counted:
                download.stalls.leave(download.number)
            if isinstance(body_length, int) and body_length > _SMALL_SIZE:
                self._grow(download, body_length)

    def _bytes_received(self, data: bytes, request: Request) -> None:
        if download := self._of(request):
            download.received += len(data)
            if download.received > max(_SMALL_SIZE, download.size):
                self._grow(download, download.received + _USUAL_SIZE)

    def _grow(self, download: BudgetedDownload, size: int) -> None:
        self._expected_size = max(self._expected_size, min(size, _USUAL_SIZE))
        if download.may_be_stopped and not download.size and self._spent >= _LIMIT:
            download.was_stopped = True
            raise StopDownload(fail=True)
        self._spend(size - download.size)
        download.size = size

    def _spend(self, size: int) -> None:
        self._spent += size
        if size:
            self._slow_at = monotonic() + _SLOW_AFTER


class SitemapFile(NamedTuple):
    """A downloaded sitemap. Not the response: Scrapy counts its size for as long as it lives."""

    # After any redirects.
    url: str
    headers: Headers
    # The body's number in the spool.
    body: int
    is_cut: bool


class SitemapDownloader:
    """Fetches sitemaps through the engine, and repeats a download that was stopped or cut off."""

    def __init__(self, engine: Engine, budget: DownloadBudget, spool: Spool) -> None:
        self._engine = engine
        self._budget = budget
        self._spool = spool
        self._thread = Worker("robots-sitemaps")

    async def get(
        self, url: str, route: Route, stalls: StallLimiter[int], on_stalled: Callable[[], None]
    ) -> SitemapFile:
        times_cut = times_stopped = 0
        while True:
            async with self._budget.reserve(
                stalls, on_stalled, times_stopped=times_stopped
            ) as download:
                try:
                    response = await self._download(url, route, download.number)
                except StopDownload:
                    if not download.was_stopped:
                        raise
                    times_stopped += 1
                    continue
                is_cut = "dataloss" in response.flags
                if not is_cut or (times_cut := times_cut + 1) == _ATTEMPTS_WHEN_CUT:
                    final_url, headers, body = response.url, response.headers, response.body
                    del response
                    return SitemapFile(final_url, headers, await self._to_spool(body), is_cut)
                del response

    def close(self) -> None:
        self._thread.close()

    async def _download(self, url: str, route: Route, number: int) -> Response:
        if self._engine.is_closing:
            raise CrawlClosing
        arguments = for_fetch(route, url)
        arguments["meta"] |= _REQUEST_META | {SITEMAP_KEY: number}
        request = Request(url, NO_CALLBACK, dont_filter=True, **arguments)
        response = await self._engine.download(request)
        status, vendor = response.status, challenge_of(response)
        # Bot managers use this status for their challenges, and not all add a header.
        if vendor or (status == 202 and isinstance(response, HtmlResponse)):
            del response
            raise Challenged(f"a bot challenge of {vendor or 'the site'}, with HTTP {status}")
        # WordPress sends a sitemap with a 404 when its main query has found no post.
        check = partial(is_well_formed, response.body, response.url)
        if 200 <= status < 300 or (status == 404 and await self._thread.result(check)):
            return response
        del response, check
        raise BadStatus(status)

    async def _to_spool(self, body: bytes) -> int:
        if len(body) > _SMALL_SIZE and not is_gzip(body):
            body = await self._thread.result(partial(gzip.compress, body, 1))
        return self._spool.put_body(body)
