"""Notices a fetch that a downloader middleware holds, where no time-out runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..loop import Alarm

# The fetch of tdmrep.json within which code runs. Timers inherit it, so it may be long over.
_enclosing: ContextVar["Watch | None"] = ContextVar("fetch", default=None)


def leave_fetch() -> bool:
    """Tell whether the caller may be a middleware that holds a fetch of tdmrep.json.

    What the caller goes on to start no longer counts as such.
    """
    if watch := _enclosing.get():
        _enclosing.set(None)
    return watch is not None and watch.is_with_middlewares


class Watch:
    """`on_held` is called when the middlewares have had the fetch for `patience` seconds."""

    def __init__(
        self, now: Callable[[], float], patience: float, on_held: Callable[[], None]
    ) -> None:
        self._now = now
        self._patience = patience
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
        self._alarm.set(self._now() + self._patience)

    def _stop(self) -> None:
        self.is_with_middlewares = False
        self._alarm.cancel()
