"""Talks to a server in batches, off the event loop. The store and the Redis queue both do."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from .formats.text import printable
from .logs import logger

T = TypeVar("T")

# Runs a blocking call on a thread, and passes its result to a callback on the event loop.
RunInThread = Callable[[Callable[[], Any], Callable[[Any], None]], None]


class BatchSender(Generic[T]):
    """Sends one batch at a time, and logs once when the server goes away and when it is back.

    `outage_message` has a `%s` for the error.
    """

    def __init__(self, run: RunInThread, *, outage_message: str, recovery_message: str) -> None:
        self._run = run
        self._outage_message = outage_message
        self._recovery_message = recovery_message
        self.is_sending = False
        # Why the latest batch failed, or "" if it did not.
        self.error = ""

    def send(
        self,
        exchange: Callable[[], T],
        on_result: Callable[[T], None],
        on_failure: Callable[[], None] = lambda: None,
        *,
        blocking: bool = False,
    ) -> None:
        assert not self.is_sending
        self.is_sending = True
        finish = partial(self._finish, on_result, on_failure)
        if blocking:
            finish(_result_or_error(exchange))
        else:
            self._run(partial(_result_or_error, exchange), finish)

    def _finish(
        self, on_result: Callable[[T], None], on_failure: Callable[[], None], result: T | Exception
    ) -> None:
        was_down, self.is_sending = bool(self.error), False
        if isinstance(result, Exception):
            self.error = printable(str(result) or type(result).__name__)
            if not was_down:
                logger.warning(self._outage_message, self.error)
            on_failure()
        else:
            self.error = ""
            if was_down:
                logger.info(self._recovery_message)
            on_result(result)


def _result_or_error(exchange: Callable[[], T]) -> T | Exception:
    try:
        return exchange()
    except Exception as error:
        return error
