"""Where requests wait that our queue does not hold: first come, first served."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from scrapy import Request

from .loop import Alarm, wait_for
from .meta_keys import is_own_fetch
from .policy.admission import Admission
from .policy.clock import Clock
from .policy.decisions import CLOSING, Cause, Decision, Go, Target, Wait, give_up
from .policy.pacer import Pacer, Turn
from .policy.ready import Lane, ReadyLanes, WaitQueues

_SETTLED = Go("settled")


@dataclass(slots=True, eq=False)
class Waiter:
    """A request that waits for a decision, and then that decision."""

    target: Target
    site_url: str
    # A fetch that it causes leaves by the same way.
    request: Request
    needs_turn: bool
    # It can go back to a queue, and so does not sit out a wait that may last.
    may_go_back: bool = False
    # It goes before the others that wait for its site, as a browser page is open for it.
    is_urgent: bool = False
    # No queue would keep it, so it may wait for a file a little into the crawl's closing.
    has_grace: bool = False
    # Set when the answer is Go and it needs one. Whoever waited must give it back.
    turn: Turn | None = None
    decision: Decision = CLOSING
    error: Exception | None = None
    resume: Callable[[None], None] | None = None


@dataclass(slots=True, eq=False)
class _Line(Lane):
    waiters: deque[Waiter] = field(default_factory=deque)


class HeldRequests:
    """Holds requests outside the scheduler until the admission has decided on them."""

    def __init__(
        self, clock: Clock, admission: Admission, pacer: Pacer, waiting: WaitQueues
    ) -> None:
        self._admission = admission
        self._pacer = pacer
        self._waiting = waiting
        self._alarm = Alarm(clock.now, self._serve)
        self._ready = ReadyLanes(clock.now, self._check, lambda _: 0, lambda: self._alarm.set(0))
        self._lines: dict[object, _Line] = {}
        self._is_closed = self._is_in_grace = False
        waiting.places.append(self._ready)

    def __contains__(self, site: str) -> bool:
        """Tell whether any request here waits for the site's turn."""
        return site in self._ready.sites

    @property
    def holds_work(self) -> bool:
        """Tell whether anything waits here but our own fetches, which run in the background."""
        return any(not is_own_fetch(line.waiters[0].request) for line in self._lines.values())

    def decide_now(self, waiter: Waiter) -> bool:
        """Tell whether the waiter has its decision. If not, it has to `wait` for it."""
        is_behind_others = waiter.needs_turn and waiter.target.site in self
        return not (is_behind_others or self._settle(waiter))

    async def wait(self, waiter: Waiter) -> Decision:
        """Return Go, a refusal or, to one that may go back, a Wait that may last."""
        if self._is_cut_off(waiter):
            return CLOSING
        key = _key(waiter)
        if key not in self._lines:
            # One that is only judged must not queue up behind the site's turns.
            name = waiter.target.site if waiter.needs_turn else waiter.target.origin.url
            self._lines[key] = _Line(name)
        self._lines[key].waiters.append(waiter)
        self._ready.added(self._lines[key], -waiter.is_urgent)
        self._alarm.set(0)
        try:
            await wait_for(lambda resume: setattr(waiter, "resume", resume))
        except BaseException:
            # Cancelled, as by a time-out of the caller's.
            waiter.resume = None
            if waiter.turn:
                self._pacer.give_back(waiter.turn, was_sent=False)
            self._waiting.wake(waiter.target.site)
            self._waiting.wake_origin(waiter.target.origin.url)
            raise
        if waiter.error:
            raise waiter.error
        return waiter.decision

    async def decide(self, waiter: Waiter) -> Decision:
        return waiter.decision if self.decide_now(waiter) else await self.wait(waiter)

    def close(self, *, with_grace: bool) -> None:
        self._is_closed, self._is_in_grace = True, with_grace
        self._ready.wake_all()
        self._serve()

    def _is_cut_off(self, waiter: Waiter) -> bool:
        return self._is_closed and not (self._is_in_grace and waiter.has_grace)

    def _settle(self, waiter: Waiter) -> Wait | None:
        """Give the waiter its decision and its turn, or else return what it must wait for here."""
        request, target = waiter.request, waiter.target
        decision = self._admission.ask(
            target, waiter.site_url, request, needs_turn=waiter.needs_turn
        )
        if isinstance(decision, Go):
            if waiter.needs_turn:
                waiter.turn = self._pacer.take_turn(target, decision.pace)
        elif isinstance(decision, Wait):
            if not (decision.detail if waiter.may_go_back else decision.is_overdue):
                return decision
            decision = decision if waiter.may_go_back else give_up(decision)
        waiter.decision = decision
        return None

    def _check(self, line: _Line) -> Decision:
        """Return the first request's Wait, or else settle it and let the line be chosen."""
        waiter = line.waiters[0]
        if waiter.resume and not self._is_cut_off(waiter):
            try:
                wait = self._settle(waiter)
                if wait and (not self._is_closed or wait.cause is Cause.FETCHING):
                    return wait
            except Exception as error:
                waiter.error = error
        return _SETTLED

    def _serve(self) -> None:
        served = []
        while choice := self._ready.choose():
            line = choice[0]
            served.append(line.waiters.popleft())
            self._ready.served(line, -served[-1].is_urgent)
            if not line.waiters:
                del self._lines[_key(served[-1])]
                self._waiting.wake(line.site)
        self._alarm.set(self._ready.wake_at)
        if self._is_closed and not self._is_in_grace:
            self._alarm.cancel()
        # Last, because without asyncio a request runs on inside this call.
        for waiter in served:
            if waiter.resume:
                waiter.resume(None)


def _key(waiter: Waiter) -> object:
    return waiter.target, waiter.needs_turn, waiter.may_go_back, waiter.is_urgent, waiter.has_grace
