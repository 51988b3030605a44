"""Sends pending operations to the store, one batch at a time."""

from collections.abc import Callable
from functools import partial
from math import inf

from ..batches import BatchSender, RunInThread
from ..logs import logger
from ..policy.clock import Clock
from ..policy.decisions import Cause, Wait, until_repaired
from ..policy.ready import WaitQueues
from .transaction import BatchResult, Note, Operation, StoreSession

# The longest time between two batches, and so how soon a job learns of another's pause.
_MAX_INTERVAL = 0.25
# A batch costs about as much with one operation as with twenty.
_MIN_INTERVAL = 0.01
_MAX_BATCH_SIZE = 2000

# By kind and site, each with its time to live.
_PendingNotes = dict[tuple[str, str], tuple[Note, float]]


class StoreClient:
    """The event loop's side of a store. `schedule(at)` must have `send_batch` called by then."""

    def __init__(
        self,
        session: StoreSession,
        clock: Clock,
        run: RunInThread,
        schedule: Callable[[float], None],
        waiting: WaitQueues,
        outage_wait: float,
    ) -> None:
        self._session = session
        self._now = clock.now
        self._schedule = schedule
        self._waiting = waiting
        self._outage_wait = outage_wait
        self._sender: BatchSender[BatchResult] = BatchSender(
            run,
            outage_message="The ROBOTS_STORE is unreachable (%s). Sites that set a pace wait for "
            "it, within ROBOTS_UNREACHABLE_WAIT. Others go on.",
            recovery_message="The ROBOTS_STORE is back. Sites that set a pace go on.",
        )
        self._operations: list[Operation] = []
        self._notes: _PendingNotes = {}
        self._not_before = self._due = -inf
        self._down_since: float | None = None
        # Called before each batch, to submit the operations that have come due.
        self.before_batch: list[Callable[[], None]] = []
        # Called when the store may have lost what this job wrote.
        self.on_reset: list[Callable[[], None]] = []
        self.on_note: list[Callable[[Note], None]] = []

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    @property
    def is_sending(self) -> bool:
        return self._sender.is_sending

    @property
    def is_flushed(self) -> bool:
        """Tell whether everything has been sent that can be."""
        return self.is_down or not (self.is_sending or self._operations or self._notes)

    def outage(self) -> Wait | None:
        """Return what a request that needs the store waits for, while the store is down."""
        if self._down_since is None:
            return None
        detail = f"the ROBOTS_STORE is unreachable ({self._sender.error})"
        deadline = self._down_since + self._outage_wait
        return until_repaired(Cause.STORE, detail, inf, self._now(), deadline)

    def submit(self, operation: Operation, within: float = 0.0) -> None:
        """`within` is how long the operation may wait for others to share its batch."""
        self._operations.append(operation)
        self._send_within(within)

    def post(self, note: Note, ttl: float) -> None:
        self._notes[note.kind, note.site] = note, ttl
        self._send_within(0.0)

    def send_batch(self, *, blocking: bool = False) -> None:
        if self.is_sending:
            return
        # What the listeners submit goes in this batch, and must not schedule another.
        self._not_before = inf
        for listener in self.before_batch:
            listener()
        self._not_before = self._now() + _MIN_INTERVAL
        operations, notes = self._operations[:_MAX_BATCH_SIZE], self._notes
        self._operations, self._notes, self._due = self._operations[_MAX_BATCH_SIZE:], {}, inf
        self._sender.send(
            partial(self._session.execute, operations, list(notes.values())),
            partial(self._succeeded, operations),
            partial(self._failed, operations, notes),
            blocking=blocking,
        )

    def _send_within(self, seconds: float) -> None:
        self._due = min(self._due, self._now() + seconds)
        if not (self.is_sending or self.is_down):
            self._schedule(max(self._due, self._not_before))

    def _batch_ended(self) -> None:
        self._schedule(self._now() + _MAX_INTERVAL)
        # Before any callback, so that a turn never arrives ahead of a pause that came with it.
        for note in self._session.received:
            for listener in self.on_note:
                listener(note)

    def _succeeded(self, operations: list[Operation], batch: BatchResult) -> None:
        self._batch_ended()
        took_effect = batch.conflicts.isdisjoint
        self._operations[:0] = [each for each in operations if not took_effect(each.keys)]
        if self.is_down:
            self._down_since = None
            self._waiting.wake_all()
        elif batch.was_reset:
            logger.info(
                "The ROBOTS_STORE was emptied, or its clock was set. "
                "Sites that set a pace wait a moment, while the jobs fill it again."
            )
        if batch.was_reset:
            for listener in self.on_reset:
                listener()
        for operation, result in zip(operations, batch.results, strict=True):
            if took_effect(operation.keys):
                operation.callback(result)
        has_more = batch.conflicts or len(operations) == _MAX_BATCH_SIZE
        self._send_within(0.0 if has_more else _MAX_INTERVAL)

    def _failed(self, operations: list[Operation], notes: _PendingNotes) -> None:
        self._batch_ended()
        pending, self._notes = operations + self._operations, notes | self._notes
        self._operations = [each for each in pending if not each.is_optional]
        if self._down_since is None:
            self._down_since = self._now()
            self._waiting.wake_all()
        for operation in pending:
            if operation.is_optional:
                operation.callback(None)
