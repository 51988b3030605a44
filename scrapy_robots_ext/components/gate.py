"""The downloader middleware that holds any request until its host's turn."""

from functools import partial

from scrapy import Request
from scrapy.http import Response

from ..decisions.holds import Hold
from .base import Component
from .crawl.tickets import Ticket
from .internals import is_own_fetch


class RobotsGate(Component):
    async def process_request(self, request: Request) -> Response | None:
        state = self._state
        ticket = state.tickets.get(request)
        if ticket is None:
            return state.fetcher.http.at_gate(request) if is_own_fetch(request) else None
        if ticket.target is None:
            return None
        if state.engine.has_own_delay(request):
            state.tickets.release(ticket)
            await state.engine.wait_own_delay(request)
        if not ticket.turn:
            attempt = partial(self._try_turn, request, ticket)
            await state.room.wait(request, ticket.target, "turn", attempt)
        # A middleware may have renamed the slot since the queue chose the request.
        if ticket.slot is None or "download_slot" in request.meta:
            state.tickets.enter_slot(ticket, state.engine.slot_key(request))
        assert ticket.slot
        state.engine.settle_slot_delay(ticket.slot.name)
        return None

    def _try_turn(self, request: Request, ticket: Ticket) -> Hold | None:
        state, target = self._state, ticket.target
        assert target
        # A long wait can outlast the file that allowed the request.
        if hold := state.file_hold(request, target):
            return hold
        if not ticket.ruling or state.policy.is_outdated(target.origin, ticket.ruling):
            state.judge(request, ticket)
        if hold := state.policy.turn_hold(target):
            return hold
        state.tickets.take_turn(ticket)
        return None
