"""Goes through one origin's sitemaps, no faster than their pages are wanted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from enum import Enum, auto
from time import monotonic
from typing import Any, Protocol

from scrapy import signals
from scrapy.crawler import Crawler

from ..allowed_domains import AllowedDomains
from ..fetch.route import Route
from ..formats.text import printable
from ..formats.urls import Origin, origin_of
from ..logs import logger
from ..policy.limiter import StallLimiter
from ..spool import Spool
from ..wiring import Wiring
from .discovery import Sitemap, SitemapFinder, SiteScope
from .download import (
    STALLS_AFTER,
    BadStatus,
    DownloadBudget,
    SitemapDownloader,
    SitemapFile,
    cause_of,
    is_passing,
)
from .hooks import Coverage
from .options import SitemapOptions
from .reading import PageSink, SitemapParser, WalkStats
from .tasks import BackgroundTasks, PriorityLock

MAX_DEPTH, MAX_INDEXES, MAX_SITEMAPS = 10, 1000, 100_000

# How many of one origin's sitemaps may be left to time out side by side.
_MAX_AT_ONCE = 16
_RANK_OF_GIVEN = -100


class WalkConsumer(Protocol):
    """What a walk works for: a site that is being seeded, or the command."""

    def wants(self, host: str, later: Callable[[], None]) -> bool:
        """Tell whether a host needs more pages. If not, call `later` when it does."""

    def open_sink(self, sitemap: Sitemap, file: SitemapFile) -> PageSink:
        """Return what is to receive this sitemap's pages."""

    async def ended(self) -> None:
        """Nothing is left to try, but for what is postponed."""


class WalkContext:
    """The state that all walks of one crawl share, so that memory is bounded across sites."""

    def __init__(self, crawler: Crawler, options: SitemapOptions, domains: AllowedDomains) -> None:
        wiring = Wiring.of(crawler)
        self.engine, self.site_rules = wiring.engine, wiring.site_rules
        self.routes = wiring.routes
        self.stats, self.is_new = wiring.reporter.stats, wiring.reporter.is_new
        self.options = options
        self.domains = domains
        self.spool = Spool()
        self.parse_lock = PriorityLock()
        self.tasks = BackgroundTasks(self.engine, self._close)
        self.budget = DownloadBudget(self.engine, crawler.signals)
        self.downloads = SitemapDownloader(self.engine, self.budget, self.spool)
        self.seen = SeenSitemaps()
        # Not as closing begins: the last responses still bring links for the spool.
        crawler.signals.connect(self.tasks.close, signals.spider_closed)

    def _close(self) -> None:
        self.downloads.close()
        self.spool.close()


