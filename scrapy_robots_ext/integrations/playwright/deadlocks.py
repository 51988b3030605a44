"""Keeps a browser page from waiting for a request that is itself waiting for that page.

A page keeps its download slot and its place in the browser while it waits for a turn or for a
robots.txt. The request that has that turn, or fetches that file, may need one of the two. And a
page keeps its own turn while it waits for the user's code, such as a route, which may need that.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scrapy import Request

from ...compat.slots import Slots
from ...inflight import InFlight
from ...loop import Alarm
from ...meta_keys import is_own_fetch
from ...policy.pacer import Pacer

# No event tells that a request has joined a slot's queue, or the line for a page.
_CHECK_EVERY = 0.1
# Nothing tells whether a page is waiting for the user's code. One that is not gets this long.
_PAGES_GRACE = 2.0


class Deadlocks:
    """While anything waits, frees the turns and slot places that pages hold and can spare."""

    def __init__(
        self, now: Callable[[], float], inflight: InFlight, pacer: Pacer, slots: Slots
    ) -> None:
        self._now = now
        self._state_of = inflight.get
        self._slots = slots
        self._pacer = pacer
        self._alarm = Alarm(now, self._resolve)
        self._awaited: Counter[str] = Counter()
        # For each wait of the user's own code: its site, and when pages must give up their turns.
        self._users_waits: dict[object, tuple[str, float]] = {}
        # The requests in a browser, each with its `Tab.give_up_turn`.
        self.pages: dict[Request, Callable[[str, bool], None]] = {}

    @contextmanager
    def waiting(self, site: str = "", *, is_users_code: bool = False) -> Iterator[None]:
        """Note a wait for a site's turn or, without a site, only for a file."""
        self._awaited[site] += 1
        key = object()
        if is_users_code:
            self._users_waits[key] = site, self._now() + _PAGES_GRACE
        self.check_soon()
        try:
            yield
        finally:
            self._users_waits.pop(key, None)
            self._awaited -= Counter([site])
            if not self._awaited:
                self._alarm.cancel()

    def check_soon(self) -> None:
        if self._awaited and self.pages:
            self._alarm.set(self._now() + _CHECK_EVERY)

    def _resolve(self) -> None:
        overdue = {site for site, due in self._users_waits.values() if due <= self._now()}
        for site in list(self._awaited):
            for give_up_turn in list(self.pages.values()):
                give_up_turn(site, site in overdue)
        for name in {self._slots.name_for(request) for request in self.pages}:
            self._slots.let_pass(name, self._is_awaited)
        self.check_soon()

    def _is_awaited(self, request: Request) -> bool:
        state = self._state_of(request)
        turn = state.turn if state else None
        return is_own_fetch(request) or bool(
            turn and turn.name in self._awaited and self._pacer.blocks_others(turn)
        )
