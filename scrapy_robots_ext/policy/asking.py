"""Asks the admission on behalf of a request, and sets about getting what it has to wait for."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from .admission import Admission
from .decisions import Cause, Decision, Target, Wait
from .origins import Origins
from .pacer import Pacer

Trigger = TypeVar("Trigger")

ROOM_TO_FETCH = "room to fetch"


@dataclass(eq=False)
class Asker(Generic[Trigger]):
    _admission: Admission
    _pacer: Pacer
    # Returns False when too many fetches are under way.
    _start_fetch: Callable[[Origins[Any], Target, Trigger], bool]
    _on_wait: Callable[[Target, Wait], None]

    def ask(
        self, target: Target, url: str, trigger: Trigger, *, needs_turn: bool, behind: float = -inf
    ) -> Decision:
        files = self._admission.due_file(target)
        lacks_room = files is not None and not self._start_fetch(files, target, trigger)
        decision = self._admission.admit(target, url, needs_turn=needs_turn, behind=behind)
        if not isinstance(decision, Wait):
            return decision
        if lacks_room and decision.cause in (Cause.FETCHING, Cause.UNREACHABLE):
            return replace(decision, on=ROOM_TO_FETCH, wake_at=inf)
        self._pacer.pursue(target.site, decision)
        self._on_wait(target, decision)
        return decision
