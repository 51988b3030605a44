"""Downloads a robots.txt, or tdmrep.json, through Scrapy's engine and the user's middlewares."""

import re
from typing import NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.http.request import NO_CALLBACK

from ..compat.engine import Download, Engine
from ..exceptions import Disallowed, RobotsRefusal
from ..formats.robotstxt import is_robots_txt
from ..formats.text import printable
from ..formats.urls import origin_of
from ..logs.stats import Stats
from ..meta_keys import FETCH_KEY
from ..policy.files import MAX_REDIRECTS, FetchFailure, FileResponse, Source, source_of
from .attempt import Attempt, MiddlewareWatchdog
from .responses import is_refused, is_unresolved, meaning_of, tls_fault, unpacked
from .route import Route, for_fetch

_META = {
    "is_robotstxt_request": True,
    "allow_offsite": True,
    "dont_merge_cookies": True,
    # Retries, redirects, the cache and the size limit all follow RFC 9309 here, not Scrapy.
    "dont_retry": True,
    "dont_redirect": True,
    "dont_cache": True,
    "download_maxsize": 0,
    "download_warnsize": 0,
    "download_fail_on_dataloss": True,
}
_looks_like_the_file = re.compile(rb"user-agent\s*:|tdm-reservation", re.IGNORECASE).search


class FetchResult(NamedTuple):
    """What one download of a file gave."""

    outcome: FileResponse | FetchFailure
    # The origin was asked with an Authorization header, whoever added it.
    had_login: bool = False


class FileClient:
    """Follows a file's redirects as RFC 9309 says, and reads the site's own response."""

    def __init__(self, crawler: Crawler, engine: Engine, timeout: float) -> None:
        self._crawler = crawler
        self._stats = Stats(crawler.stats)
        self._engine = engine
        self._timeout = timeout

    async def get(
        self, url: str, route: Route, watchdog: MiddlewareWatchdog, *, replay: bool = False
    ) -> FetchResult:
        """Download the file or, with `replay`, read it from Scrapy's HTTP cache."""
        settings, stats = self._crawler.settings, self._stats
        retries = settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0
        while True:
            stats.inc_value(f"{_stats_of(url)}/request_count")
            attempt = Attempt(self._timeout, watchdog, replay)
            try:
                return FetchResult(await self._follow(url, route, attempt), attempt.has_sent_login)
            except Disallowed:
                return FetchResult(FileResponse(Source.NO_FILE, 0, url))
            except Exception as error:
                if not isinstance(error, IgnoreRequest):
                    stats.inc_value(f"{_stats_of(url)}/exception_count/{type(error)}")
                if not is_unresolved(error) or (retries := retries - 1) < 0:
                    return FetchResult(_failure(error, attempt))
            finally:
                # Its requests point back at it, and Scrapy counts a response while it lives.
                attempt.request = attempt.result = None

    async def at_gate(self, go_on: Download, request: Request) -> Response | Request:
        """See a fetch after the last middleware, and serve it from the cache if it is a replay."""
        attempt: Attempt = request.meta[FETCH_KEY]
        attempt.request = request
        attempt.has_sent_login |= not attempt.redirects and "Authorization" in request.headers
        # DEFAULT_REQUEST_HEADERS may have added one.
        request.headers.pop("Cookie", None)
        if not attempt.is_replay:
            with attempt.watchdog.past_middlewares():
                return await go_on(request)
        response = self._engine.cache.load(request) if self._engine.cache else None
        if response is None:
            raise IgnoreRequest("it is not in the HTTP cache")
        response.flags.append("cached")
        return unpacked(response)

    async def _follow(
        self, url: str, route: Route, attempt: Attempt
    ) -> FileResponse | FetchFailure:
        visited = [url]
        stats = _stats_of(url)
        # Any other file is subject to robots.txt and the pace, like a page.
        meta = _META | {FETCH_KEY: attempt, "dont_obey_robotstxt": is_robots_txt(url)}
        while not self._engine.is_cut_off:
            arguments = for_fetch(route, url)
            request = attempt.request = Request(
                url,
                NO_CALLBACK,
                headers=arguments["headers"] | {"Accept-Encoding": b"gzip"},
                meta=arguments["meta"] | meta | {"download_timeout": self._timeout},
                dont_filter=True,
            )
            request_url = request.url
            response = await self._download(request, attempt)
            if response.url == attempt.request.url != request_url:
                # A middleware has changed the URL, and may have put a key in it.
                response = response.replace(url=url)
            outcome = meaning_of(response)
            if self._engine.cache and not (attempt.is_replay or isinstance(outcome, FetchFailure)):
                self._engine.cache.save(_without_secrets(request), response)
            if isinstance(outcome, str):
                if origin_of(outcome) and outcome not in visited and len(visited) <= MAX_REDIRECTS:
                    visited.append(url := outcome)
                    attempt.redirects += 1
                    continue
                outcome = FileResponse(Source.NO_FILE, response.status, visited[0])
            self._stats.inc_value(f"{stats}/response_count")
            self._stats.inc_value(f"{stats}/response_status_count/{response.status}")
            return outcome
        return FetchFailure("the crawl is closing")

    async def _download(self, request: Request, attempt: Attempt) -> Response:
        """Return the site's response, even where a middleware has dropped it or made one up."""
        attempt.result = None
        try:
            with attempt.watchdog.in_downloader(is_tdmrep=not request.meta["dont_obey_robotstxt"]):
                response = await self._engine.download(request)
        except IgnoreRequest as error:
            # Scrapy leaves an error in a reference cycle, so its frames must hold no response.
            error.__traceback__ = None
            dropped = None if isinstance(error, RobotsRefusal) else attempt.result
            if isinstance(dropped, Response) and _is_sites_own(dropped, request.url):
                return dropped
            raise
        # A middleware may truly have got it by another way.
        if isinstance(attempt.result, Exception) and not _looks_like_the_file(response.body):
            del response
            raise attempt.result.with_traceback(None)
        return response


