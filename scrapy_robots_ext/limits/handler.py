"""Learns from each download's end, and puts a failed request back with its retries unspent.

The project's own handling comes first. The response still passes the downloader middlewares, and
a request or another response that one of them returns wins. Only Scrapy's retries and its HTTP
cache are told to leave the failure alone.
"""

from collections.abc import AsyncIterator, Callable
from inspect import isasyncgen
from math import ceil
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import arg_to_iter, load_object
from twisted.python.failure import Failure

from ..compat.engine import Engine
from ..compat.requests import header, repeat_of
from ..exceptions import RobotsRefusal
from ..formats.rate_limits import NOTHING_STATED
from ..formats.urls import origin_of
from ..inflight import RequestState
from ..logs import logger
from ..loop import Alarm, sleep, spawn
from ..meta_keys import (
    BEFORE_REDIRECT_KEY,
    CONTROL_KEY,
    FAILED_REDIRECTS_KEY,
    FAILURES_KEY,
    HOME_KEY,
    NOT_BEFORE_KEY,
    REFRESH_CACHE_KEY,
    RETRY_META_KEY,
    ROLE_KEY,
    SITEMAP_KEY,
    TOKEN_KEY,
    is_own_fetch,
)
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import Reason, Refuse
from ..policy.recent import Seen
from ..policy.sites import Sites
from ..settings import uses_scrapy_redis
from .limit import Limit
from .logs import LimitLog
from .probing import DRAIN
from .redirects import Redirects, before_redirects, first_url, is_redirect_from_before
from .responses import ResponseReader, describe, failure_in_error, stated_in
from .source import SiteLimits, cause_of, part_of
from .values import (
    AS_USUAL,
    Action,
    Diagnosis,
    DownloadResult,
    FailureKind,
    Outcome,
    PageFailures,
    Role,
)

_LEFT_TO_US = {"dont_retry": True, "dont_cache": True}
_GOING_BACK = (Action.REQUEUE, Action.REQUEUE_IF_SERVED, Action.ASK_ERRBACK)
_OUR_KEYS = (ROLE_KEY, FAILURES_KEY, BEFORE_REDIRECT_KEY, FAILED_REDIRECTS_KEY)

# No event tells that a site's first requests have all ended.
_LOOK_EVERY = 0.02

_CONTROL_META = {
    **_LEFT_TO_US,
    "dont_merge_cookies": True,
    "allow_offsite": True,
    CONTROL_KEY: True,
    ROLE_KEY: Role.CONTROL.value,
}
# A page with one of these does more than load, or is too large to ask for again.
_NO_CONTROL_KEYS = frozenset(
    ("playwright_page_methods", "playwright_include_page", "playwright_page", "body_file")
)
_LARGEST_CONTROL = 4 * 1024 * 1024
# Meta of other types may keep a response alive.
_KEPT_TYPES = frozenset((str, bool, int, float, dict, type(None)))
_NOT_FOR_CONTROLS = ("_robots", "_httpcache", "_delay", "redirect_", "retry_", "is_start", "delay")


class FailurePlan(NamedTuple):
    """What is to become of a request once the middlewares have seen its failure."""

    action: Action = Action.DELIVER
    page_wait: float = 0.0
    kind: FailureKind | None = None
    status: int = 0


