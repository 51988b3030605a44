"""One request's time in a browser page. Each navigation is judged and takes a turn of its own."""

import asyncio
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ...downloader import Downloader, FailureHandler
from ...fetch.responses import challenge_of
from ...formats.urls import is_same_resource, origin_of
from ...identity import Identity
from ...inflight import InFlight, RequestState, TurnLost, note_verdict
from ...limits.responses import is_failure
from ...loop import Alarm
from ...policy.clock import Clock
from ...policy.decisions import Go
from ...policy.pacer import Pacer
from .calls import PageCalls
from .deadlocks import Deadlocks
from .timeouts import Stopwatch

# After the download, the longest for which a page that never finishes loading keeps a turn.
LONGEST_LOAD = 30.0
# One call of Playwright's may cause a navigation, and a redirect after that.
_TURNS_IN_A_CALL = 2
# A time-out is not put down to a wait that overran by less.
_NOTICEABLE = 1.0
# How Chromium says that the connection could not be made, or was lost.
_says_lost = re.compile(r"net::ERR_(CONNECTION_|EMPTY_RESPONSE|TIMED_OUT)").search


class Navigation(NamedTuple):
    """A request for a document, which the browser sends and no download slot sees."""

    request: Request
    state: RequestState


class NavigationTurns:
    """Takes and ends the turns of navigations, those of pages and of popups."""

    def __init__(
        self,
        clock: Clock,
        identity: Identity,
        inflight: InFlight,
        pacer: Pacer,
        downloader: Downloader,
        failures: FailureHandler,
        deadlocks: Deadlocks,
    ) -> None:
        self.clock = clock
        self._identity = identity
        self._inflight = inflight
        self._pacer = pacer
        self._downloader = downloader
        self._failures = failures
        self._deadlocks = deadlocks
        self.blocks_others = pacer.blocks_others

    def hand_over(self, request: Request, state: RequestState, *, is_certain: bool) -> RequestState:
        """Move a request's turn to a state for its first navigation. Its own keeps the slot.

        Opening a page takes time, so the last check is left to that navigation. That cannot be
        done unless it `is_certain` that the browser gets the request, and no other handler.
        """
        if state.turn is None:
            # Its URL is no site's, as with about:blank.
            return RequestState(None)
        throttle = self._downloader.throttle
        if is_certain:
            has_turn = isinstance(throttle.check(request, state), Go)
        else:
            has_turn = throttle.start(request, state)
        if not has_turn:
            raise TurnLost
        first = RequestState(
            state.target, state.is_scheduled, state.site_url, sent_at=state.sent_at
        )
        first.has_skipped_a_wait = state.has_skipped_a_wait
        first.turn, state.turn = state.turn, None
        if is_certain:
            self._inflight.mark_sent(state, request)
        return first

    def navigation_to(self, url: str, source: Request) -> Navigation | None:
        """Return None for a URL that is no site's."""
        stand_in = self._identity.stand_in(source, url)
        return Navigation(stand_in[0], RequestState(stand_in[1])) if stand_in else None

    async def take(self, request: Request, state: RequestState) -> Go:
        """Return when the navigation is to leave, or raise its refusal."""
        assert state.target
        with self._deadlocks.waiting(state.target.site):
            return await self._downloader.take_turn(request, state, is_urgent=True)

    def start(self, request: Request, state: RequestState) -> bool:
        """Use a turn that was handed over, and tell whether it was still good."""
        if state.turn is None:
            return False
        return state.sent_at is not None or self._downloader.throttle.start(request, state)

    def count_as_sent(self, request: Request, state: RequestState) -> None:
        """Note a request that has reached the site unseen, whether or not its turn was good."""
        if state.turn and not self.start(request, state):
            self._inflight.mark_sent(state, request)

    def end(self, request: Request, state: RequestState, end: Response | Exception | None) -> None:
        self._downloader.end_turn(request, state, end)

    def learn(self, request: Request, state: RequestState, response: Response) -> None:
        """Count a failure as the navigation's, whether or not that still has its turn."""
        self._failures.learn(request, response, state)

    def site_of(self, url: str, source: Request) -> str | None:
        origin = origin_of(url)
        return self._identity.reader_target(origin, source).site if origin else None

    def sites_of_page_methods(self, request: Request) -> set[str]:
        """Return the sites to which the request's page methods say they will go."""
        methods = request.meta.get("playwright_page_methods") or ()
        steps = methods.values() if isinstance(methods, dict) else methods
        gotos = (step for step in steps if getattr(step, "method", None) == "goto")
        urls = (str(step.args[0] if step.args else step.kwargs.get("url")) for step in gotos)
        return {site for url in urls if (site := self.site_of(url, request))}

    def longest_wait(self, sites: Iterable[str]) -> float:
        """Estimate for how long one call of Playwright's may wait for turns of these sites."""
        pacer = self._pacer
        waits = (
            pacer.opens_in(site) + _TURNS_IN_A_CALL * max(pacer.gap(site), pacer.interval(site))
            for site in sites
        )
        return max(waits, default=0.0)


