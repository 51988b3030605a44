"""Sends a worker's pushes and pops to Redis, one batch at a time, repeating a batch that fails."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...batches import BatchSender, RunInThread
from ...dispatch import Head
from ...logs import logger
from .lanes import FROM_PLAIN, GIVEN_BACK, ExchangeResult, Push, RedisLanes

# Redis does nothing else while it runs a script.
_MAX_PUSHES = 500


class PendingPush(NamedTuple):
    """A push that has yet to be confirmed."""

    push: Push
    # For a request that the scheduler has just queued. None for one that is only moved.
    head: Head | None


class QueueClient:
    """The event loop's side of the queue. `on_result` gets each batch's pushes and its result."""

    def __init__(
        self,
        lanes: RedisLanes,
        run: RunInThread,
        on_result: Callable[[list[PendingPush], ExchangeResult], None],
    ) -> None:
        self._lanes = lanes
        self._on_result = on_result
        self._sender: BatchSender[ExchangeResult] = BatchSender(
            run,
            outage_message="The queue in Redis cannot be used (%s). This worker keeps its new "
            "requests, and tries again until Redis is back or the worker is stopped.",
            recovery_message="The queue in Redis is back, and the crawl goes on.",
        )
        self._outbox: deque[PendingPush] = deque()
        # New requests that wait here while Redis is full.
        self._held_back: deque[PendingPush] = deque()
        self._batch: list[PendingPush] = []
        self._exchange: Callable[[], ExchangeResult] | None = None
        self.is_full = self._was_ever_full = False
        # How many pushes were ever submitted, and how many of them no longer wait.
        self.submitted = self.finished = 0

    @property
    def is_idle(self) -> bool:
        """False from the sending of a batch until it has succeeded."""
        return self._exchange is None

    @property
    def pending(self) -> int:
        return self.submitted - self.finished

    @property
    def error(self) -> str:
        return self._sender.error

    def has_stored(self, submitted: int) -> bool:
        """Tell whether the first so many pushes have reached Redis."""
        return submitted <= self.finished and not self._held_back

    def submit(self, push: Push, head: Head | None = None) -> None:
        self._outbox.append(PendingPush(push, head))
        self.submitted += 1

    def discard(self) -> list[PendingPush]:
        """Forget, and return, what has not been sent."""
        unsent = [*self._held_back, *self._outbox]
        self._held_back.clear()
        self._outbox.clear()
        self.finished += len(unsent)
        return unsent

    def fill_batch(self, *, even_if_full: bool) -> bool:
        """Choose the pushes for `send`, and tell whether there are any."""
        assert self.is_idle
        has_room = even_if_full or not self.is_full
        while len(self._batch) < _MAX_PUSHES:
            if has_room and self._held_back:
                self._batch.append(self._held_back.popleft())
            elif self._outbox:
                pending = self._outbox.popleft()
                is_move = pending.push.condition in (FROM_PLAIN, GIVEN_BACK)
                (self._batch if has_room or is_move else self._held_back).append(pending)
            else:
                break
        return bool(self._batch)

    def send(self, takes: dict[str, int], *, reads: bool, is_working: bool) -> None:
        """Send the batch. The arguments are those of `RedisLanes.exchange`."""
        pushes = [each.push for each in self._batch]
        self._exchange = partial(self._lanes.exchange, pushes, takes, reads, is_working)
        self._sender.send(self._exchange, self._succeeded)

    def retry(self) -> None:
        """Send the batch again, if it has failed."""
        if self._exchange and not self._sender.is_sending:
            self._sender.send(self._exchange, self._succeeded)

    def _succeeded(self, result: ExchangeResult) -> None:
        if result.is_full and not self._was_ever_full:
            logger.warning(
                "Redis is full. This worker goes on taking requests, and keeps its new ones in "
                "memory until there is room or few are queued. Raise Redis's `maxmemory`."
            )
        self.is_full = result.is_full
        self._was_ever_full |= result.is_full
        sent, self._batch, self._exchange = self._batch, [], None
        self.finished += len(sent)
        self._on_result(sent, result)
