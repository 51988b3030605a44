"""What each request in the downloader holds, so that all of it is given back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from scrapy import Request

from ...decisions.holds import Hold
from ...decisions.pacer import Turn
from ...decisions.policy import Clearance, Refusal, Ruling, Target
from .identity import TOKEN_KEY
from .slots import Slot, Slots

if TYPE_CHECKING:
    from .state import CrawlState


@dataclass(slots=True)
class Ticket:
    # None for other schemes than http(s).
    target: Target | None
    clearance: Clearance | None = None
    is_scheduled: bool = False
    # Our queue has just seen that its rules are known or, with a refusal, has given up.
    is_vetted: bool = False
    refusal: Refusal | None = None
    ruling: Ruling | None = None
    turn: Turn | None = None
    # In report-only mode, the wait that obeying would have meant.
    skipped_hold: Hold | None = None
    slot: Slot | None = None
    sent_at: float | None = None


class Tickets:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._tickets: dict[Request, Ticket] = {}
        self.get = self._tickets.get
        self._handed_out: list[Request] = []
        self.slots = Slots(state.engine, state.changed)

    def hand_out(self, request: Request, ticket: Ticket) -> Request:
        if request in self._tickets:
            # The same object was scheduled twice, and both would share one ticket.
            request = request.copy()
        self._handed_out.append(request)
        self._tickets[request] = ticket
        return request

    def dequeued(self, request: Request | None) -> None:
        while self._handed_out:
            # A scheduler may drop or replace what our queue gave it.
            if (handed_out := self._handed_out.pop()) is not request:
                self.left(handed_out)

    def entered(self, request: Request, is_scheduled: bool) -> None:
        ticket = self._tickets.get(request)
        if ticket is None:
            ticket = self._tickets[request] = Ticket(self._state.identity.target(request))
        ticket.is_scheduled = is_scheduled
        if ticket.target:
            request.meta[TOKEN_KEY] = ticket.target.token
            if ticket.is_scheduled and self._state.seeder:
                self._state.seeder.dequeued(ticket.target.origin.host)

    def left(self, request: Request) -> None:
        if (ticket := self._tickets.pop(request, None)) and ticket.turn:
            self.release(ticket)

    def release(self, ticket: Ticket) -> None:
        """Give back the turn and the place in a slot, if the ticket still holds them."""
        state = self._state
        turn, ticket.turn = ticket.turn, None
        if turn is None:
            return
        sent_at = ticket.sent_at
        state.pacer.give_back(turn, was_sent=sent_at is not None)
        if slot := ticket.slot:
            ticket.slot = None
            self.slots.leave(slot, None if sent_at is None else state.clock.now() - sent_at)
        if turn.gap or turn.host.paces:
            state.changed(turn.name)
        elif state.backlog.lanes > 1:
            # The host has become less busy than others. The engine is about to ask by itself.
            for queue in state.queues:
                queue.wake(turn.name)

    def take_turn(self, ticket: Ticket) -> None:
        assert ticket.target
        if self._state.config.report_only:
            ticket.skipped_hold = self._state.policy.asked_hold(ticket.target)
        ticket.turn = self._state.pacer.take_turn(ticket.target.origin.host)

    def enter_slot(self, ticket: Ticket, name: str) -> Slot:
        if ticket.slot:
            if ticket.slot.name == name:
                return ticket.slot
            self.slots.leave(ticket.slot, None)
        ticket.slot = self.slots.enter(name)
        return ticket.slot

    def mark_sent(self, ticket: Ticket) -> None:
        assert ticket.slot
        ticket.sent_at = self._state.clock.now()
        self.slots.start(ticket.slot)
