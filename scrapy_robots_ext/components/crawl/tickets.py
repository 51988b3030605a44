"""What each request in the downloader holds, so that all of it is given back."""

from collections import Counter
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from scrapy import Request

from ...decisions.holds import Hold
from ...decisions.pacer import Turn
from ...decisions.policy import Refusal, Ruling, Target
from .identity import TOKEN_KEY

if TYPE_CHECKING:
    from .state import CrawlState


@dataclass(slots=True)
class Ticket:
    # None for other schemes than http(s).
    target: Target | None
    is_scheduled: bool = False
    # Our queue has just seen that its rules are known or, with a refusal, has given up.
    is_vetted: bool = False
    refusal: Refusal | None = None
    ruling: Ruling | None = None
    turn: Turn | None = None
    # In report-only mode, the wait that obeying would have meant.
    skipped_hold: Hold | None = None
    slot: str | None = None
    is_sent: bool = False


class Tickets:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._tickets: dict[Request, Ticket] = {}
        self.get = self._tickets.get
        self._handed_out: list[Request] = []
        # Scrapy's slots learn of a request only some turns of the loop after it is handed out.
        self._loads: Counter[str] = Counter()
        self._unsent: Counter[str] = Counter()

    def hand_out(self, request: Request) -> tuple[Request, Ticket]:
        if request in self._tickets:
            # The same object was scheduled twice, and both would share one ticket.
            request = request.copy()
        self._handed_out.append(request)
        return request, self._issue(request)

    def dequeued(self, request: Request | None) -> None:
        while self._handed_out:
            # A scheduler may drop or replace what our queue gave it.
            if (handed_out := self._handed_out.pop()) is not request:
                self.left(handed_out)

    def entered(self, request: Request, is_scheduled: bool) -> None:
        ticket = self._tickets.get(request) or self._issue(request)
        ticket.is_scheduled = is_scheduled
        if ticket.target:
            request.meta[TOKEN_KEY] = ticket.target.token
            if ticket.is_scheduled and self._state.seeder:
                self._state.seeder.dequeued(ticket.target.origin.host)

    def left(self, request: Request) -> None:
        if ticket := self._tickets.pop(request, None):
            self.release(ticket)

    def release(self, ticket: Ticket) -> None:
        self.end_turn(ticket)
        self._leave_slot(ticket)
        if ticket.target:
            # The host has become less busy.
            for queue in self._state.queues:
                queue.refresh(ticket.target.origin.host)

    def take_turn(self, ticket: Ticket) -> None:
        assert ticket.target
        if self._state.config.report_only:
            ticket.skipped_hold = self._state.policy.asked_hold(ticket.target)
        ticket.turn = self._state.pacer.take_turn(ticket.target.origin.host)

    def end_turn(self, ticket: Ticket) -> None:
        turn, ticket.turn = ticket.turn, None
        if turn:
            self._state.pacer.give_back(turn, was_sent=ticket.is_sent)
            if turn.gap or turn.host.paces:
                self._state.changed(turn.name)

    def enter_slot(self, ticket: Ticket, slot: str) -> None:
        if ticket.slot != slot:
            self._leave_slot(ticket)
            ticket.slot = slot
            self._loads[slot] += 1
            self._unsent[slot] += 1

    def mark_sent(self, ticket: Ticket) -> None:
        ticket.is_sent = True
        if ticket.slot is not None:
            _decrement(self._unsent, ticket.slot)
            if self._state.engine.slot_limits(ticket.slot)[1]:
                self._slot_changed(ticket.slot)

    def load(self, slot: str) -> int:
        return self._loads.get(slot, 0)

    def slot_wait(self, slot: str) -> float:
        """Return the seconds until the slot can start a request: infinite if an event decides."""
        concurrency, delay = self._state.engine.slot_limits(slot)
        if self.load(slot) >= concurrency or (delay and slot in self._unsent):
            return inf
        return self._state.engine.slot_wait(slot) if delay else 0.0

    def _issue(self, request: Request) -> Ticket:
        ticket = self._tickets[request] = Ticket(self._state.identity.target(request))
        return ticket

    def _leave_slot(self, ticket: Ticket) -> None:
        slot, ticket.slot = ticket.slot, None
        if slot is not None:
            _decrement(self._loads, slot)
            if not ticket.is_sent:
                _decrement(self._unsent, slot)
            self._slot_changed(slot)

    def _slot_changed(self, slot: str) -> None:
        for queue in self._state.queues:
            if queue.wake_slot(slot):
                self._state.engine.wake()


def _decrement(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        counts.pop(key)