class SitemapWalk:
    """Finds, downloads and reads the sitemaps of one origin, and those that their indexes name."""

    def __init__(
        self, context: WalkContext, origin: Origin, route: Route, consumer: WalkConsumer
    ) -> None:
        self._context = context
        self._origin = origin
        self._route = route
        self._consumer = consumer
        self._scope = SiteScope(origin.host, context.domains)
        self._finder = SitemapFinder(
            context.site_rules, context.options, self._scope, origin, route
        )
        self._pending = SitemapQueue(context.spool, origin.url)
        self._running = self._indexes = self._sitemaps = 0
        self.stats = WalkStats(context.stats, origin.url)
        # What a passing cause kept from being read, with that cause.
        self.postponed: dict[Origin | Sitemap, str] = {}
        self.has_ended = False
        self._may_guess = True

    @property
    def has_found(self) -> bool:
        return self._finder.has_found

    @property
    def coverage(self) -> Coverage:
        known = self.stats.coverage
        unread = {each.url for each in self.postponed if isinstance(each, Sitemap)}
        has_skipped = known.has_skipped or any(isinstance(each, Origin) for each in self.postponed)
        return Coverage(self.has_found, has_skipped, known.incomplete | unread)

    def add_folder(self, folder: str) -> bool:
        """Look for sitemaps on behalf of a start page too, and tell whether that is new."""
        if is_new := self._finder.add_folder(folder):
            self.has_ended = False
        return is_new

    def add_link(self, url: str) -> bool:
        """Try a sitemap that a start page links to, and tell whether that is new."""
        if is_new := self._finder.add_link(url):
            self.has_ended = False
        return is_new

    def try_again(self) -> None:
        postponed, self.postponed, self.has_ended = self.postponed, {}, False
        self._may_guess = True
        for each in postponed:
            if isinstance(each, Origin):
                self._finder.ask_again(each)
            else:
                self._pending.add([each])
        self.advance()

    def explain_nothing(self) -> str | None:
        causes = "; ".join(list(self.postponed.values())[:5])
        return causes or self.stats.explain_nothing(has_named=self._finder.has_named)

    def advance(self) -> None:
        """Start whatever can start."""
        if self._context.engine.is_closing or self.has_ended:
            return
        pending = self._pending
        while origin := self._finder.next_origin():
            self._start(self._discover(origin))
        for origin in list(pending.sizes):
            while origin in pending.sizes and pending.has_room(origin) and self._wants(origin):
                self._start_fetch(pending.pop(origin))
        if self._running or pending.sizes:
            return
        if self._may_guess and (guess := self._finder.next_guess()):
            self._start_fetch(guess)
        else:
            self.has_ended = True
            self._context.tasks.start(self._consumer.ended())

    def _wants(self, origin: Origin) -> bool:
        # A sitemap is taken to list pages of its own host, unless that is such as a CDN.
        host = origin.host if self._scope.has_pages_on(origin.host) else self._origin.host
        # Those of `sitemap_urls` may be of any site, and so wait for none.
        is_given = self._sitemaps < len(self._context.options.urls_by_origin.get(origin, ()))
        return is_given or self._consumer.wants(host, self.advance)

    def _start(self, step: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await step
            finally:
                self._running -= 1
                self.advance()

        self._running += 1
        self._context.tasks.start(run())

    def _start_fetch(self, sitemap: Sitemap) -> None:
        origin = origin_of(sitemap.url)
        assert origin
        self._sitemaps += 1
        self._pending.in_progress[origin] += 1
        self._start(self._fetch_and_read(sitemap, origin))

    async def _discover(self, origin: Origin) -> None:
        try:
            roots = await self._finder.named(origin)
            for root in roots:
                if root_origin := origin_of(root.url):
                    self._scope.sitemap_hosts.add(root_origin.host)
                else:
                    self.stats.skip("not_http")
            self._pending.add([root for root in roots if origin_of(root.url)])
        except Exception as error:
            self._finder.give_up(origin)
            if is_passing(error):
                self.postponed[origin] = cause_of(error)
            else:
                self.stats.faults.append(printable(cause_of(error)))

    async def _fetch_and_read(self, sitemap: Sitemap, origin: Origin) -> None:
        claimed: list[str] = []
        is_read = False
        try:
            if self._claim(sitemap, sitemap.url, claimed):
                stalls, downloads = self._pending.stalls[origin], self._context.downloads
                file = await downloads.get(sitemap.url, self._route, stalls, self.advance)
                try:
                    is_new = file.url == sitemap.url or self._claim(sitemap, file.url, claimed)
                    is_read = is_new and await self._read(sitemap, file)
                finally:
                    self._context.spool.drop_body(file.body)
        except Exception as error:
            self._failed(sitemap, error)
        finally:
            self._pending.in_progress[origin] -= 1
        for url in claimed:
            if sitemap in self.postponed:
                self._context.seen.release(self._scope.site, url)
            elif not is_read:
                self._context.seen.note_failed(self._scope.site, url)
        self._keep_within_limits(sitemap)

    def _claim(self, sitemap: Sitemap, url: str, claimed: list[str]) -> bool:
        if (state := self._context.seen.claim(self._scope.site, url)) is None:
            claimed.append(url)
        elif state is not SitemapState.FAILED:
            self._note_found(sitemap)
            self.stats.repeated(is_from_earlier_run=state is SitemapState.DONE)
        if (
            state is SitemapState.READ
            and sitemap.depth
            and self._context.is_new(self._scope.site, "repeats")
        ):
            logger.info("The sitemap %s is listed again. Each is read once.", printable(url))
        return state is None

    async def _read(self, sitemap: Sitemap, file: SitemapFile) -> bool:
        self.stats.count("read")
        if final := origin_of(file.url):
            self._scope.sitemap_hosts.add(final.host)
        sink, is_done = self._consumer.open_sink(sitemap, file), False
        context = self._context
        parser = SitemapParser(
            context.engine,
            context.spool,
            context.parse_lock,
            context.options,
            self._scope,
            self.stats,
            sitemap,
            file,
            sink,
            self._add_children,
        )
        try:
            if is_sitemap := await parser.run():
                self._note_found(sitemap)
            is_done = is_sitemap and parser.has_entries and not parser.is_index
        finally:
            sink.close(is_done=is_done)
        self._indexes += parser.is_index
        if not parser.has_entries:
            is_miss = sitemap.is_guess and not is_sitemap
            faults = self.stats.missed_guesses if is_miss else self.stats.faults
            faults.append(f"{printable(file.url)} gives no entries")
        return is_sitemap

    def _note_found(self, sitemap: Sitemap) -> None:
        if not sitemap.depth:
            self._finder.note_found(sitemap)

    def _add_children(self, children: list[Sitemap]) -> None:
        if children and children[0].depth > MAX_DEPTH:
            explanation = f"nested more than {MAX_DEPTH} indexes deep"
            self.stats.skip_and_warn("too_deep", children[0].url, explanation, len(children))
            self.stats.coverage.has_skipped = True
        else:
            self._pending.add(children)

    def _keep_within_limits(self, last: Sitemap) -> None:
        is_past = self._indexes > MAX_INDEXES or self._sitemaps >= MAX_SITEMAPS
        if is_past and (dropped := self._pending.clear()):
            explanation = f"past the limit of {MAX_INDEXES} indexes or {MAX_SITEMAPS} sitemaps"
            self.stats.skip_and_warn("too_many", f"those after {last.url}", explanation, dropped)
            self.stats.coverage.has_skipped = True

    def _failed(self, sitemap: Sitemap, error: Exception) -> None:
        cause = cause_of(error)
        fault = printable(f"{sitemap.url[:300]} was not read ({cause})")
        if is_passing(error, is_in_index=sitemap.depth > 0) or self._context.engine.is_closing:
            self.postponed[sitemap] = fault
            # One that robots.txt names and that gets a 502 may be dead, so guessing goes on.
            self._may_guess &= isinstance(error, BadStatus) and not sitemap.is_guess
        elif sitemap.is_guess:
            self.stats.missed_guesses.append(fault)
        else:
            self.stats.faults.append(fault)
            self.stats.coverage.incomplete.add(sitemap.url)
            self.stats.count("failed")
            logger.warning("The sitemap %s.", fault)


class SitemapQueue:
    """A walk's sitemaps that have yet to be downloaded, in the spool.

    Each origin has a queue of its own, so that one which is slow or paced holds up no other. After
    those of `sitemap_urls` come the deepest, so that pages arrive before the last index.
    """

    def __init__(self, spool: Spool, name: str) -> None:
        self._spool = spool
        self._name = name
        self.sizes: dict[Origin, int] = {}
        self.in_progress: Counter[Origin] = Counter()
        self.stalls: defaultdict[Origin, StallLimiter[int]] = defaultdict(
            lambda: StallLimiter(monotonic, STALLS_AFTER)
        )

    def add(self, sitemaps: list[Sitemap]) -> None:
        groups = defaultdict(list)
        for sitemap in sitemaps:
            origin = origin_of(sitemap.url)
            assert origin
            groups[origin, _RANK_OF_GIVEN if sitemap.is_given else -sitemap.depth].append(sitemap)
        for (origin, rank), group in groups.items():
            self._spool.push(self._queue_name(origin), group, rank)
            self.sizes[origin] = self.sizes.get(origin, 0) + len(group)

    def has_room(self, origin: Origin) -> bool:
        """One goes at a time, and two more for each that has stalled."""
        return self.in_progress[origin] < min(
            1 + 2 * len(self.stalls[origin].stalled), _MAX_AT_ONCE
        )

    def pop(self, origin: Origin) -> Sitemap:
        sitemap: Sitemap = self._spool.pop(self._queue_name(origin), 1)[0]
        self.sizes[origin] -= 1
        if not self.sizes[origin]:
            del self.sizes[origin]
        return sitemap

    def clear(self) -> int:
        for origin in self.sizes:
            self._spool.clear(self._queue_name(origin))
        dropped, self.sizes = sum(self.sizes.values()), {}
        return dropped

    def _queue_name(self, origin: Origin) -> str:
        return f"sitemaps {self._name} {origin.url}"


class SitemapState(Enum):
    """What has become of a sitemap that came up before."""

    # Or still being read.
    READ = auto()
    FAILED = auto()
    # An earlier run of the job has seeded all its pages.
    DONE = auto()


class SeenSitemaps:
    """Has each sitemap read once for a site, which is a hostname with or without `www.` here."""

    def __init__(self) -> None:
        self._states: dict[str, dict[str, SitemapState]] = {}
        # The (site, URL) of each sitemap whose every page is with the scheduler.
        self.done: set[tuple[str, str]] = set()

    def claim(self, site: str, url: str) -> SitemapState | None:
        """Return what became of the sitemap before, or None when it is the caller's to read."""
        states = self._states.setdefault(site, {})
        if url in states:
            return states[url]
        if (site, url) in self.done:
            return SitemapState.DONE
        states[url] = SitemapState.READ
        return None

    def note_failed(self, site: str, url: str) -> None:
        self._states.setdefault(site, {})[url] = SitemapState.FAILED

    def release(self, site: str, url: str) -> None:
        self._states.get(site, {}).pop(url, None)

    def forget(self, site: str) -> None:
        self.done -= {(site, url) for url in self._states.pop(site, ())}
