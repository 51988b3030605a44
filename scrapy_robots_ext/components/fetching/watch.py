"""Notices a fetch that a downloader middleware holds, where no time-out runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..loop import Alarm


class Watch:
    """`on_held` is called when the middlewares have had the fetch for `patience` seconds."""

    def __init__(
        self, now: Callable[[], float], patience: float, on_held: Callable[[], None]
    ) -> None:
        self._now = now
        self._patience = patience
        self._alarm = Alarm(now, on_held)

    @contextmanager
    def in_downloader(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._alarm.cancel()

    @contextmanager
    def past_middlewares(self) -> Iterator[None]:
        self._alarm.cancel()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        self._alarm.set(self._now() + self._patience)
