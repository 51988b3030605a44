"""Puts a request that its site refused back in the queue, with its retries unspent.

The response still passes the downloader middlewares, which count it and take its cookies. Only
Scrapy's retries and its HTTP cache are told to leave it alone.
"""

from collections.abc import Callable
from math import ceil

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ..compat.requests import repeat_of
from ..inflight import RequestState
from ..logs.stats import Stats
from ..meta_keys import NOT_BEFORE_KEY, RETRY_META_KEY, is_own_fetch
from ..settings import uses_scrapy_redis
from . import AS_USUAL, REFUSING_STATUSES, Action, Outcome
from .learning import Learning

_SHIELD = {"dont_retry": True, "dont_cache": True}


class Requeue:
    def __init__(
        self,
        crawler: Crawler,
        wall: Callable[[], float],
        stats: Stats,
        learning: Learning,
        *,
        paces: bool,
    ) -> None:
        self._learning = learning
        self._paces = paces
        self._crawler = crawler
        self._stats = stats
        self._wall = wall
        self._is_queue_shared = uses_scrapy_redis(crawler.settings)

    def learn(self, request: Request, response: Response, state: RequestState) -> None:
        outcome = self._learning.learn(request, response, state.turn, state.site_url)
        # One that went in spite of a wait would do so again at once, if it were put back.
        if outcome is not AS_USUAL and self._paces and state.turn and not state.has_skipped_a_wait:
            state.outcome = self._prepare(
                request, response.status, outcome, has_callback=state.is_scheduled
            )

    def restore_meta(self, request: Request) -> None:
        unshield(request)

    def _prepare(
        self, request: Request, status: int, outcome: Outcome, *, has_callback: bool
    ) -> Outcome:
        """Return the outcome as it will be carried out, before the middlewares see the response."""
        if outcome.action is Action.DELIVER:
            return outcome
        meta = request.meta
        is_wanted = has_callback and self._is_handled(request, status)
        if is_wanted or meta.get("dont_retry") or is_own_fetch(request):
            return outcome._replace(action=Action.DELIVER)
        meta[RETRY_META_KEY] = {key: meta[key] for key in _SHIELD if key in meta}
        meta.update(_SHIELD)
        return outcome

    def settle(
        self, request: Request, result: Response | Request, state: RequestState
    ) -> Response | Request:
        """Return what the engine is to get for what the middlewares returned."""
        outcome: Outcome = state.outcome
        is_refusal = isinstance(result, Response) and result.status in REFUSING_STATUSES
        if is_refusal and outcome.action is Action.REQUEUE:
            self._stats.inc_value("robots/rate_limit/requeued")
            result = repeat_of(request, is_scheduled=state.is_scheduled)
            # Behind the site's other pages, which show whether it is this page that is at fault.
            result.priority -= 1
            result.meta.pop("cached_response", None)
        if isinstance(result, Request):
            unshield(result)
            # Another worker could take it from a shared queue before it has heard of the pause.
            if wait := max(outcome.page_wait, outcome.pause if self._is_queue_shared else 0.0):
                # Rounded, as requests that wait until the same time share a lane of the queue.
                result.meta[NOT_BEFORE_KEY] = ceil((self._wall() + wait) * 20) / 20
        return result

    def _is_handled(self, request: Request, status: int) -> bool:
        """Tell whether HttpErrorMiddleware would let the response through to the callback."""
        meta, settings = request.meta, self._crawler.settings
        if meta.get("handle_httpstatus_all"):
            return True
        if "handle_httpstatus_list" in meta:
            return status in meta["handle_httpstatus_list"]
        allowed = map(int, settings.getlist("HTTPERROR_ALLOWED_CODES"))
        handled = getattr(self._crawler.spider, "handle_httpstatus_list", allowed)
        return settings.getbool("HTTPERROR_ALLOW_ALL") or status in handled


def unshield(request: Request) -> None:
    meta = request.meta
    if (before := meta.pop(RETRY_META_KEY, None)) is not None:
        for key in _SHIELD:
            meta.pop(key, None)
        meta.update(before)