class _TurnWait(NamedTuple):
    """A navigation's wait for its turn, with the extra time that time-outs had as it began."""

    task: asyncio.Task[None]
    began: float
    extra_time: float


class Tab:
    """Follows the page of one request, and holds the turn of its latest navigation.

    That turn lasts until the download ends or the next navigation begins, so a page and all that
    it loads count as one request. `first` is the state from `NavigationTurns.hand_over`.
    """

    def __init__(
        self,
        request: Request,
        state: RequestState,
        first: RequestState,
        turns: NavigationTurns,
        calls: PageCalls,
    ) -> None:
        self.request = request
        # The URL of the latest navigation, and the site's response to it.
        self.url = request.url
        self.response: Response | None = None
        # What Scrapy gets in place of the page, once the site has failed to serve that.
        self.failure: Response | None = None
        # What `meta["robots_blocked"]` lists.
        self.blocked: list[dict[str, object]] = []
        # Gets the error of a navigation that was refused during the download.
        self.error: asyncio.Future[BaseException] = asyncio.Future()
        self.has_page = False
        # Ends a `robots_turn` from within which the page was last used.
        self.end_callers_turn: Callable[[], None] = lambda: None
        self.stopwatch = Stopwatch(turns.clock.now)
        # Seconds to add to the time-outs of a Playwright that cannot go by the stopwatch.
        self.extra_time = self._extra_after_timeouts = 0.0
        # The length of the latest wait, if it may have run out a time-out.
        self._overrun = 0.0

        self._request_state = state
        self._navigation_state = first
        self._turns = turns
        self._calls = calls
        self._now = turns.clock.now
        self._sites = turns.sites_of_page_methods(request)
        if state.target:
            self._sites.add(state.target.site)
        self._is_open = self._has_navigated = self._is_downloaded = self._has_failed_call = False
        self._wait: _TurnWait | None = None
        self._popup_waits: set[asyncio.Task[object]] = set()
        self._alarm = Alarm(self._now, self.end_turn)

    # What happens to the page

    async def opened(self) -> None:
        self.has_page = self._is_open = True
        self._update_extra_time()

    async def navigate(self, url: str) -> bool:
        """Wait for the navigation's turn, and tell whether it may leave."""
        is_own_request = not self._has_navigated and is_same_resource(url, self.url)
        self._has_navigated = True
        if is_own_request and self._turns.start(self.request, self._navigation_state):
            return True
        self._stop_waiting()
        self.stopwatch.stop()
        task = asyncio.create_task(self._take_turn(url))
        self._wait = _TurnWait(task, self._now(), self.extra_time)
        await asyncio.wait([task])
        if self._wait and self._wait.task is task:
            self._stop_waiting()
        if task.cancelled():
            return False
        if error := task.exception():
            self.fail(error)
        return error is None

    def received(self, response: Response) -> None:
        """Hear the status and headers with which the site responded to a navigation."""
        if not is_same_resource(response.url, self.url):
            return
        self.response = response
        # A pause begins now, however long the page stays open. Any other failure counts only
        # if the page stays on it, as its script may lead on to the real page.
        names_a_time = "Retry-After" in response.headers and is_failure(response)
        is_busy = response.status in (429, 503) and not challenge_of(response)
        if names_a_time or is_busy or self._popup_waits:
            self.end_turn()
        if names_a_time and self.failure:
            self.fail(IgnoreRequest("the site has asked for a pause"))

    def call_ended(self, response: Response) -> None:
        """Hear the response to a `fetch` or XHR. A 429 from the page's site is the page's own."""
        state = self._navigation_state
        site = self._turns.site_of(response.url, self.request)
        if not (state.target and site == state.target.site):
            return
        if not self._calls.is_limited(response, self.url) or self._has_failed_call:
            return
        self._has_failed_call, failure = True, response.replace(url=self.url)
        self._turns.learn(self._request_to_blame(), state, failure)
        self._take_outcome(failure)
        if self.failure:
            self.fail(IgnoreRequest("the site has limited one of the page's own requests"))

    def loaded(self) -> None:
        if self._is_downloaded:
            self.end_turn()

    def fail(self, error: BaseException) -> None:
        if not self.error.done():
            self.error.set_result(error)

    def downloaded(self, page: Response | None, error: Exception | None) -> None:
        """End the download. With `playwright_include_page`, the page lives on."""
        if not self._has_navigated:
            self.response = self.response or page
        elif page and self.response:
            # A challenge or a ban page may show only in its content.
            self.response = with_head(page, self.response).replace(url=self.response.url)
        self.end_turn(_as_download_error(error) if error and self._is_navigating else None)
        self._is_downloaded = True

    def drop_content(self) -> None:
        """Keep only statuses and headers. Playwright's objects and timers outlive the download."""
        self.response = self.response and self.response.replace(body=b"")
        self.failure = self.failure and self.failure.replace(body=b"")

    def closed(self) -> None:
        for task in self._popup_waits:
            task.cancel()
        self._stop_waiting()
        self._is_open = False
        # Otherwise the download is about to end, and bring the content or the error to learn from.
        if self._is_downloaded:
            self.end_turn()

    # Its turn

    def end_turn(self, error: Exception | None = None) -> None:
        self._alarm.cancel()
        state, response = self._navigation_state, self.response
        if response and not self._has_navigated:
            # A route of the user's, or a service worker, has fetched the page in its own way.
            self._turns.count_as_sent(self.request, state)
        if state.turn:
            self._turns.end(self._request_to_blame(), state, response or error)
            self._take_outcome(response)
        self._update_extra_time()

    def give_up_turn(self, site: str, is_forced: bool) -> None:
        """End a turn that has no page to use it yet or, if forced, no navigation under way."""
        turn = self._navigation_state.turn
        can_spare = not self._is_open or (is_forced and not self._is_navigating)
        if turn and turn.name == site and self._turns.blocks_others(turn) and can_spare:
            self.end_turn()

    async def wait_for_popup(self, task: asyncio.Task[object]) -> None:
        """The page may be waiting for its popup, so it keeps no turn that it can spare."""
        self._popup_waits.add(task)
        self.stopwatch.stop()
        if self._is_navigating:
            self._alarm.set(self._now() + LONGEST_LOAD)
        else:
            self.end_turn()
            self.end_callers_turn()
        try:
            await asyncio.wait([task])
        finally:
            self._popup_waits.remove(task)
            self.stopwatch.resume()

    @property
    def _is_navigating(self) -> bool:
        return self._navigation_state.sent_at is not None and self.response is None

    def _request_to_blame(self) -> Request:
        """A request's meta counts how often the site has failed it, until it is downloaded."""
        return Request(self.url) if self._is_downloaded else self.request

    def _take_outcome(self, response: Response | None) -> None:
        """Make what is to become of a navigation that has failed the request's own outcome."""
        outcome = self._navigation_state.outcome
        is_redirect = response is not None and 300 <= response.status < 400
        if outcome and not (is_redirect or self._is_downloaded or self.failure):
            self._request_state.outcome = outcome
            self.failure = response if outcome.kind else None

    async def _take_turn(self, url: str) -> None:
        if (navigation := self._turns.navigation_to(url, self.request)) is None:
            return
        request, state = navigation
        assert state.target
        self._navigation_state.is_superseded = bool(self.response and is_failure(self.response))
        # Nothing is awaited between this and queueing, so that no new page takes the turn.
        self.end_turn()
        self.end_callers_turn()
        if (outcome := self._navigation_state.outcome) and outcome.page_wait:
            not_before = self._turns.clock.wall() + outcome.page_wait
            state.target = replace(state.target, not_before=not_before)
        state.is_scheduled = self._request_state.is_scheduled and not self._is_downloaded
        self._sites.add(state.target.site)
        self._navigation_state, self.url, self.response = state, url, None
        self.failure, self._has_failed_call = None, False
        go = await self._turns.take(request, state)
        self._update_extra_time()
        if self._is_downloaded or self._popup_waits:
            self._alarm.set(self._now() + LONGEST_LOAD)
        if not self._is_downloaded:
            note_verdict(self.request, url, go)

    # Its time-outs

    def allow_more_time(self) -> bool:
        """Tell whether our waits outlasted the extra time, and if so allow more."""
        self._stop_waiting()
        overrun, self._overrun = self._overrun, 0.0
        self._extra_after_timeouts += 2 * overrun
        return overrun > 0

    def _stop_waiting(self) -> None:
        if self._wait:
            (task, began, extra_time), self._wait = self._wait, None
            self.stopwatch.resume()
            seconds = self._now() - began
            was_too_long = task.cancel() or seconds > extra_time + _NOTICEABLE
            self._overrun = seconds if was_too_long else 0.0

    def _update_extra_time(self) -> None:
        self.extra_time = self._extra_after_timeouts + self._turns.longest_wait(self._sites)


def with_head(page: Response, head: Response) -> Response:
    """Return a rendered page with the status and headers of another response."""
    headers = head.headers.copy()
    # The browser has unpacked the page.
    headers.pop("Content-Encoding", None)
    return page.replace(status=head.status, headers=headers)


def _as_download_error(error: Exception) -> Exception | None:
    """Return what Scrapy's own handlers raise for the same failure of a site, if it is one."""
    if type(error).__name__ == "TimeoutError":
        return TimeoutError(str(error))
    return ConnectionError(str(error)) if _says_lost(str(error)) else None