def _is_sites_own(dropped: Response, url: str) -> bool:
    """A middleware may drop a response for being a ban, or the error of a scraping API."""
    is_page = isinstance(dropped, HtmlResponse) and not _looks_like_the_file(dropped.body)
    source = source_of(dropped.status)
    may_be_ban = source is Source.FORBIDDEN or (source is Source.FILE and is_page)
    return dropped.url == url and not may_be_ban


def _stats_of(url: str) -> str:
    return "robotstxt" if is_robots_txt(url) else "robots/tdmrep"


def _without_secrets(request: Request) -> Request:
    headers = request.headers.copy()
    for name in ("Authorization", "Proxy-Authorization"):
        headers.pop(name, None)
    return request.replace(headers=headers)


def _failure(error: Exception, attempt: Attempt) -> FetchFailure:
    meta = attempt.request.meta if attempt.request else {}
    proxy = meta.get("proxy") or ""
    # With a latency, headers have arrived, so the handshake was over.
    fault = None if "download_latency" in meta else tls_fault(error)
    if fault:
        detail = f"the TLS handshake failed: {fault}"
    elif isinstance(error, RobotsRefusal):
        detail = str(error)
    else:
        detail = f"{type(error).__name__}: {error}".removesuffix(": ")
    detail = printable(f"through its proxy, {detail}" if proxy else detail)[:300]
    # Neither a proxy that is down nor the target of a redirect says that the site is gone.
    is_site = not (proxy or attempt.redirects)
    is_sites_tls = not (proxy.startswith("https:") or attempt.redirects)
    is_final = (is_site and is_unresolved(error)) or (is_sites_tls and fault is not None)
    return FetchFailure(detail, None, is_final or attempt.is_replay, is_site and is_refused(error))
