"""Takes the pages of one site's sitemaps to the feeder, and from there to the scheduler."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any

from scrapy import Request
from scrapy.http import Response, TextResponse

from ..fetch.route import Route, for_page
from ..formats.sitemap.entry import SitemapEntry
from ..formats.text import printable
from ..formats.urls import Origin, bare, origin_of
from ..logs import logger
from .discovery import Sitemap
from .download import File
from .feeder import Feeder
from .hooks import Page, Seeding
from .requests import SeedRequests
from .scheduling import Scheduling
from .tools import Tools
from .walk import Walk

# With fewer pages waiting than this, the rest of a site's sitemap is read first, and quickly.
_LOW = 100


class Seeds:
    """What every site's seeds go through."""

    def __init__(
        self,
        tools: Tools,
        hooks: Seeding,
        requests: SeedRequests,
        scheduling: Scheduling,
        site_of: Callable[[str], str],
        queued: Callable[[str], int],
    ) -> None:
        self.tools = tools
        self.hooks = hooks
        self.requests = requests
        self.scheduling = scheduling
        self.site_of = site_of
        self.queued = queued
        self.feeder = Feeder(tools.spool, queued, self._send)
        self.numbers = count()
        # The sitemaps that are being read, or whose pages are waiting.
        self.sources: dict[int, Source] = {}

    def _send(self, page: tuple[int, str, Any]) -> None:
        number, url, data = page
        self.sources[number].send(url, SitemapEntry.from_data(data))


class SeededSite:
    def __init__(
        self,
        seeds: Seeds,
        origin: Origin,
        route: Route,
        on_seeded: Callable[["SeededSite"], None],
        key: str,
    ) -> None:
        # What workers claim: the origin's URL, or that of a linked sitemap which is read alone.
        self.key = key
        self._seeds = seeds
        self._on_seeded = on_seeded
        self.origin = origin
        self.route = route
        self.walk = Walk(seeds.tools, origin, route, self)
        self.has_begun = self.has_pages = False
        self.next_try = 0.0
        self.open_sources = 0
        self._is_told = False

    def wants(self, host: str, later: Callable[[], None]) -> bool:
        site, feeder = self._seeds.site_of(host), self._seeds.feeder
        if self._seeds.hooks.reads_ahead or site not in feeder.waiting:
            return True
        feeder.when_empty(site, later)
        return False

    def taker(self, sitemap: Sitemap, file: File) -> "Source":
        self._is_told = False
        return Source(self._seeds, self, sitemap.url, file)

    async def ended(self) -> None:
        try:
            for watcher in self._seeds.hooks.watchers:
                await watcher.read(self.origin.url, is_whole=self.walk.is_whole)
        finally:
            self._is_told = True
            self.check_seeded()

    def check_seeded(self) -> None:
        if self._is_told and self.walk.has_ended and not self.open_sources:
            self._on_seeded(self)


class Source:
    """One sitemap, until the last of its pages is with the scheduler."""

    def __init__(self, seeds: Seeds, site: SeededSite, url: str, file: File) -> None:
        self._seeds = seeds
        self._site = site
        self._tally = site.walk.tally
        self._url = url
        self._file = file
        self._number = next(seeds.numbers)
        self._waiting = 0
        self._last_fed: str | None = None
        self._is_done: bool | None = None
        seeds.sources[self._number] = self
        site.open_sources += 1

    async def listed(self, entries: list[SitemapEntry]) -> None:
        for watcher in self._seeds.hooks.watchers:
            await watcher.listed(self._site.origin.url, entries)

    async def take(self, pages: list[Page]) -> None:
        seeds, wanted = self._seeds, []
        for page in pages:
            if why := seeds.requests.why_not(page[0]):
                self._tally.skip(why)
            else:
                wanted.append(page)
        self._site.has_pages = self._site.has_pages or bool(wanted)
        for watcher in seeds.hooks.watchers:
            wanted = await watcher.choose(self._site.origin.url, wanted)
        by_origin = defaultdict(list)
        for url, entry in wanted:
            by_origin[origin_of(url)].append((self._number, url, entry.to_data()))
        for origin, rows in by_origin.items():
            assert origin
            self._last_fed = seeds.site_of(origin.host)
            seeds.feeder.add(self._last_fed, rows)
            self._waiting += len(rows)

    def is_waited_for(self) -> bool:
        waiting = self._seeds.feeder.waiting
        return self._seeds.hooks.reads_ahead or waiting.get(self._last_fed or "", 0) < _LOW

    def close(self, *, is_done: bool) -> None:
        self._is_done = is_done
        self._end_if_seeded()

    def send(self, url: str, entry: SitemapEntry) -> None:
        try:
            for request in self._requests(url):
                self._schedule(request, entry)
        except Exception:
            self._tally.skip("error")
            logger.exception("The seed %s could not be scheduled.", printable(url))
        self._waiting -= 1
        self._end_if_seeded()

    @cached_property
    def _response(self) -> Response:
        url, request = self._file.url, Request(self._file.url, meta={"depth": 0})
        return TextResponse(url, headers=self._file.headers, encoding="utf-8", request=request)

    def _requests(self, url: str) -> list[Request]:
        try:
            requests = self._seeds.requests.make(url, self._response)
        except ValueError:
            self._tally.skip("malformed")
            return []
        self._tally.skip("by_rule", not requests)
        return requests

    def _schedule(self, request: Request, entry: SitemapEntry) -> None:
        seeds, route = self._seeds, for_page(self._site.route, request.url)
        for key, value in route["meta"].items():
            request.meta.setdefault(key, value)
        for name, text in route["headers"].items():
            request.headers.setdefault(name, text)
        seeds.scheduling.mark(request, entry, bare(self._site.origin.host))
        for watcher in seeds.hooks.watchers:
            if (prepared := watcher.prepare(request, entry)) is None:
                return
            request = prepared
        self._tally.count("seeds")
        seeds.tools.engine.crawl(request)

    def _end_if_seeded(self) -> None:
        if self._is_done is not None and not self._waiting:
            del self._seeds.sources[self._number]
            if self._is_done:
                self._seeds.tools.seen.done.add((bare(self._site.origin.host), self._url))
            self._site.open_sources -= 1
            self._site.check_seeded()
