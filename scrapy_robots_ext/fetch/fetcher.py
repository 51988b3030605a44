"""Gets each origin's files: from an override, the store, the site or the HTTP cache."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import TextResponse

from ..compat.engine import Engine
from ..compat.versions import ROBOTS_PARSED
from ..formats.text import printable
from ..logs import logger
from ..logs.reporter import Reporter
from ..loop import Alarm, Worker, spawn, wait_for
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import ROOM_TO_FETCH, Target
from ..policy.files import ROBOTS_TXT, Copy, FetchFailure, FileKind, FileResponse, Source
from ..policy.limiter import StallLimiter
from ..policy.origins import Origins
from ..policy.pacer import Pacer
from ..policy.ready import WaitQueues
from ..robotstxt import RobotsParser
from .attempt import MiddlewareWatchdog
from .http import FetchResult, FileClient
from .route import Route, Routes
from .transfers import Transfers

_AT_ONCE = 64
# A fetch that takes longer no longer counts as one of those.
_STALLS_AFTER = 0.3
# Larger files are parsed off the event loop.
_LARGE = 128 * 1024
# A middleware may hold a fetch until a token has come whose request is waiting for that fetch.
_HELD_BEFORE_USING_OLD_COPY = 3.0
_HELD = FetchFailure(
    "a downloader middleware is holding its request, and should let those with the meta key "
    "is_robotstxt_request pass",
    is_held=True,
)


class StoredFile(NamedTuple):
    """A file that some job has put in the store, so many seconds ago."""

    received: FileResponse
    age: float


class FileStore(Protocol):
    """Lets one job fetch a file for all that share a store."""

    is_on: bool

    async def load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once this job is the one to fetch it."""

    def is_fresh(self, stored: StoredFile | None) -> bool: ...

    def end_claim(self, url: str, outcome: FileResponse | FetchFailure | None) -> None:
        """Store what the fetch gave, and let the other jobs go on."""


class Fetcher:
    """Fetches an origin's file in the background, and wakes the requests that wait for it."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        clock: Clock,
        engine: Engine,
        client: FileClient,
        transfers: Transfers,
        routes: Routes,
        shared: FileStore,
        pacer: Pacer,
        waiting: WaitQueues,
        reporter: Reporter,
    ) -> None:
        self._signals = crawler.signals
        self._overrides = config.overrides
        self._timeout = config.timeout
        self._now = clock.now
        self._engine = engine
        self._client = client
        self._transfers = transfers
        self._routes = routes
        self._shared = shared
        self._pacer = pacer
        self._waiting = waiting
        self._reporter = reporter
        self._parser_thread = Worker("robots-parser")
        self._at_once = max(_AT_ONCE, crawler.settings.getint("CONCURRENT_REQUESTS"))
        self._download_delay = crawler.settings.getfloat("DOWNLOAD_DELAY")
        parts = clock.now, lambda: transfers.lookups, partial(waiting.offer, ROOM_TO_FETCH)
        # More are begun than sent, so that the sites are not kept waiting by a distant store.
        self._begun = _FetchLimiter(self._at_once * (4 if shared.is_on else 1), *parts)
        self._sent = _FetchLimiter(self._at_once, *parts)
        # A copy keeps only its records, and `scrapy robots lint` needs every line.
        self.on_body: Callable[[bytes], None] | None = None

    def start(self, files: Origins[Any], target: Target, request: Request) -> bool:
        """Start the fetch that a request waits for, unless too many are under way."""
        if self._engine.is_cut_off or not self._has_room():
            return False
        files.start_fetch(target.origin)
        self._begun.enter(target.origin.url + files.kind.path)
        spawn(self._run(files, target, request, self._routes.of(request)))
        return True

    def abort(self) -> None:
        self._transfers.abort()
        self._begun.close()
        self._sent.close()

    def close(self) -> None:
        self._parser_thread.close()

    def _has_room(self) -> bool:
        return len(self._sent.queue) < 2 * self._at_once and self._begun.has_room()

    async def _run(
        self, files: Origins[Any], target: Target, request: Request, route: Route
    ) -> None:
        origin = target.origin
        url = origin.url + files.kind.path
        try:
            await self._update(files, target, request, route)
        except Exception as error:
            # Whatever went wrong, the origin must not be left fetching for ever.
            logger.exception("Could not get %s", printable(url))
            files.fail(origin, FetchFailure(printable(repr(error))))
        if files.kind is ROBOTS_TXT and (copy := files[origin].copy):
            self._pacer.learn_anew(target, copy.file.for_agent(target.token).pace)
        self._begun.leave(url)
        self._sent.leave(url)
        self._waiting.wake_origin(origin.url)
        self._waiting.wake(target.site)
        self._waiting.offer(ROOM_TO_FETCH)

    async def _update(
        self, files: Origins[Any], target: Target, request: Request, route: Route
    ) -> None:
        origin = target.origin
        url = origin.url + files.kind.path
        read = partial(self._read, files.kind, target, request)
        may_be_held_for = _HELD_BEFORE_USING_OLD_COPY if files[origin].copy else self._timeout
        watchdog = MiddlewareWatchdog(
            self._now, may_be_held_for, partial(self._held, files, target)
        )
        get = partial(self._client.get, url, route, watchdog)
        came_from, (outcome, had_login), stored = await self._find(files.kind, target, url, get)
        if self._engine.is_cut_off:
            return
        had_login |= target.has_login
        if isinstance(outcome, FileResponse):
            outcome = files.screen(
                origin, outcome, is_stored=stored is not None, had_login=had_login
            )
        if isinstance(outcome, FileResponse):
            age = stored.age if stored and came_from == "store" else 0.0
            copy = await read(outcome, came_from)
            takes_turn = files.kind is not ROBOTS_TXT
            gap = self._download_delay + (self._pacer.gap(target.site) if takes_turn else 0.0)
            files.succeed(origin, copy, age, had_login=had_login, gap=gap)
            return
        old = None
        if not files[origin].copy:
            if stored:
                old = await read(stored.received, "store")
            elif self._engine.cache and came_from == "site":
                cached = (await get(replay=True)).outcome
                if isinstance(cached, FileResponse) and cached.is_good:
                    old = await read(cached, "cache")
        is_first = files[origin].failure is None
        files.fail(origin, outcome, self._pacer.paused_until(target.site), old)
        has_copy = files[origin].copy_for(target.has_login) is not None
        if not self._engine.is_closing:
            self._reporter.fetch_failed(files.kind, origin, outcome, is_first, has_copy)

    def _held(self, files: Origins[Any], target: Target) -> None:
        state = files[target.origin]
        is_first = state.failure is None
        files.hold_up(target.origin, _HELD)
        self._reporter.fetch_failed(files.kind, target.origin, _HELD, is_first, bool(state.copy))
        self._waiting.wake_origin(target.origin.url)

    async def _find(
        self,
        kind: FileKind[Any],
        target: Target,
        url: str,
        get: Callable[..., Awaitable[FetchResult]],
    ) -> tuple[str, FetchResult, StoredFile | None]:
        """Return where the outcome came from, the outcome, and the store's file of any age."""
        if kind is ROBOTS_TXT and (text := self._overrides.get(target.origin.host)) is not None:
            return (
                "override",
                FetchResult(FileResponse(Source.OVERRIDE, 200, url, text.encode())),
                None,
            )
        if self._engine.cache and self._engine.cache.is_offline:
            return "cache", await get(replay=True), None
        stored = await self._shared.load_or_claim(url)
        if stored and target.has_login and kind.may_hide_file(stored.received):
            # The job that stored it may have had no password.
            stored = None
        if stored and self._shared.is_fresh(stored):
            return "store", FetchResult(stored.received), stored
        await self._sent.wait_to_enter(url)
        fetched = await get()
        self._shared.end_claim(url, fetched.outcome)
        return "site", fetched, stored

    async def _read(
        self,
        kind: FileKind[Any],
        target: Target,
        request: Request,
        received: FileResponse,
        came_from: str,
    ) -> Copy[Any]:
        def parse() -> Copy[Any]:
            copy = kind.copy_of(received)
            if kind is ROBOTS_TXT:
                copy.file.for_agent(target.token)
            return copy

        copy = await self._parser_thread.result(parse) if len(received.body) > _LARGE else parse()
        self._reporter.fetched(kind, target.origin, copy, received.body, came_from)
        if kind is not ROBOTS_TXT:
            return copy
        if self.on_body:
            self.on_body(received.body)
        if ROBOTS_PARSED:
            await self._signals.send_catch_log_async(
                ROBOTS_PARSED,
                robotparser=RobotsParser(copy.file),
                request=request,
                response=TextResponse(
                    received.url, received.status, body=received.body, encoding="utf-8"
                ),
            )
        return copy


