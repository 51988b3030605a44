"""Limits how many fetches are under way."""

from collections import deque
from collections.abc import Callable
from functools import partial

from ..loop import Alarm, wait_for

# A fetch that is pending for longer stops counting, so hung servers block no others.
_COUNTS_FOR = 0.3


class Crowd:
    """`on_room` is called when there may be room again, after `has_room` has said no.

    `lookups` tells how many names are being resolved.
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
        self._counted_until: dict[str, float] = {}
        self._alarm = Alarm(now, self._make_room)
        self._is_closed = False
        self.line: deque[tuple[str, Callable[[None], None]]] = deque()

    def has_room(self) -> bool:
        if self._lookups() >= self._limit:
            # More would only time out in the resolver's queue, and read as dead links.
            self._look_again(self._now() + _COUNTS_FOR)
            return False
        while len(self._counted_until) >= self._limit:
            url, until = next(iter(self._counted_until.items()))
            if until > self._now():
                self._look_again(until)
                return False
            del self._counted_until[url]
        return True

    def _look_again(self, at: float) -> None:
        if not self._is_closed:
            self._alarm.set(at)

    def enter(self, url: str) -> None:
        self._counted_until[url] = self._now() + _COUNTS_FOR

    async def wait_to_enter(self, url: str) -> None:
        if self._is_closed or (not self.line and self.has_room()):
            self.enter(url)
        else:
            await wait_for(partial(self._join_line, url))

    def leave(self, url: str) -> None:
        self._counted_until.pop(url, None)
        # From the loop, because without asyncio the next in line would run on inside this call.
        if self.line:
            self._look_again(0.0)

    def close(self) -> None:
        self._is_closed = True
        self._alarm.cancel()
        while self.line:
            self.line.popleft()[1](None)

    def _join_line(self, url: str, resume: Callable[[None], None]) -> None:
        self.line.append((url, resume))

    def _make_room(self) -> None:
        while self.line and self.has_room():
            url, resume = self.line.popleft()
            self.enter(url)
            resume(None)
        self._on_room()
