"""Turns for requests that no download slot sends: a browser's, or those of the user's own code."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar

from scrapy import Request
from scrapy.http import Response

from .deadlocks import Deadlocks
from .exceptions import error_for
from .holding import Holding
from .inflight import RequestState
from .logs.reporter import Reporter
from .policy.decisions import Go
from .sending import Sending
from .waiting import CLOSING

# With its task, as every task and timer that is started meanwhile inherits the value.
_enclosing: ContextVar[tuple[object, Callable[[], None]]] = ContextVar("enclosing turn")


class Turns:
    def __init__(
        self, holding: Holding, sending: Sending, jams: Deadlocks, reporter: Reporter
    ) -> None:
        self._holding = holding
        self._sending = sending
        self._jams = jams
        self._reporter = reporter

    async def take(
        self, request: Request, flight: RequestState, *, is_navigation: bool = False
    ) -> Go:
        """Return when the request is to leave, or raise its refusal."""
        assert flight.target
        with self._jams.waiting(flight.target.site, is_users_code=not is_navigation):
            while go := await self._holding.admit(
                request, flight, needs_turn=True, is_urgent=is_navigation
            ):
                if self._sending.start(request, flight):
                    self._reporter.passed(request, flight.target, go)
                    return go
                self.give_back(request, flight, None)
        raise error_for(CLOSING)

    def give_back(self, request: Request, flight: RequestState, answer: Response | None) -> None:
        if flight.turn:
            self._sending.end(request, flight, answer)


def enclose(end_turn: Callable[[], None]) -> None:
    """Note how to end the turn within which the calling code runs."""
    _enclosing.set((_current_task(), end_turn))


def enclosing_turn() -> Callable[[], None]:
    """Return how to end it. Code that waited for a turn while it held one could wait for itself."""
    enclosing = _enclosing.get(None)
    return enclosing[1] if enclosing and enclosing[0] is _current_task() else lambda: None


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
