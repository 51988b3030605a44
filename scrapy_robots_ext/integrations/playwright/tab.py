"""One request's time in a browser page. Each navigation is judged and takes a turn of its own."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ...downloader import Downloader
from ...formats.urls import is_same_resource, origin_of
from ...identity import Identity
from ...inflight import InFlight, RequestState, note_verdict
from ...limits import REFUSING_STATUSES, Action
from ...loop import Alarm
from ...policy.clock import Clock
from ...policy.decisions import Go
from ...policy.pacer import Pacer
from .deadlocks import Deadlocks, is_scarce
from .stopwatch import Stopwatch

# After the download, the longest for which a page that never finishes loading keeps a turn.
LONGEST_LOAD = 30.0
# One call of Playwright's may cause a navigation, and a redirect after that.
_TURNS_IN_A_CALL = 2
# A time-out is not put down to a wait that overran by less.
_NOTICEABLE = 1.0


@dataclass(frozen=True)
class TabParts:
    """What every tab of a crawl works with."""

    clock: Clock
    identity: Identity
    inflight: InFlight
    pacer: Pacer
    downloader: Downloader
    deadlocks: Deadlocks

    async def take_turn(self, request: Request, state: RequestState) -> Go:
        assert state.target
        with self.deadlocks.waiting(state.target.site):
            return await self.downloader.take_turn(request, state, is_urgent=True)


class _Wait(NamedTuple):
    task: asyncio.Task[None]
    began: float
    allowance: float


def _destinations(request: Request) -> list[str]:
    """Return the URLs that the request's page methods say they will go to."""
    methods = request.meta.get("playwright_page_methods") or ()
    steps = methods.values() if isinstance(methods, dict) else methods
    gotos = (step for step in steps if getattr(step, "method", None) == "goto")
    return [str(step.args[0] if step.args else step.kwargs.get("url")) for step in gotos]


