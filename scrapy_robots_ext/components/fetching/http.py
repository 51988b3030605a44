"""One attempt to download a robots.txt, or tdmrep.json, through the Scrapy engine."""

from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure as TwistedFailure
from w3lib.url import safe_url_string

from ...decisions.outcomes import (
    CHALLENGE_HEADERS,
    MAX_REDIRECTS,
    REDIRECTS,
    Answer,
    Failure,
    Source,
    source_of,
)
from ...formats.records import MAX_SIZE
from ...formats.robotstxt import is_robots_txt
from ...formats.text import printable
from ...formats.unpack import is_gzip, unpack
from ...formats.urls import origin_of, resolve
from ..compat.engine import Engine, Send
from ..compat.requests import NAME_ERRORS, REFUSED_ERRORS, header
from ..exceptions import Disallowed
from ..marks import FETCH_KEY
from .route import Route, for_fetch

_LIVE, _REPLAY = "live", "replay"
# Never asked for. When a server sends one anyway, Scrapy unpacks it, whole or not at all.
_OTHER_ENCODINGS = ("br", "deflate", "zstd")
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


class RobotsHttp:
    def __init__(self, crawler: Crawler, engine: Engine, timeout: float) -> None:
        self._crawler = crawler
        self._engine = engine
        self._timeout = timeout
        self._received: dict[Request, int] = {}
        self._downloads: set[Deferred[Response]] = set()

    async def get(self, url: str, route: Route, *, replay: bool = False) -> Answer | Failure:
        """Download the file or, with `replay`, read it from Scrapy's HTTP cache."""
        settings, stats = self._crawler.settings, self._crawler.stats
        retries = settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0
        while True:
            stats.inc_value(f"{_stats_of(url)}/request_count")
            try:
                return await self._follow(url, route, _REPLAY if replay else _LIVE)
            except Disallowed:
                return Answer(Source.NO_FILE, 0, url)
            except Exception as error:
                if not isinstance(error, IgnoreRequest):
                    stats.inc_value(f"{_stats_of(url)}/exception_count/{type(error)}")
                is_unresolved = isinstance(error, NAME_ERRORS)
                if is_unresolved and (retries := retries - 1) >= 0:
                    continue
                detail = printable(f"{type(error).__name__}: {error}".removesuffix(": "))
                # A proxy that refuses says nothing of the site.
                is_refused = isinstance(error, REFUSED_ERRORS) and "proxy" not in route["meta"]
                return Failure(detail[:300], None, is_unresolved or replay, is_refused)

    async def _follow(self, url: str, route: Route, mode: str) -> Answer | Failure:
        time_left = self._timeout
        visited = [url]
        stats = _stats_of(url)
        # Any other file is subject to robots.txt and the pace, like a page.
        meta = _META | {FETCH_KEY: mode, "dont_obey_robotstxt": is_robots_txt(url)}
        while True:
            if self._engine.is_closing or time_left <= 0:
                return Failure("the redirects took longer than ROBOTS_TIMEOUT")
            arguments = for_fetch(route, url)
            request = Request(
                url,
                NO_CALLBACK,
                headers=arguments["headers"] | {"Accept-Encoding": b"gzip"},
                meta=arguments["meta"] | meta | {"download_timeout": time_left},
                dont_filter=True,
            )
            response = await self._engine.download(request)
            time_left -= request.meta.get("download_latency", 0)
            outcome = self._outcome(response)
            if mode is _LIVE and self._engine.cache and not isinstance(outcome, Failure):
                self._engine.cache.save(request, response)
            if isinstance(outcome, str):
                if origin_of(outcome) and outcome not in visited and len(visited) <= MAX_REDIRECTS:
                    visited.append(url := outcome)
                    continue
                outcome = Answer(Source.NO_FILE, response.status, visited[0])
            self._crawler.stats.inc_value(f"{stats}/response_count")
            self._crawler.stats.inc_value(f"{stats}/response_status_count/{response.status}")
            return outcome

    def _outcome(self, response: Response) -> Answer | Failure | str:
        """Return what the response means, or where it redirects to."""
        status = response.status
        if any(header(response, name).strip().lower() == "challenge" for name in CHALLENGE_HEADERS):
            return Failure(f"a bot challenge with HTTP {status}", status)
        if status in REDIRECTS and (location := response.headers.get("Location")):
            try:
                return resolve(response.url, safe_url_string(location)) or ""
            except ValueError:
                return ""
        source = source_of(status)
        if source is None:
            return Failure(f"HTTP {status}", status)
        if source is not Source.FILE:
            return Answer(source, status, response.url)
        if (encoding := header(response, "Content-Encoding").lower()) in _OTHER_ENCODINGS:
            return Failure(f"it is packed as {encoding}, which was not asked for")
        return Answer(source, status, response.url, response.body)

    def at_gate(self, request: Request) -> Response | None:
        # DEFAULT_REQUEST_HEADERS may have added one.
        request.headers.pop("Cookie", None)
        if request.meta[FETCH_KEY] == _LIVE:
            return None
        response = self._engine.cache.load(request) if self._engine.cache else None
        if response is None:
            raise IgnoreRequest("it is not in the HTTP cache")
        response.flags.append("cached")
        return _within_limit(request, response)

    async def send(self, send: Send, request: Request) -> Response:
        """Download in a way that stops at the size limit, and that `abort` can end."""
        if self._engine.is_closing:
            raise IgnoreRequest("the crawl is closing")
        # Connected only meanwhile, as the signal comes for every piece of every page.
        if not self._received:
            self._crawler.signals.connect(self._count, signals.bytes_received)
        self._received[request] = 0
        download: Deferred[Response] = deferred_from_coro(send(request))
        self._downloads.add(download)
        download.addErrback(self._failed)
        try:
            return _within_limit(request, await maybe_deferred_to_future(download))
        finally:
            self._downloads.remove(download)
            del self._received[request]
            if not self._received:
                self._crawler.signals.disconnect(self._count, signals.bytes_received)

    def abort(self) -> None:
        for download in list(self._downloads):
            download.cancel()

    def _failed(self, failure: TwistedFailure) -> Any:
        if self._engine.is_closing:
            raise IgnoreRequest("the crawl is closing")
        return failure

    def _count(self, data: bytes, request: Request) -> None:
        if request in self._received:
            self._received[request] += len(data)
            if self._received[request] > MAX_SIZE:
                raise StopDownload(fail=False)


def _stats_of(url: str) -> str:
    return "robotstxt" if is_robots_txt(url) else "robots/tdmrep"


def _within_limit(request: Request, response: Response) -> Response:
    """Unpack just past the size limit, before Scrapy's middleware would unpack it all."""
    is_file = source_of(response.status) is Source.FILE
    encoding = header(response, "Content-Encoding").lower()
    if is_file and encoding in _OTHER_ENCODINGS:
        request.meta["download_maxsize"] = MAX_SIZE
        return response
    response.headers.pop("Content-Encoding", None)
    if not (is_file and is_gzip(response.body)):
        return response
    content = bytearray()
    for piece in unpack(response.body):
        content += piece
        if len(content) > MAX_SIZE:
            break
    return response.replace(body=bytes(content))
