"""Judges what a page loads. None of it takes a turn, and none can hold the page for long."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace
from scrapy import Request

from ...exceptions import error_for
from ...identity import Identity
from ...logs.reporter import Reporter
from ...policy.clock import Clock
from ...policy.config import Config
from ...policy.decisions import CLOSING, Decision, Go, Reason, Refuse, Target, Wait
from ...waiting import HeldRequests, Waiter
from .deadlocks import Deadlocks
from .tab import Tab

_LONGEST_WAIT = 4.0
_TOO_LATE = Refuse(Reason.UNREACHABLE, f"its robots.txt did not come within {_LONGEST_WAIT:g} s")
# ROBOTS_PURPOSE bears on what can become a page's text, not on what only helps to show it.
_CONTENT = ("document", "xhr", "fetch")
# A page that stays open may ask for ever.
_MOST_LISTED = 10_000


class SubrequestFilter:
    """Stops the scripts, images, frames and calls that their own origins' rules forbid."""

    def __init__(
        self,
        config: Config,
        clock: Clock,
        identity: Identity,
        held_requests: HeldRequests,
        deadlocks: Deadlocks,
        reporter: Reporter,
    ) -> None:
        self.is_on = config.check_subrequests and config.judges
        self._enforces = config.enforces
        self._now = clock.now
        self._identity = identity
        self._held_requests = held_requests
        self._deadlocks = deadlocks
        self._reporter = reporter
        # One wait for each origin: a page may ask a hung one for script after script.
        self._deadlines: dict[str, float] = {}

    async def allows(self, tab: Tab | None, url: str, kind: str) -> bool:
        """`tab` is None for a request of no open page, such as one that is sent on closing."""
        if not self.is_on:
            return True
        if (stand_in := self._identity.stand_in(tab.request if tab else None, url)) is None:
            return True
        request, target = stand_in
        target = replace(target, is_content=kind in _CONTENT)
        decision = await self._decide(target, request)
        if decision is CLOSING:
            # The page would be incomplete, so its request goes back to the queue.
            if tab:
                tab.fail(error_for(CLOSING))
            return False
        if isinstance(decision, Wait):
            decision = Refuse(Reason(decision.cause), decision.detail)
        refusal = decision.waived_refusal if isinstance(decision, Go) else decision
        if refusal:
            self._reporter.blocked(url, tab.url if tab else None, target, refusal)
        if refusal is None or not self._enforces:
            return True
        if tab and len(tab.blocked) < _MOST_LISTED:
            rule, line = refusal.verdict.rule, refusal.verdict.line
            tab.blocked.append(
                {"url": url, "reason": refusal.reason.value, "rule": rule, "line": line}
            )
        return False

    async def _decide(self, target: Target, request: Request) -> Decision:
        # As one that may go back, it sits out no outage or pause.
        waiter = Waiter(target, request.url, request, needs_turn=False, may_go_back=True)
        origin = target.origin.url
        decision = waiter.decision if self._held_requests.decide_now(waiter) else None
        if decision is None:
            time_left = (
                self._deadlines.setdefault(origin, self._now() + _LONGEST_WAIT) - self._now()
            )
            if time_left > 0:
                with self._deadlocks.waiting(), suppress(TimeoutError):
                    decision = await asyncio.wait_for(self._held_requests.wait(waiter), time_left)
        if decision is None:
            return _TOO_LATE
        self._deadlines.pop(origin, None)
        return decision