class Tab:
    """`visit` holds the turn that the request took at the gate, for its first navigation."""

    def __init__(
        self, request: Request, flight: RequestState, visit: RequestState, parts: TabParts
    ) -> None:
        self.request = request
        self.url = request.url
        self.blocked: list[dict[str, object]] = []
        # The site's answer to the latest navigation.
        self.answer: Response | None = None
        # Gets the error of a navigation that was refused during the download.
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        self.has_page = False
        # Ends a `robots_turn` from within which the page was last used.
        self.end_callers_turn: Callable[[], None] = lambda: None
        self.stopwatch = Stopwatch(parts.clock.now)
        # Seconds to add to the time-outs of a Playwright that cannot go by the stopwatch.
        self.allowance = self._extra_allowance = 0.0
        # The length of the latest wait, if it may have run out a time-out.
        self._overrun = 0.0
        self._flight = flight
        self._visit = visit
        self._parts = parts
        self._sites = {flight.target.site} if flight.target else set()
        for origin in filter(None, map(origin_of, _destinations(request))):
            self._sites.add(parts.identity.reader_target(origin, request).site)
        self._has_navigated = self._is_delivered = False
        self._wait: _Wait | None = None
        self._popups_waits: set[asyncio.Task[object]] = set()
        self._alarm = Alarm(parts.clock.now, self.end_turn)

    @property
    def is_to_be_put_back(self) -> bool:
        """Whether the site has refused the latest navigation, and will be asked again later."""
        is_refused = self.answer is not None and self.answer.status in REFUSING_STATUSES
        outcome = self._flight.outcome
        return is_refused and outcome is not None and outcome.action is Action.REQUEUE

    @property
    def _is_under_way(self) -> bool:
        return self._visit.sent_at is not None and self.answer is None

    async def opened(self) -> None:
        self.has_page = True
        self._estimate_waits()

    async def navigate(self, url: str) -> bool:
        """Wait for the navigation's turn, and tell whether it may leave."""
        is_first, self._has_navigated = not self._has_navigated, True
        if is_first and is_same_resource(url, self.url) and self._use_own_turn():
            return True
        self._stop_waiting()
        self.stopwatch.stop()
        wait = asyncio.create_task(self._take_turn(url))
        self._wait = _Wait(wait, self._parts.clock.now(), self.allowance)
        await asyncio.wait([wait])
        if self._wait and self._wait.task is wait:
            self._stop_waiting()
        if wait.cancelled():
            return False
        if error := wait.exception():
            self.fail(error)
        return error is None

    async def wait_for_popup(self, wait: asyncio.Task[object]) -> None:
        """The page may be waiting for its popup, so it keeps no turn that it can spare."""
        self._popups_waits.add(wait)
        self.stopwatch.stop()
        if self._is_under_way:
            self._alarm.set(self._parts.clock.now() + LONGEST_LOAD)
        else:
            self.end_turn()
            self.end_callers_turn()
        try:
            await asyncio.wait([wait])
        finally:
            self._popups_waits.remove(wait)
            self.stopwatch.resume()

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    def answered(self, answer: Response) -> None:
        if is_same_resource(answer.url, self.url):
            self.answer = answer
            # The pause begins now, however long the page stays open.
            if answer.status in REFUSING_STATUSES or self._popups_waits:
                self.end_turn()
            # Without that header, the page may be one whose script leads on to the real one.
            if self.is_to_be_put_back and "Retry-After" in answer.headers:
                self.fail(IgnoreRequest("the site has asked for a pause"))

    def loaded(self) -> None:
        if self._is_delivered:
            self.end_turn()

    def closed(self) -> None:
        for wait in self._popups_waits:
            wait.cancel()
        self._stop_waiting()
        self.end_turn()

    def delivered(self, answer: Response | None) -> None:
        """End the download. With `playwright_include_page`, the page lives on."""
        if not self._has_navigated:
            self.answer = self.answer or answer
        self.end_turn()
        self._is_delivered = True

    def give_way(self, site: str, is_pressing: bool) -> None:
        """End a turn that has no page to use it yet or, if pressed, no navigation under way."""
        turn = self._visit.turn
        can_spare = not self.has_page or (is_pressing and not self._is_under_way)
        if turn and turn.name == site and is_scarce(turn) and can_spare:
            self.end_turn()

    def allow_more_time(self) -> bool:
        """Tell whether our waits outlasted what was allowed for them, and if so allow more."""
        self._stop_waiting()
        overrun, self._overrun = self._overrun, 0.0
        self._extra_allowance += 2 * overrun
        return overrun > 0

    def end_turn(self) -> None:
        self._alarm.cancel()
        visit, answer = self._visit, self.answer
        # A route of the user's, or a service worker, has fetched the page in its own way.
        if answer and visit.turn and not (self._has_navigated or self._use_own_turn()):
            self._parts.inflight.mark_sent(visit, self.request)
        # The request's meta counts how often the site has refused it.
        request = Request(self.url) if self._is_delivered else self.request
        self._parts.downloader.end_turn(request, visit, answer)
        if answer and answer.status in REFUSING_STATUSES and not self._is_delivered:
            self._flight.outcome = self._flight.outcome or visit.outcome
        self._estimate_waits()

    def _use_own_turn(self) -> bool:
        visit = self._visit
        if visit.turn is None:
            return False
        return visit.sent_at is not None or self._parts.downloader.throttle.start(
            self.request, visit
        )

    async def _take_turn(self, url: str) -> None:
        parts = self._parts
        if (sequel := parts.identity.sequel(self.request, url)) is None:
            return
        request, target = sequel
        # With no pause between this and joining the line, so that no new page takes the turn.
        self.end_turn()
        self.end_callers_turn()
        if (outcome := self._visit.outcome) and outcome.page_wait:
            target = replace(target, not_before=parts.clock.wall() + outcome.page_wait)
        self._sites.add(target.site)
        self._visit = RequestState(target, self._flight.is_scheduled and not self._is_delivered)
        self.url, self.answer = url, None
        go = await parts.take_turn(request, self._visit)
        self._estimate_waits()
        if self._is_delivered or self._popups_waits:
            self._alarm.set(parts.clock.now() + LONGEST_LOAD)
        if not self._is_delivered:
            note_verdict(self.request, url, go)

    def _stop_waiting(self) -> None:
        if self._wait:
            (task, began, allowance), self._wait = self._wait, None
            self.stopwatch.resume()
            seconds = self._parts.clock.now() - began
            was_too_long = task.cancel() or seconds > allowance + _NOTICEABLE
            self._overrun = seconds if was_too_long else 0.0

    def _estimate_waits(self) -> None:
        pacer = self._parts.pacer
        waits = (
            pacer.opens_in(site) + _TURNS_IN_A_CALL * max(pacer.gap(site), pacer.limit(site).gap)
            for site in self._sites
        )
        self.allowance = self._extra_allowance + max(waits, default=0.0)
