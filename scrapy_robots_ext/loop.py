"""Tasks, timers and a worker thread, under the asyncio reactor, another reactor or none."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .logs import logger

T = TypeVar("T")


async def wait_for(start: Callable[[Callable[[T], None]], object]) -> T:
    """Call `start` with a callback, and return what the callback is given."""
    result: Deferred[T] = Deferred()
    start(result.callback)
    return await maybe_deferred_to_future(result)


async def sleep(seconds: float = 0.0) -> None:
    def start(done: Callable[[None], None]) -> None:
        call_later(seconds, done, None)

    await wait_for(start)


def spawn(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine in the background, from the next turn of the loop."""

    def log(failure: Failure) -> None:
        if not isinstance(failure.value, asyncio.CancelledError):
            logger.error("A background task failed", exc_info=failure.value)

    call_later(0, lambda: deferred_from_coro(coroutine).addErrback(log))


class Alarm:
    """A single timer that rings at the earliest time it was set for."""

    def __init__(self, now: Callable[[], float], ring: Callable[[], object]) -> None:
        self._now = now
        self._ring = ring
        self._at = float("inf")
        self._call: Any = None

    def set(self, at: float) -> None:
        if at < self._at:
            self.cancel()
            self._at = at
            self._call = call_later(max(0.0, at - self._now()), self._rung)

    def cancel(self) -> None:
        if self._call:
            self._call.cancel()
        self._at, self._call = float("inf"), None

    def _rung(self) -> None:
        self._at, self._call = float("inf"), None
        self._ring()


class Worker:
    """Runs blocking calls in order on one thread, which starts with the first of them."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._is_closed = False

    def run(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Pass the result, or the exception, to `then` on the event loop."""
        if self._is_closed:
            return
        from_thread = _from_thread()

        def done(future: "Future[Any]") -> None:
            # After a forced stop there is no loop left to tell.
            with suppress(RuntimeError):
                from_thread(then, future.exception() or future.result())

        # `scrapy shell` exits with its loop still running, and Python then takes no more work.
        with suppress(RuntimeError):
            self._executor.submit(work).add_done_callback(done)

    async def result(self, work: Callable[[], T]) -> T:
        result: T | Exception = await wait_for(lambda done: self.run(work, done))
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._is_closed = True
        self._executor.shutdown(wait=False)


def _from_thread() -> Callable[..., object]:
    with suppress(RuntimeError):
        if is_asyncio_available():
            return asyncio.get_running_loop().call_soon_threadsafe
    from twisted.internet import reactor

    return reactor.callFromThread  # type: ignore[no-any-return]
