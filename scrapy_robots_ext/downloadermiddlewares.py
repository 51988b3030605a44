"""The two downloader middlewares: one refuses what a site forbids, one holds a request until its
turn. `downloader.py` shows where each acts."""

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .exceptions import error_for
from .inflight import RequestState, note_verdict
from .logs.messages import log_reuse
from .meta_keys import FINAL_URL_KEY, is_own_fetch, is_page
from .policy.decisions import Decision, Go, Reason, Refuse, Target, Wait
from .spidermiddlewares import note_directives
from .waiting import Waiter
from .wiring import Component, Wiring


class RobotsMiddleware(Component):
    """Judges each request by its origin's rules, before the HTTP cache can answer it."""

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._config = wiring.config
        self._guard = wiring.guard
        self._identity = wiring.identity
        self._inflight = wiring.inflight
        self._held_requests = wiring.held_requests
        self._reporter = wiring.reporter
        self._unfinished = wiring.unfinished
        self._services = wiring.services
        self._routes = wiring.routes
        self._admit = wiring.downloader.admit
        wiring.downloader.middleware = self

    async def process_request(self, request: Request) -> Request | None:
        state = self._inflight.get(request)
        if state is None:
            return self._guard.start_over(request)
        request.meta.pop(FINAL_URL_KEY, None)
        self._services.before_middlewares(request)
        if not is_page(request):
            self._routes.prepare_fetch(request)
        self._inflight.follow_url(state, request)
        if state.target is None:
            return None
        if self._services.is_exempt(request) and not state.target.is_exempt:
            # An earlier middleware has set it.
            state.target, state.refusal = replace(state.target, is_exempt=True), None
        decision = await self._admit(request, state, needs_turn=False)
        if isinstance(decision, Wait):
            return request
        note_verdict(request, state.site_url, decision)
        reuse = decision.rules and decision.rules.reuse
        if reuse and self._reporter.is_new("reuse", reuse):
            log_reuse(self._config, state.site_url, reuse)
        self.passed(request, state, decision)
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        await self.judge_final_url(request, response.url, is_cached="cached" in response.flags)
        state = self._inflight.get(request)
        if state and not state.is_scheduled and state.target and state.target.is_content:
            self._read_download(request, response, state.target)
        return response

    def passed(self, request: Request, state: RequestState, go: Go) -> None:
        """Report a request that only report-only mode lets through."""
        if go.waived_refusal and state.target:
            self._reporter.passed(request, state.target, go)

    def refuse(self, request: Request, state: RequestState, refusal: Refuse) -> Exception:
        """Report a refusal, keep what a later run can fetch, and return the error to raise."""
        assert state.target
        if is_own_fetch(request) or (refusal.is_passing and not is_page(request)):
            # No request of the user's is refused.
            return error_for(refusal)
        if refusal.reason is Reason.CLOSING:
            self._unfinished.put_back(request)
        elif refusal.is_passing and not state.is_scheduled:
            self._unfinished.keep_for_next_run()
        return self._reporter.refuse(request, state.target, refusal)

    async def judge_final_url(self, request: Request, url: str, *, is_cached: bool = False) -> None:
        """Raise the refusal for a URL to which a download handler followed redirects by itself."""
        if url == request.url or is_own_fetch(request):
            return
        site_url = self._services.site_url(request)
        if url in (site_url, request.meta.get(FINAL_URL_KEY)):
            return
        request.meta[FINAL_URL_KEY] = url
        if (stand_in := self._identity.stand_in(request, url)) is None:
            return
        final, target = stand_in
        decision = await self._held_requests.decide(
            Waiter(target, final.url, final, needs_turn=False)
        )
        if isinstance(decision, Refuse):
            if decision.reason is Reason.CLOSING:
                raise error_for(decision)
            if is_cached:
                raise self._reporter.refuse(final, target, decision)
            raise self._reporter.refuse_final_url(final, site_url, target, decision)
        assert isinstance(decision, Go)
        note_verdict(request, url, decision)
        self._reporter.passed(final, target, decision)

    def _read_download(self, request: Request, response: Response, target: Target) -> None:
        """An image, a file or the shell's page passes no spider middleware."""
        page, purpose = note_directives(request, response, target.token), self._config.purpose
        if not (page and purpose and self._config.judges) or target.is_exempt:
            return
        if page.usage[purpose] is False:
            self._reporter.withheld("the download of", response.url, response.url, "purpose")
            if self._config.enforces:
                detail = f"its response reserves that use, and ROBOTS_PURPOSE is {purpose}"
                raise error_for(Refuse(Reason.PURPOSE, detail))


class RobotsGate(Component):
    """Holds each request until its site's turn, whichever queue it came from.

    It acts after the last middleware, whatever its own priority. So a request holds no turn
    while a middleware downloads something else for it, and a cached page takes none.
    """

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._engine = wiring.engine
        self._inflight = wiring.inflight
        self._held_requests = wiring.held_requests
        self._routes = wiring.routes
        self._slots = wiring.slots
        self._limited_part = wiring.identity.limited_part
        wiring.downloader.gate = self

    async def prepare(self, request: Request, state: RequestState) -> None:
        """Take in what the middlewares have changed, and wait out the request's `delay`."""
        self._inflight.follow_url(state, request)
        if state.target is None:
            return
        if self._engine.has_own_delay(request):
            self._inflight.release(state)
            await self._engine.wait_own_delay(request)
        if not state.target.has_login and self._routes.authorization(request, state.site_url):
            state.target = replace(state.target, has_login=True)
        # Its lane may be older than its part's limit.
        part = self._limited_part(state.target.site, state.site_url)
        is_awaited = not state.is_scheduled and is_page(request)
        if is_awaited or part != state.target.part:
            state.target = replace(state.target, part=part, is_awaited=is_awaited)
        self._inflight.end_claim(state, state.target.site)

    async def hold(
        self, request: Request, state: RequestState, *, needs_turn: bool, is_urgent: bool
    ) -> Decision:
        """Wait for the decision. With Go, the state has the turn if it needs one."""
        assert state.target
        has_grace = not state.is_scheduled and (is_page(request) or is_own_fetch(request))
        waiter = Waiter(
            state.target,
            state.site_url,
            request,
            needs_turn,
            state.may_go_back,
            is_urgent,
            has_grace,
        )
        if not self._held_requests.decide_now(waiter):
            # Scheduled requests keep counting, or the whole queue would pour in here.
            frees_its_place = not (state.is_scheduled or is_own_fetch(request))
            if frees_its_place:
                self._engine.stop_counting(request)
            await self._held_requests.wait(waiter)
            if frees_its_place:
                self._engine.count_again(request)
        if isinstance(waiter.decision, Go):
            state.turn = waiter.turn
        return waiter.decision

    def enter_slot(self, request: Request, state: RequestState) -> None:
        name = self._slots.name_for(request)
        self._inflight.enter_slot(state, name)
        self._slots.settle_delay(name)
