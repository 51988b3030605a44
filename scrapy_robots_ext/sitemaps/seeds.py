"""The path of a seed, from its entry in a sitemap to the downloader.

1. `SeedSource.take` gets a sitemap's pages, and drops those that no rule or listener wants.
2. `SeedScheduler.hold` leaves the rest with the feeder, until their site has room in the queue.
3. `SeedScheduler._send` has `SeedRequests` make each page's request, and hands it to the engine.
4. `SeedScheduler.enqueue` takes it into the scheduler, past `SeedDupeFilter`.
5. `SeedScheduler.dequeued` gives it its `sitemap_entry` as it leaves the queue.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from html import escape
from itertools import count
from typing import Any

from scrapy import Request, Spider
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.spiders import Rule

from ..allowed_domains import AllowedDomains
from ..compat.engine import Engine
from ..compat.scheduler import Ask, is_unfiltered
from ..compat.spiders import crawl_rules, request_of_rule
from ..fetch.route import Route, for_page
from ..formats.sitemap.entry import SitemapEntry
from ..formats.text import printable
from ..formats.urls import Origin, bare, origin_of
from ..logs import logger
from ..logs.stats import Stats
from ..meta_keys import CHOICES_KEY, SEED_KEY, TWIN_KEY, is_seed
from ..spool import Spool
from .discovery import may_seed
from .download import SitemapFile
from .duplicates import SeedDupeFilter
from .feeder import PageFeeder
from .hooks import ListedPage, SeedingHooks
from .options import SitemapOptions
from .reading import WalkStats

_ENTRY_KEY = "sitemap_entry"
# With fewer pages waiting than this, the rest of a site's sitemap is read first, and quickly.
_FEW_PAGES = 100


class SeedSource:
    """One sitemap, from its first page until its last is with the scheduler.

    Then it calls `on_seeded`, with whether a resumed job may skip the sitemap.
    """

    def __init__(
        self,
        scheduler: "SeedScheduler",
        hooks: SeedingHooks,
        origin: Origin,
        route: Route,
        stats: WalkStats,
        sitemap_url: str,
        file: SitemapFile,
        on_seeded: Callable[[bool], None],
    ) -> None:
        self._scheduler = scheduler
        self._hooks = hooks
        self.origin = origin
        self.route = route
        self.stats = stats
        self._url = sitemap_url
        self._file = file
        self._on_seeded = on_seeded
        self._waiting = 0
        self._last_site = ""
        # None until the sitemap has been read.
        self._is_done: bool | None = None
        self._number = scheduler.add_source(self)

    async def listed(self, entries: list[SitemapEntry]) -> None:
        for listener in self._hooks.listeners:
            await listener.listed(self.origin.url, self._url, entries)

    async def take(self, pages: list[ListedPage]) -> None:
        wanted = []
        for page in pages:
            if why := self._scheduler.requests.why_not(page[0]):
                self.stats.skip(why)
            else:
                wanted.append(page)
        self.stats.has_pages |= bool(wanted)
        for listener in self._hooks.listeners:
            wanted = await listener.choose(self.origin.url, self._url, wanted)
        by_origin = defaultdict(list)
        for page in wanted:
            by_origin[origin_of(page[0])].append(page)
        for origin, group in by_origin.items():
            assert origin
            self._last_site = self._scheduler.hold(self._number, origin.host, group)
            self._waiting += len(group)

    def is_waited_for(self) -> bool:
        waiting = self._scheduler.feeder.waiting
        return self._hooks.reads_ahead or waiting.get(self._last_site, 0) < _FEW_PAGES

    def close(self, *, is_done: bool) -> None:
        self._is_done = is_done
        self._end_if_seeded()

    def note_sent(self) -> None:
        self._waiting -= 1
        self._end_if_seeded()

    @cached_property
    def response(self) -> Response:
        """The sitemap's response without its body, for the hooks of a CrawlSpider's rules."""
        url, request = self._file.url, Request(self._file.url, meta={"depth": 0})
        return TextResponse(url, headers=self._file.headers, encoding="utf-8", request=request)

    def _end_if_seeded(self) -> None:
        if self._is_done is not None and not self._waiting:
            self._scheduler.remove_source(self._number)
            self._on_seeded(self._is_done)


class SeedScheduler:
    """Turns the pages of every site into seeds, and sees them into the scheduler and out of it.

    `our_queued` counts a site's requests in our own queue, and gives None under another queue.
    """

    def __init__(
        self,
        engine: Engine,
        spool: Spool,
        hooks: SeedingHooks,
        requests: "SeedRequests",
        duplicates: SeedDupeFilter,
        domains: AllowedDomains,
        stats: Stats,
        site_of: Callable[[str], str],
        our_queued: Callable[[str], int | None],
    ) -> None:
        self._engine = engine
        self._hooks = hooks
        self.requests = requests
        self._duplicates = duplicates
        self._domains = domains
        self._stats = stats
        self.site_of = site_of
        self._our_queued = our_queued
        self.feeder = PageFeeder(spool, self.queued, self._send)
        # A page in the spool names its sitemap by number.
        self._sources: dict[int, SeedSource] = {}
        self._numbers = count()
        # By site, the seeds that this process has queued, for a queue that cannot tell.
        self.enqueued: Counter[str] = Counter()

    def add_source(self, source: SeedSource) -> int:
        self._sources[number := next(self._numbers)] = source
        return number

    def remove_source(self, number: int) -> None:
        del self._sources[number]

    def queued(self, site: str) -> int:
        number = (self._hooks.queued or self._our_queued)(site)
        return self.enqueued[site] if number is None else number

    def hold(self, source: int, host: str, pages: list[ListedPage]) -> str:
        """Keep a host's pages until there is room for them, and return the host's site."""
        site = self.site_of(host)
        self.feeder.add(site, [(source, url, entry.to_data()) for url, entry in pages])
        return site

    def _send(self, held: tuple[int, str, Any]) -> None:
        number, url, data = held
        source, entry = self._sources[number], SitemapEntry.from_data(data)
        try:
            for request in self._requests_for(url, source):
                self._schedule(request, entry, source)
        except Exception:
            source.stats.skip("error")
            logger.exception("The seed %s could not be scheduled.", printable(url))
        source.note_sent()

    def _requests_for(self, url: str, source: SeedSource) -> list[Request]:
        try:
            requests = self.requests.make(url, source.response)
        except ValueError:
            source.stats.skip("malformed")
            return []
        source.stats.skip("by_rule", not requests)
        return requests

    def _schedule(self, seed: Request, entry: SitemapEntry, source: SeedSource) -> None:
        route, site, meta = for_page(source.route, seed.url), bare(source.origin.host), seed.meta
        for key, value in route["meta"].items():
            meta.setdefault(key, value)
        for name, text in route["headers"].items():
            seed.headers.setdefault(name, text)
        meta |= {SEED_KEY: site, _ENTRY_KEY: entry}
        if f"www.{site}" in self._domains and site not in self._domains:
            meta |= {"allow_offsite": True, TWIN_KEY: True}
        for listener in self._hooks.listeners:
            listener.prepare(seed, entry)
        source.stats.count("seeds")
        self._engine.crawl(seed)

    def keep_on_site(self, request: Request) -> None:
        """Drop a seed that redirects elsewhere. Scrapy lets `allow_offsite` and retries pass."""
        meta = request.meta
        # A middleware may send it elsewhere too, such as to a rendering service.
        if not is_seed(request) or (CHOICES_KEY in meta and "redirect_urls" not in meta):
            return
        origin = origin_of(request.url)
        if origin and not may_seed(origin.host, meta[SEED_KEY], self._domains):
            self._stats.inc_value("robots/sitemap/skipped/offsite")
            raise IgnoreRequest(f"A seed leads outside allowed_domains, to {origin.host!r}")

    def enqueue(self, enqueue: Ask, request: Request) -> bool:
        if is_unfiltered(request):
            self._duplicates.note_unfiltered(request)
        entry = request.meta.get(_ENTRY_KEY)
        if isinstance(entry, SitemapEntry):
            # The marshal queues keep built-in types alone.
            request.meta[_ENTRY_KEY] = entry.to_data()
        if not (is_queued := enqueue(request)):
            _unpack_entry(request)
        elif is_seed(request):
            self.enqueued[self._site(request)] += 1
        return is_queued

    def dequeued(self, request: Request) -> None:
        meta = request.meta
        if is_seed(request):
            site = self._site(request)
            self.enqueued[site] -= 1
            if self.enqueued[site] <= 0:
                del self.enqueued[site]
        elif isinstance(meta.get(_ENTRY_KEY), SitemapEntry) and (origin := origin_of(request.url)):
            # From a JOBDIR of version 1, which marked no seed.
            meta |= {SEED_KEY: bare(origin.host), TWIN_KEY: "allow_offsite" in meta}
        _unpack_entry(request)

    def _site(self, request: Request) -> str:
        origin = origin_of(request.url)
        return self.site_of(origin.host) if origin else ""


def _unpack_entry(request: Request) -> None:
    if isinstance(data := request.meta.get(_ENTRY_KEY), tuple | list):
        request.meta[_ENTRY_KEY] = SitemapEntry.from_data(data)


class SeedRequests:
    """Makes the request for a listed page: by `sitemap_rules`, or as a CrawlSpider's rule would."""

    def __init__(self, spider: Spider, options: SitemapOptions) -> None:
        self._spider = spider
        self._patterns = options.rules
        self._max_url_length = spider.settings.getint("URLLENGTH_LIMIT")
        self._failed: set[int] = set()

    def why_not(self, url: str) -> str | None:
        if self._patterns and not any(pattern.search(url) for pattern, _ in self._patterns):
            return "no_rule"
        return "too_long" if 0 < self._max_url_length < len(url) else None

    def make(self, url: str, sitemap: Response) -> list[Request]:
        """A rule's own hooks may drop the page, or make several requests of it."""
        for pattern, callback in self._patterns:
            if pattern.search(url):
                return [Request(url, callback)]
        return self._by_rule(url, sitemap)

    def _by_rule(self, url: str, sitemap: Response) -> list[Request]:
        rules = [each for each in enumerate(crawl_rules(self._spider)) if _goes_by_url(each[1])]
        if not rules:
            return [Request(url)]
        # Any extractor can be asked about a page that holds this one link.
        page = HtmlResponse(sitemap.url, body=f'<a href="{escape(url)}"></a>', encoding="utf-8")
        is_dropped = False
        for number, rule in rules:
            try:
                if not (links := rule.link_extractor.extract_links(page)):
                    continue
                if links := list(rule.process_links(links)):
                    made = (request_of_rule(self._spider, number, link) for link in links)
                    return [kept for each in made if (kept := rule.process_request(each, sitemap))]
                is_dropped = True
            except Exception as error:
                self._warn(number, url, error)
        return [] if is_dropped else [Request(url)]

    def _warn(self, number: int, url: str, error: Exception) -> None:
        if number not in self._failed:
            self._failed.add(number)
            logger.warning(
                "rules[%d] raised %s for the seed %s, so it does not handle such seeds. Its hooks "
                "get the sitemap's response, without a body. sitemap_rules can name a callback.",
                *(number, printable(repr(error)), printable(url)),
            )


def _goes_by_url(rule: Rule) -> bool:
    """False for a rule that asks where a link is, or what it says."""
    extractor = rule.link_extractor
    return not (
        getattr(extractor, "restrict_xpaths", None)
        or getattr(extractor, "restrict_text", None)
        or getattr(rule, "from_rules", None) is not None
    )
