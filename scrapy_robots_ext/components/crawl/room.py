"""Where requests wait inside the downloader, first come, first served."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from scrapy import Request

from ...decisions.holds import Hold
from ...decisions.policy import Reason, Refusal, Target, refusal_for
from ..exceptions import Requeue, error_for
from ..loop import Alarm, wait_for
from .ending import SITEMAP_KEY

if TYPE_CHECKING:
    from .state import CrawlState

# Returns None once the request may go on, having claimed whatever it waited for.
Attempt = Callable[[], Hold | None]
_Outcome = Refusal | Exception | None

_CLOSING = Refusal(Reason.CLOSING, "the crawl closed while it was waiting", is_passing=True)


class _Waiter(NamedTuple):
    request: Request
    attempt: Attempt
    finish: Callable[[_Outcome], None]


@dataclass
class _Host:
    alarm: Alarm
    # Those in one line wait for the same thing, so only the first of each is asked.
    lines: dict[tuple[Target, str], deque[_Waiter]] = field(default_factory=dict)


class WaitingRoom:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self._hosts: dict[str, _Host] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._hosts

    def __bool__(self) -> bool:
        return bool(self._hosts)

    def counts(self) -> dict[str, int]:
        return {name: sum(map(len, host.lines.values())) for name, host in self._hosts.items()}

    async def wait(self, request: Request, target: Target, what: str, attempt: Attempt) -> None:
        """Return once the attempt succeeds. Raise when it is overdue or the crawl closes."""
        state, name, key = self._state, target.origin.host, (target, what)
        host = self._hosts.get(name)
        if not (host and key in host.lines) and attempt() is None:
            return
        ticket = state.tickets.get(request)
        is_scheduled = ticket is not None and ticket.is_scheduled
        outcome: _Outcome = _CLOSING
        if not state.engine.is_closing:
            # Scheduled requests keep counting, or the whole queue would pour in here.
            if ticket and not is_scheduled:
                state.engine.stop_counting(request)
            outcome = await wait_for(lambda done: self._join(key, _Waiter(request, attempt, done)))
        if outcome is _CLOSING and is_scheduled:
            raise Requeue
        if outcome is _CLOSING and SITEMAP_KEY in request.meta:
            # No request of the user's is refused, and a JOBDIR resumes the walk.
            raise error_for(_CLOSING)
        if isinstance(outcome, Refusal):
            raise state.reporter.refuse(request, outcome)
        if outcome:
            raise outcome

    def wake(self, name: str) -> None:
        if host := self._hosts.get(name):
            host.alarm.set(0)

    def close(self) -> None:
        hosts, self._hosts = self._hosts, {}
        for host in hosts.values():
            host.alarm.cancel()
            for line in host.lines.values():
                for waiter in line:
                    waiter.finish(_CLOSING)

    def _join(self, key: tuple[Target, str], waiter: _Waiter) -> None:
        name = key[0].origin.host
        if name not in self._hosts:
            self._hosts[name] = _Host(Alarm(self._state.clock.now, partial(self._serve, name)))
        self._hosts[name].lines.setdefault(key, deque()).append(waiter)
        self.wake(name)

    def _serve(self, name: str) -> None:
        host = self._hosts[name]
        served: list[tuple[_Waiter, _Outcome]] = []
        for key, line in list(host.lines.items()):
            while line:
                outcome = self._ask(name, line[0])
                if isinstance(outcome, Hold):
                    host.alarm.set(outcome.wake_at)
                    break
                served.append((line.popleft(), outcome))
            else:
                del host.lines[key]
        if not host.lines:
            host.alarm.cancel()
            del self._hosts[name]
            self._state.changed(name)
        # Last, because without asyncio a request runs on inside this call.
        for waiter, result in served:
            self._state.engine.count_again(waiter.request)
            waiter.finish(result)

    def _ask(self, name: str, waiter: _Waiter) -> Hold | _Outcome:
        try:
            hold = waiter.attempt()
        except Exception as error:
            return error
        if hold is None:
            return None
        self._state.reporter.waits.begin(name, hold)
        return refusal_for(hold) if hold.overdue else hold