class _FetchLimiter:
    """Limits the fetches that are under way, and queues the others.

    `lookups` tells how many names are being resolved. `on_room` is called when there may be room
    again, after `has_room` has said no.
    """

    def __init__(
        self,
        limit: int,
        now: Callable[[], float],
        lookups: Callable[[], int],
        on_room: Callable[[], None],
    ) -> None:
        self._limit = limit
        self._now = now
        self._lookups = lookups
        self._on_room = on_room
        self._running: StallLimiter[str] = StallLimiter(now, _STALLS_AFTER, limit)
        self._alarm = Alarm(now, self._admit_queued)
        self._is_closed = False
        self.queue: deque[tuple[str, Callable[[None], None]]] = deque()

    def has_room(self) -> bool:
        if self._lookups() >= self._limit:
            # More would only time out in the resolver's queue, and read as dead links.
            self._look_again(self._now() + _STALLS_AFTER)
        elif not self._running.has_room():
            self._look_again(self._running.next_stall_at)
        else:
            return True
        return False

    def enter(self, url: str) -> None:
        self._running.enter(url)

    async def wait_to_enter(self, url: str) -> None:
        if self._is_closed or (not self.queue and self.has_room()):
            self.enter(url)
        else:
            await wait_for(partial(self._enqueue, url))

    def leave(self, url: str) -> None:
        self._running.leave(url)
        # From the loop, because without asyncio the next fetch would run on inside this call.
        if self.queue:
            self._look_again(0.0)

    def close(self) -> None:
        self._is_closed = True
        self._alarm.cancel()
        while self.queue:
            _, resume = self.queue.popleft()
            resume(None)

    def _enqueue(self, url: str, resume: Callable[[None], None]) -> None:
        self.queue.append((url, resume))

    def _look_again(self, at: float) -> None:
        if not self._is_closed:
            self._alarm.set(at)

    def _admit_queued(self) -> None:
        while self.queue and self.has_room():
            url, resume = self.queue.popleft()
            self.enter(url)
            resume(None)
        self._on_room()
