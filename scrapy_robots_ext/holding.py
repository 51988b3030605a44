"""Holds a request inside the downloader until it may go on, and raises its refusal."""

from dataclasses import dataclass

from scrapy import Request

from .compat.engine import Engine
from .exceptions import error_for
from .inflight import RequestState
from .logs.reporter import Reporter
from .meta_keys import is_own_fetch, is_page
from .policy.decisions import Go, Refuse
from .unfinished import UnfinishedPages
from .waiting import CLOSING, Waiter, WaitingRoom


@dataclass(eq=False)
class Holding:
    _engine: Engine
    _room: WaitingRoom
    _reporter: Reporter
    _unfinished: UnfinishedPages

    async def admit(
        self, request: Request, flight: RequestState, *, needs_turn: bool, is_urgent: bool = False
    ) -> Go | None:
        """Return why the request may go on, or None when it is to start over from the queue."""
        assert flight.target
        has_grace = not flight.is_scheduled and (is_page(request) or is_own_fetch(request))
        waiter = Waiter(
            flight.target, request, needs_turn, flight.may_go_back, is_urgent, has_grace
        )
        decision = flight.refusal or self._room.attempt(waiter)
        if decision is None:
            # Scheduled requests keep counting, or the whole queue would pour in here.
            frees_its_place = not (flight.is_scheduled or is_own_fetch(request))
            if frees_its_place:
                self._engine.stop_counting(request)
            decision = await self._room.wait(waiter)
            if frees_its_place:
                self._engine.count_again(request)
        if isinstance(decision, Go):
            flight.turn = waiter.turn
            return decision
        if not isinstance(decision, Refuse) or (decision is CLOSING and flight.is_scheduled):
            return None
        if is_own_fetch(request) or (decision.is_passing and not is_page(request)):
            # No request of the user's is refused.
            raise error_for(decision)
        if decision is CLOSING:
            self._unfinished.put_back(request)
        elif decision.is_passing and not flight.is_scheduled:
            self._unfinished.keep_for_next_run()
        raise self._reporter.refuse(request, flight.target, decision)
