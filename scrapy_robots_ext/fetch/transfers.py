"""The downloads of our own fetches, each within limits on time, size and connections."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Generic, TypeVar

from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.defer import Deferred

from ..compat.engine import Engine, Send
from ..compat.handlers import Handlers
from ..formats.records import MAX_SIZE
from ..formats.urls import origin_of
from ..inflight import TurnLost
from ..loop import Alarm
from ..meta_keys import FETCH_KEY
from .attempt import Attempt
from .connections import Connections, FileDownload
from .responses import unpacked

T = TypeVar("T")

_CLOSING = "the crawl is closing"


class _Stoppable(Generic[T]):
    """Work that can be stopped, and then raises the reason whatever it makes of being cancelled.

    Twisted's HTTP/2 handler makes an HTTP 499 of it, which would read as "no file".
    """

    def __init__(self) -> None:
        self._work: Deferred[T] | None = None
        self.reason: Exception | None = None

    def stop(self, reason: Exception) -> None:
        if self.reason is None:
            self.reason = reason
            if self._work:
                self._work.cancel()

    async def run(self, work: Deferred[T]) -> T:
        self._work = work
        if self.reason:
            work.cancel()
        return await maybe_deferred_to_future(work.addBoth(self._unless_stopped))

    def _unless_stopped(self, result: Any) -> Any:
        if self.reason:
            raise self.reason
        return result


class Transfers:
    """Runs a fetch's request between its download slot and the download handler."""

    def __init__(
        self,
        now: Callable[[], float],
        signal_manager: SignalManager,
        engine: Engine,
        handlers: Handlers,
    ) -> None:
        self._now = now
        self._signals = signal_manager
        self._engine = engine
        self._handlers = handlers
        self._connections = Connections(now)
        self._alarm = Alarm(now, self._update_connections)
        self._tasks: set[_Stoppable[Any]] = set()
        self._received: dict[Request, int] = {}
        # How many names are being looked up.
        self.lookups = 0

    async def send(self, send: Send, request: Request) -> Response:
        """Download a request that has come through its download slot."""
        attempt: Attempt = request.meta[FETCH_KEY]
        try:
            attempt.result = response = await self._send(send, request, attempt)
        except Exception as error:
            attempt.result = error
            raise
        return response

    def abort(self) -> None:
        self._alarm.cancel()
        for task in list(self._tasks):
            task.stop(IgnoreRequest(_CLOSING))

    async def _send(self, send: Send, request: Request, attempt: Attempt) -> Response:
        server = await self._server_of(request, attempt)
        while True:
            try:
                return unpacked(await self._when_room(server, send, request, attempt))
            except TurnLost:
                # robots.txt takes no turn. Any other file goes back to the gate for a new one.
                if not request.meta["dont_obey_robotstxt"]:
                    raise

    async def _server_of(self, request: Request, attempt: Attempt) -> str:
        origin = origin_of(request.url)
        host = origin.host if origin else ""
        if (
            isIPAddress(host)
            or isIPv6Address(host)
            or not self._handlers.connects_directly(request)
        ):
            return host
        self.lookups += 1
        try:
            return await self._timed(_Stoppable(), self._handlers.address_of(host), attempt) or host
        finally:
            self.lookups -= 1

    async def _when_room(
        self, server: str, send: Send, request: Request, attempt: Attempt
    ) -> Response:
        room: Deferred[None] = Deferred()
        task: _Stoppable[Response] = _Stoppable()
        time_left = attempt.time_left
        start, cancel = partial(room.callback, None), partial(task.stop, TurnLost())
        download = FileDownload(server, attempt.is_slow, start, cancel)
        self._connections.add(download)
        try:
            self._update_connections()
            await self._run(_Stoppable(), room)
            with self._handlers.limiting_http2(request, MAX_SIZE):
                return await self._timed(task, self._download(send, request, attempt), attempt)
        finally:
            if download.is_cancelled:
                attempt.is_slow, attempt.time_left = True, time_left
            self._connections.remove(download)
            # Not at once: without asyncio, downloads that fail at once would nest without end.
            self._alarm.set(0)

    def _update_connections(self) -> None:
        if not self._engine.is_cut_off:
            self._connections.update()
            self._alarm.set(self._connections.wake_at)

    async def _timed(
        self, task: _Stoppable[T], work: Coroutine[Any, Any, T], attempt: Attempt
    ) -> T:
        """Only this counts as the attempt's time, and no wait for a slot, a turn or room."""
        late = TimeoutError("it took longer than ROBOTS_TIMEOUT")
        began, timer = self._now(), call_later(max(0.0, attempt.time_left), task.stop, late)
        try:
            return await self._run(task, deferred_from_coro(work))
        finally:
            attempt.time_left -= self._now() - began
            if task.reason is not late:
                timer.cancel()

    async def _run(self, task: _Stoppable[T], work: Deferred[T]) -> T:
        if self._engine.is_cut_off:
            task.stop(IgnoreRequest(_CLOSING))
        self._tasks.add(task)
        try:
            return await task.run(work)
        finally:
            self._tasks.remove(task)

    async def _download(self, send: Send, request: Request, attempt: Attempt) -> Response:
        # A little later than ours, which holds under every handler.
        request.meta["download_timeout"] = max(0.0, attempt.time_left) + 1
        # Connected only meanwhile, as the signal comes for every piece of every page.
        if not self._received:
            self._signals.connect(self._count, signals.bytes_received)
        self._received[request] = 0
        try:
            return await send(request)
        finally:
            del self._received[request]
            if not self._received:
                self._signals.disconnect(self._count, signals.bytes_received)

    def _count(self, data: bytes, request: Request) -> None:
        if request in self._received:
            self._received[request] += len(data)
            if self._received[request] > MAX_SIZE:
                raise StopDownload(fail=False)