class Failures:
    """The `FailureHandler` of a crawl, and a `WorkSource` for the sake of filtered redirects."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        clock: Clock,
        sites: Sites,
        engine: Engine,
        limits: SiteLimits,
        log: LimitLog,
        wake: Callable[[str], None],
    ) -> None:
        self._crawler = crawler
        self._paces, self._learns = config.paces, config.learn_limits
        self._now, self._wall = clock.now, clock.wall
        self._to_wall = clock.wall() - clock.now()
        self._site_of = sites.key
        self._engine = engine
        self._limits = limits
        self._log = log
        self._wake = wake
        self._with_sitemap = Seen()
        self._reader = ResponseReader(crawler)
        self._is_queue_shared = uses_scrapy_redis(crawler.settings)
        share = limits.share_block_pages if self._is_queue_shared else None
        self.redirects = Redirects(
            clock.now, crawler.signals, engine.crawl, limits.block_pages, share
        )
        limits.on_block_pages = self.redirects.add_block_pages
        self._alarm = Alarm(clock.now, engine.wake)
        # The Unix times at which this run began, and at which it last paused each site.
        self._began = clock.wall()
        self._paused_at: dict[str, float] = {}
        limits.send_control = lambda *control: spawn(self._send_control(*control))

    # As the download ends

    def learn(self, request: Request, end: Response | Exception, state: RequestState) -> bool:
        if request.meta.pop(REFRESH_CACHE_KEY, False):
            request.meta.pop("dont_cache", None)
        result = self._read(request, end, state)
        if result is None:
            return False
        has_moved = isinstance(end, Response) and end.url != request.url
        url = end.url if isinstance(end, Response) and has_moved else state.site_url
        turn, target = state.turn, state.target
        # A handler, such as a browser, may have followed a redirect to another site.
        site = target.site if target and not has_moved else self._site_at(url)
        if site is None:
            return False
        if not target or site != target.site or is_own_fetch(request):
            outcome = self._limits.learn_stated(site, result)
        elif result.failure and self._is_stale_redirect(request):
            # The ban that sent it there may be over, and a block page fails for ever.
            outcome = self._limits.learn_stated(site, result)._replace(action=Action.REQUEUE)
        elif blocking_site := self._site_that_blocks(request, site, result):
            self._log.heard(url, site, result, self._limits.learn_stated(site, result))
            site, url = blocking_site, first_url(request) or url
            outcome = self._limits.learn_late(site, target, result)
            self._wake(site)
        elif turn:
            outcome = self._limits.learn(turn, result)
        else:
            outcome = self._limits.learn_late(site, target, result) if result.failure else AS_USUAL
        self._log.heard(url, site, result, outcome)
        if outcome.diagnosis is Diagnosis.SITE:
            self._paused_at[site] = self._wall()
        # One that went in spite of a wait would do so again at once, if it were put back.
        is_ours = self._paces and not state.has_skipped_a_wait and CONTROL_KEY not in request.meta
        if is_ours and (result.failure or outcome.page_wait) and not is_own_fetch(request):
            state.outcome = self._prepare(request, end, state, result, outcome)
        return result.failure is not None and result.failure.is_block_page

    async def wait_for_first_page(self, request: Request, state: RequestState) -> None:
        if state.outcome.action is not Action.REQUEUE_IF_SERVED or state.target is None:
            return
        limit, deadline = self._limits.of(state.target.site), self._now() + DRAIN
        while limit.in_flight and not limit.has_served and self._now() < deadline:
            await sleep(_LOOK_EVERY)
        if not limit.has_served:
            _restore_meta(request)
            _forget(request)
            state.outcome = None

    def _read(
        self, request: Request, end: Response | Exception, state: RequestState
    ) -> DownloadResult | None:
        meta, url, control = request.meta, state.site_url, None
        is_control = CONTROL_KEY in meta
        if isinstance(end, Response):
            is_spiders = state.is_scheduled or is_control
            kind = self._reader.failure_in(request, end, is_spiders=is_spiders)
            status, stated = end.status, stated_in(end, self._wall(), is_control=is_control)
            if status == 200 and not kind and url == request.url:
                control = _control_for(request, end)
        # A service's error says nothing of the site.
        elif url == request.url and (kind := failure_in_error(end)):
            status, stated = 0, NOTHING_STATED
        else:
            return None
        if SITEMAP_KEY in meta and state.target:
            # Until one is found, we guess where sitemaps are, and a 403 or a 500 says nothing.
            is_guess = state.target.site not in self._with_sitemap
            if not kind and status == 200:
                self._with_sitemap.add(state.target.site)
            elif kind and is_guess and not (stated.retry_after or kind.means_not_now):
                return None
        # One gateway may lead to many proxies, told apart by their credentials.
        proxy = meta.get("proxy") and f"{meta['proxy']} {header(request, 'Proxy-Authorization')}"
        return DownloadResult(
            *(status, kind, stated, self._earlier_failures(request)),
            part=part_of((kind and first_url(request)) or url),
            proxy=proxy or None,
            control=control,
            has_query="?" in url,
            has_errback=state.is_scheduled and request.errback is not None,
            description=describe(kind, end) if kind else "",
        )

    def _earlier_failures(self, request: Request) -> PageFailures | None:
        if (saved := request.meta.get(FAILURES_KEY)) is None:
            return None
        # Another worker or run counts time from another moment.
        to_wall, kind, tries, at, *more = saved
        return PageFailures(FailureKind[kind], tries, at + (to_wall - self._to_wall), *more)

    def _site_at(self, url: str) -> str | None:
        origin = origin_of(url)
        return self._site_of(origin.host) if origin else None

    def _is_stale_redirect(self, request: Request) -> bool:
        """Tell whether it has waited in the queue through a pause, or since an earlier run."""
        site = self._site_at(url) if (url := first_url(request)) else None
        since = self._paused_at.get(site or "", self._began)
        return self._learns and is_redirect_from_before(request, since)

    def _site_that_blocks(self, request: Request, site: str, result: DownloadResult) -> str | None:
        """Return the site that has sent the request to a block page on another host."""
        url = first_url(request) if result.failure and result.failure.is_ban else None
        first = self._site_at(url) if url else None
        return first if first != site and not self._limits.of(site).has_served else None

    def _prepare(
        self,
        request: Request,
        end: Response | Exception,
        state: RequestState,
        result: DownloadResult,
        outcome: Outcome,
    ) -> FailurePlan:
        """Tell Scrapy's middlewares what to do, before they see the failure."""
        meta, action, kind = request.meta, outcome.action, result.failure
        # Another worker could take it from a shared queue before it has heard of the pause.
        wait = max(outcome.page_wait, outcome.pause if self._is_queue_shared else 0.0)
        if kind is None or (state.is_scheduled and self._is_handled(request, result.status)):
            return FailurePlan(page_wait=wait)
        is_deferred = action is Action.DEFER or (kind.is_block_page and self._learns)
        goes_back = action in _GOING_BACK
        if goes_back and not self._may_repeat(request, end, state):
            action, goes_back = Action.DELIVER, False
        elif failures := outcome.failures:
            meta[ROLE_KEY] = Role.REPEAT.value
            meta[FAILURES_KEY] = self._to_wall, failures.kind.name, *failures[1:]
        if goes_back or is_deferred:
            meta.setdefault(RETRY_META_KEY, {key: meta[key] for key in _LEFT_TO_US if key in meta})
            meta.update(_LEFT_TO_US)
            if not (_is_harmless(request, state) or result.status == 429):
                # The site may have carried it out, so it is sent no more often than Scrapy would.
                meta["retry_times"] = meta.get("retry_times", 0) + 1
        elif outcome.spent_retries:
            meta["retry_times"] = meta.get("retry_times", 0) + outcome.spent_retries
        return FailurePlan(action, wait, kind if goes_back or is_deferred else None, result.status)

    def _is_handled(self, request: Request, status: int) -> bool:
        """Tell whether the spider has asked for responses with this status."""
        meta, settings = request.meta, self._crawler.settings
        # Asking for every error is not asking for a challenge that looks like a page.
        is_error = status >= 400
        if meta.get("handle_httpstatus_all"):
            return is_error
        if "handle_httpstatus_list" in meta:
            return status in meta["handle_httpstatus_list"]
        allowed = map(int, settings.getlist("HTTPERROR_ALLOWED_CODES"))
        handled = getattr(self._crawler.spider, "handle_httpstatus_list", allowed)
        return (is_error and settings.getbool("HTTPERROR_ALLOW_ALL")) or status in handled

    def _may_repeat(self, request: Request, end: Response | Exception, state: RequestState) -> bool:
        meta, settings = request.meta, self._crawler.settings
        if meta.get(RETRY_META_KEY, meta).get("dont_retry"):
            return False
        if _is_harmless(request, state) or (isinstance(end, Response) and end.status == 429):
            return True
        most = meta.get("max_retry_times")
        most = settings.getint("RETRY_TIMES") if most is None else most
        if not settings.getbool("RETRY_ENABLED") or meta.get("retry_times", 0) >= most:
            return False
        if isinstance(end, Response):
            return end.status in map(int, settings.getlist("RETRY_HTTP_CODES"))
        return isinstance(end, tuple(map(load_object, settings.getlist("RETRY_EXCEPTIONS"))))

    # After the middlewares

    def goes_back_after(self, request: Request, error: Exception, state: RequestState) -> bool:
        plan: FailurePlan = state.outcome or FailurePlan()
        goes_back = plan.action in (*_GOING_BACK, Action.DEFER)
        if goes_back and not isinstance(error, CloseSpider | RobotsRefusal):
            return True
        if state.outcome or (isinstance(error, RobotsRefusal) and error.is_passing):
            self.redirects.failed(request)
        _restore_meta(request)
        _forget(request)
        return False

    def settle(
        self, request: Request, result: Response | Request | None, state: RequestState
    ) -> Response | Request | Refuse:
        plan: FailurePlan | None = state.outcome
        if plan:
            _restore_meta(request)
            if not isinstance(result, Request) and self._still_fails(request, result, state):
                return self._settle_failure(request, result, state)
        assert result is not None
        if isinstance(result, Response):
            if plan:
                self.redirects.failed(request)
            # A control has no plan even when it fails.
            elif CONTROL_KEY not in request.meta:
                self.redirects.served(request)
            _forget(request)
            return result
        _restore_meta(result)
        if plan:
            self._put_off(result, plan.page_wait)
        if self._paces and result.meta.get("redirect_times") != request.meta.get("redirect_times"):
            return self.redirects.follow(request, result, is_scheduled=state.is_scheduled)
        return result

    def _still_fails(
        self, request: Request, response: Response | None, state: RequestState
    ) -> bool:
        """A middleware, or a browser, may have got the page after all."""
        kind = state.outcome.kind
        if response is None or kind is None:
            return kind is not None
        is_spiders = kind is FailureKind.BAN_PAGE
        return self._reader.failure_in(request, response, is_spiders=is_spiders) is not None

    def _settle_failure(
        self, request: Request, response: Response | None, state: RequestState
    ) -> Response | Request | Refuse:
        action, wait, kind, _ = state.outcome
        self.redirects.failed(request)
        if action is Action.DEFER and (response is None or not kind.is_block_page):
            _forget(request)
            detail = "many pages in a row have failed, while only the site's cache has answered"
            return Refuse(Reason(cause_of(kind)), detail, is_passing=True)
        if response is None or action in (Action.REQUEUE, Action.REQUEUE_IF_SERVED):
            return self._repeat(request, kind, wait, is_scheduled=state.is_scheduled)
        if action is Action.ASK_ERRBACK:
            self._watch_errback(request)
            return response
        _forget(request)
        if request.meta.get("dont_retry") and response.status >= 400:
            return response
        detail = f"the site answers with {describe(kind, response)} (waiting may not help)"
        return Refuse(Reason.BLOCKED, detail, is_passing=True)

    def _repeat(
        self, request: Request, kind: FailureKind, wait: float, *, is_scheduled: bool
    ) -> Request:
        self._log.requeued(kind)
        again = repeat_of(before_redirects(request), is_scheduled=is_scheduled)
        # Behind the site's other pages, which show whether it is this page that is at fault.
        again.priority -= 1
        again.meta.pop("cached_response", None)
        self._put_off(again, wait)
        return again

    def _put_off(self, request: Request, seconds: float) -> None:
        if seconds:
            # Rounded, as requests that wait until the same time share a lane of the queue.
            request.meta[NOT_BEFORE_KEY] = ceil((self._wall() + seconds) * 20) / 20

    # Asking the site, and the spider

    async def _send_control(self, site: str, limit: Limit, control: Any) -> None:
        url, headers, meta = control
        kept = {key: meta[key] for key in meta if not str(key).startswith(_NOT_FOR_CONTROLS)}
        # Without its home, a page on another site's host would get the user's secrets.
        kept |= {key: meta[key] for key in (TOKEN_KEY, HOME_KEY) if key in meta}
        try:
            self._log.control_sent()
            request = Request(url, headers=headers, meta=kept | _CONTROL_META, dont_filter=True)
            await self._engine.download(request)
        except Exception as error:
            logger.debug("The control for %r ended with %r", site, error)
        finally:
            limit.control_ended()
            self._wake(site)

    def _watch_errback(self, request: Request) -> None:
        """Send what the errback yields as the next probe, or else put the page back."""
        errback = request.errback
        assert errback
        again = repeat_of(before_redirects(request), is_scheduled=True)
        again.meta.pop("cached_response", None)
        _forget(request)

        async def watched(failure: Failure) -> AsyncIterator[Any]:
            request.errback, has_request = errback, False
            try:
                output = errback(failure)
                if not isasyncgen(output):
                    output = as_async_generator(arg_to_iter(await ensure_awaitable(output)))
                async for each in output:
                    if isinstance(each, Request):
                        each.meta[ROLE_KEY], has_request = Role.LOGIN.value, True
                    if not isinstance(each, Failure):
                        yield each
            finally:
                if not has_request:
                    self._engine.crawl(again)

        request.errback = watched

    # As a source of work

    def continue_work(self) -> bool:
        """Keep a worker open until it could have heard that a filtered redirect was blocked."""
        if is_waiting := self._now() < self.redirects.undecided_until:
            self._alarm.set(self.redirects.undecided_until)
        return is_waiting

    def close(self) -> None:
        self._alarm.cancel()
        self.redirects.close()

    def finish(self) -> bool:
        return False


def _is_harmless(request: Request, state: RequestState) -> bool:
    # A POST to a service only asks it for the page.
    return request.method in ("GET", "HEAD") or state.site_url != request.url


def _control_for(request: Request, response: Response) -> tuple[str, Any, dict[str, Any]] | None:
    """Return how to ask for a served page again, if that is harmless."""
    meta = request.meta
    if request.method != "GET" or len(response.body) > _LARGEST_CONTROL:
        return None
    if not _NO_CONTROL_KEYS.isdisjoint(meta) or CONTROL_KEY in meta:
        return None
    kept = {
        key: value for key, value in meta.items() if type(value) in _KEPT_TYPES or key == HOME_KEY
    }
    return request.url, request.headers, kept


def _restore_meta(request: Request) -> None:
    meta = request.meta
    if (before := meta.pop(RETRY_META_KEY, None)) is not None:
        for key in _LEFT_TO_US:
            meta.pop(key, None)
        meta.update(before)


def _forget(request: Request) -> None:
    """Spiders copy meta to their next requests, which must not inherit this one's failures."""
    meta = request.meta
    for key in _OUR_KEYS:
        meta.pop(key, None)
