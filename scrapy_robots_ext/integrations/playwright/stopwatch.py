"""The time that counts against a page's time-outs."""

from collections.abc import Callable
from typing import NamedTuple

# As many as Chromium follows redirects. A page that reloads itself for ever must time out.
_STOPS_IN_A_CALL = 20


class _Reading(NamedTuple):
    stops: int = 0
    seconds_stopped: float = 0.0
    stopped_at: float | None = None


class Stopwatch:
    """Stands still while any navigation waits. It may be read from Playwright's thread."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._reading = _Reading()
        self._waits = 0

    def stop(self) -> None:
        self._waits += 1
        stops, seconds_stopped, stopped_at = self._reading
        if stopped_at is None:
            self._reading = _Reading(stops + 1, seconds_stopped, self._now())

    def resume(self) -> None:
        self._waits -= 1
        stops, seconds_stopped, stopped_at = self._reading
        if stopped_at is not None and not self._waits:
            self._reading = _Reading(stops, seconds_stopped + self._now() - stopped_at)

    def countdown(self, seconds: float) -> Callable[[], float]:
        """Return a function that tells how many of the seconds are left."""
        first_stops, began, end = self._reading.stops, self._now(), self._counted() + seconds

        def left() -> float:
            if self._reading.stops > first_stops + _STOPS_IN_A_CALL:
                return began + seconds - self._now()
            return end - self._counted()

        return left

    def _counted(self) -> float:
        _, seconds_stopped, stopped_at = self._reading
        return (self._now() if stopped_at is None else stopped_at) - seconds_stopped
