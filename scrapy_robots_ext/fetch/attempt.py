"""The state of one attempt to fetch a file, which its requests carry through the downloader."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from scrapy import Request
from scrapy.http import Response

from ..loop import Alarm

# The fetch of tdmrep.json within which code runs. Timers inherit it, so it may be long over.
_enclosing: ContextVar["MiddlewareWatchdog | None"] = ContextVar("fetch", default=None)


def leave_fetch() -> bool:
    """Tell whether the caller may be a middleware that holds a fetch of tdmrep.json.

    What the caller goes on to start no longer counts as such.
    """
    if watchdog := _enclosing.get():
        _enclosing.set(None)
    return watchdog is not None and watchdog.is_with_middlewares


class MiddlewareWatchdog:
    """Calls `on_held` when a downloader middleware holds a fetch, where no time-out runs."""

    def __init__(
        self, now: Callable[[], float], seconds: float, on_held: Callable[[], None]
    ) -> None:
        self._now = now
        self._seconds = seconds
        self._alarm = Alarm(now, on_held)
        self.is_with_middlewares = False

    @contextmanager
    def in_downloader(self, *, is_tdmrep: bool) -> Iterator[None]:
        _enclosing.set(self if is_tdmrep else None)
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextmanager
    def past_middlewares(self) -> Iterator[None]:
        self._stop()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        self.is_with_middlewares = True
        self._alarm.set(self._now() + self._seconds)

    def _stop(self) -> None:
        self.is_with_middlewares = False
        self._alarm.cancel()


@dataclass(slots=True)
class Attempt:
    """One attempt to get a file, through all its redirects. Each request has it in its meta."""

    time_left: float
    watchdog: MiddlewareWatchdog
    # It is answered from Scrapy's HTTP cache.
    is_replay: bool = False
    # It has been cancelled for stalling once, and now keeps its connection.
    is_slow: bool = False
    has_sent_login: bool = False
    redirects: int = 0
    # The last request, as the middlewares left it.
    request: Request | None = None
    # What its download gave, before any middleware saw that.
    result: Response | Exception | None = None
