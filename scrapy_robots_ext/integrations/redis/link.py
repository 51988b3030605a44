"""A worker's exchanges with Redis: one at a time, off the event loop, repeated until answered."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...formats.text import printable
from ...logs import logger
from .layout import FROM_PLAIN, GIVEN_BACK, Answer, Push, RedisLanes

# Redis does nothing else while it runs a script.
_PUSHES_AT_ONCE = 500

# A push, and what its owner wants to be told with the answer.
Parcel = tuple[Push, Any]


class Link:
    """`run` does work in the background, and passes on its result or its exception."""

    def __init__(
        self,
        lanes: RedisLanes,
        run: Callable[[Callable[[], Any], Callable[[Any], None]], None],
        on_answer: Callable[[list[Parcel], Answer], None],
    ) -> None:
        self._lanes = lanes
        self._run = run
        self._on_answer = on_answer
        self._outbox: deque[Parcel] = deque()
        # New requests that wait here while Redis is full.
        self._kept: deque[Parcel] = deque()
        self.is_full = self._was_ever_full = False
        self._sent: list[Parcel] = []
        self._exchange: Callable[[], Answer] | None = None
        self._has_failed = False
        self.error = ""
        # How many parcels were ever posted, and how many of them no longer wait.
        self.posted = self.settled = 0

    @property
    def is_free(self) -> bool:
        return self._exchange is None

    @property
    def unsettled(self) -> int:
        return self.posted - self.settled

    def has_stored(self, posted: int) -> bool:
        """Tell whether the first so many parcels have reached Redis."""
        return posted <= self.settled and not self._kept

    def post(self, push: Push, note: object = None) -> None:
        self._outbox.append((push, note))
        self.posted += 1

    def discard(self) -> list[Parcel]:
        """Forget, and return, what has not been sent."""
        parcels, self._kept, self._outbox = [*self._kept, *self._outbox], deque(), deque()
        self.settled += len(parcels)
        return parcels

    def prepare(self, *, even_if_full: bool) -> bool:
        """Choose the pushes for `send`, and tell whether there are any."""
        assert self.is_free
        has_room = even_if_full or not self.is_full
        while len(self._sent) < _PUSHES_AT_ONCE:
            if has_room and self._kept:
                self._sent.append(self._kept.popleft())
            elif self._outbox:
                parcel = self._outbox.popleft()
                takes_no_room = parcel[0].condition in (FROM_PLAIN, GIVEN_BACK)
                (self._sent if has_room or takes_no_room else self._kept).append(parcel)
            else:
                break
        return bool(self._sent)

    def send(self, takes: dict[str, int], *, reads: bool, is_working: bool) -> None:
        pushes = [push for push, _ in self._sent]
        self._exchange = partial(self._lanes.exchange, pushes, takes, reads, is_working)
        self._run(self._exchange, self._answered)

    def retry(self) -> None:
        if self._has_failed and self._exchange:
            self._has_failed = False
            self._run(self._exchange, self._answered)

    def _answered(self, answer: Answer | Exception) -> None:
        if isinstance(answer, Exception):
            self._has_failed = True
            self._went_down(printable(str(answer) or type(answer).__name__))
            return
        if self.error:
            logger.info("The queue in Redis is back, and the crawl goes on.")
        if answer.is_full and not self._was_ever_full:
            logger.warning(
                "Redis is full. This worker goes on taking requests, and keeps its new ones in "
                "memory until there is room or few are queued. Raise Redis's `maxmemory`."
            )
        self.is_full = answer.is_full
        self._was_ever_full |= answer.is_full
        sent, self._sent, self._exchange, self.error = self._sent, [], None, ""
        self.settled += len(sent)
        self._on_answer(sent, answer)

    def _went_down(self, error: str) -> None:
        if not self.error:
            logger.warning(
                "The queue in Redis cannot be used (%s). This worker keeps its new requests, "
                "and tries again until Redis is back or the worker is stopped.",
                error,
            )
        self.error = error
