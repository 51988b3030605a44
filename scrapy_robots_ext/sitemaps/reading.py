"""Parses a downloaded sitemap, and sorts what it lists into pages and child sitemaps."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Protocol

from ..compat.engine import Engine
from ..exceptions import CrawlClosing
from ..formats.sitemap.entry import SitemapEntry
from ..formats.sitemap.reader import SitemapReader
from ..formats.sitemap.repair import Faults
from ..formats.text import printable
from ..formats.urls import origin_of
from ..logs import logger
from ..logs.stats import Stats
from ..spool import Spool
from .discovery import Sitemap, SiteScope
from .download import NotASitemap, SitemapFile
from .hooks import Coverage, ListedPage
from .options import EntryFilter, SitemapOptions
from .tasks import PriorityLock, TimeSlices

# So many batches are read at once, which gives each site its first seeds. An open reader takes
# half a megabyte, so the rest of a longer file is read under a lock, one file at a time.
_FIRST_BATCHES = 6
# While every site has seeds enough, reading leaves most of the time to the crawl.
_PAUSE_WHEN_AHEAD = 0.03
_promises_xml = re.compile(r"\.(?:xml|gz)(?:$|[?#])", re.IGNORECASE).search

# Of the pages that `sitemap_filter` keeps.
_FILTERED_BATCH = 200


class WalkStats:
    """Counts and explains what one origin's sitemaps did not give."""

    def __init__(self, stats: Stats, origin_url: str) -> None:
        self._collector = stats
        self._origin_url = origin_url
        self._skipped: Counter[str] = Counter()
        self.faults: deque[str] = deque(maxlen=5)
        self.missed_guesses: deque[str] = deque(maxlen=6)
        self.coverage = Coverage()
        # Some page was fit to be a seed.
        self.has_pages = False
        # Another origin, or an earlier run, has read some of its sitemaps.
        self._is_shared = False

    def count(self, name: str, number: int = 1) -> None:
        if number:
            self._collector.inc_value(f"robots/sitemap/{name}", number)

    def skip(self, why: str, number: int = 1) -> None:
        if number:
            self._skipped[why] += number
            self.count(f"skipped/{why}", number)

    def skip_and_warn(self, why: str, url: str, explanation: str, number: int = 1) -> None:
        if why not in self._skipped:
            logger.warning(
                "Skipping entries in the sitemaps of %s that are %s, such as %s",
                *(printable(self._origin_url), explanation, printable(url[:300])),
            )
        self.skip(why, number)

    def repeated(self, *, is_from_earlier_run: bool) -> None:
        self.count("repeated")
        self._is_shared = True
        self.coverage.has_skipped |= is_from_earlier_run

    def count_damage(self, faults: Faults) -> None:
        self.count("damaged", faults.damaged)
        self.count("dropped", faults.dropped)
        self.count("cut_short", faults.cut_short is not None)

    def explain_nothing(self, *, has_named: bool) -> str | None:
        """Return why no page came, unless another origin or an earlier run had them."""
        skips = [f"{number} skipped ({why})" for why, number in self._skipped.items()]
        if self._is_shared and not (self.faults or skips):
            return None
        guesses = list(self.missed_guesses)
        if guesses and not has_named:
            guesses[0] = f"robots.txt names no sitemap, and {guesses[0]}"
        return "; ".join([*self.faults, *guesses, *skips]) or "its sitemaps list no pages"


class PageSink(Protocol):
    """Receives one sitemap's pages."""

    async def listed(self, entries: list[SitemapEntry]) -> None:
        """Get pages as the sitemap lists them, before any is left out."""

    async def take(self, pages: list[ListedPage]) -> None:
        """Get the pages that the options and the scope let through."""

    def is_waited_for(self) -> bool:
        """Tell whether more pages are needed soon."""

    def close(self, *, is_done: bool) -> None:
        """`is_done`: once its pages are seeded, a resumed job need not read it again."""


class SitemapParser:
    """Reads one sitemap in batches, applying the spider's options to its entries."""

    def __init__(
        self,
        engine: Engine,
        spool: Spool,
        lock: PriorityLock,
        options: SitemapOptions,
        scope: SiteScope,
        stats: WalkStats,
        sitemap: Sitemap,
        file: SitemapFile,
        sink: PageSink,
        add_children: Callable[[list[Sitemap]], None],
    ) -> None:
        self._engine = engine
        self._spool = spool
        self._lock = lock
        self._options = options
        self._scope = scope
        self._stats = stats
        self._sitemap = sitemap
        self._file = file
        self._sink = sink
        self._add_children = add_children
        self._may_be_html = not (
            sitemap.is_guess or _promises_xml(sitemap.url) or _promises_xml(file.url)
        )
        self._slices = TimeSlices()
        self._for_filter: list[RawEntry] = []
        self.has_entries = self.is_index = False

    async def run(self) -> bool:
        """Read all of it, and tell whether it is a sitemap at all."""
        # A filter sees a whole sitemap in one call, so it has no first pages to give early.
        first = 0 if self._options.filter else _FIRST_BATCHES
        reader = await self._read(0, first) if first else None
        if reader is None:
            async with self._lock.acquire(self._sink.is_waited_for):
                reader = await self._read(first, None)
                for pages in filtered(self._for_filter, self._options):
                    await self._sort(pages)
                    await self._let_loop_run()
        assert reader
        if reader.form == "html" and not (self._may_be_html or self._sitemap.is_guess):
            raise NotASitemap("it is an HTML page")
        if self.has_entries or not self._sitemap.is_guess:
            self._stats.count_damage(reader.faults)
        is_sitemap = self.has_entries or reader.form not in (None, "text", "html")
        if not reader.is_complete and (is_sitemap or not self._sitemap.is_guess):
            self._stats.coverage.incomplete.add(self._sitemap.url)
        return is_sitemap

    async def _read(self, start: int, stop: int | None) -> SitemapReader | None:
        """Read these batches, and return the reader if the file has ended."""
        self._stop_if_closing()
        file = self._file
        body = self._spool.body(file.body)
        reader = SitemapReader(
            body,
            file.url,
            html=self._may_be_html,
            is_guess=self._sitemap.is_guess,
            is_cut=file.is_cut,
        )
        for batch in islice(reader.batches(), start, stop):
            start += 1
            if batch:
                self.has_entries = True
                await self._sink.listed([each for each in batch if not each.is_sitemap])
                if self._options.filter:
                    self._for_filter += map(RawEntry, batch)
                else:
                    await self._sort(unfiltered(batch, self._options))
            if stop is None:
                await self._let_loop_run()
        return None if start == stop else reader

    async def _let_loop_run(self) -> None:
        await self._slices.pause_if_due(self._pause_length)
        self._stop_if_closing()

    def _pause_length(self) -> float:
        is_urgent = self._sink.is_waited_for() or self._lock.has_urgent_waiter
        return 0.0 if is_urgent else _PAUSE_WHEN_AHEAD

    def _stop_if_closing(self) -> None:
        if self._engine.is_closing:
            raise CrawlClosing

    async def _sort(self, listed: list[ListedPage]) -> None:
        pages = [page for page in listed if not page[1].is_sitemap]
        if len(pages) < len(listed):
            self.is_index = True
            urls = [url for url, entry in listed if entry.is_sitemap and self._follows(url, entry)]
            urls = self._in_scope(urls, self._scope.has_sitemaps_on)
            self._add_children([Sitemap(url, self._sitemap.depth + 1) for url in urls])
        if self._sitemap.is_only_index:
            self._stats.skip("not_followed", len(pages))
            return
        if since := self._options.since:
            count, pages = len(pages), [page for page in pages if not page[1].is_older_than(since)]
            self._stats.skip("old", count - len(pages))
        urls = self._in_scope([url for url, _ in pages], self._scope.has_pages_on)
        if len(urls) < len(pages):
            kept = set(urls)
            pages = [page for page in pages if page[0] in kept]
        if pages:
            await self._sink.take(pages)

    def _follows(self, url: str, entry: SitemapEntry) -> bool:
        options = self._options
        if not options.follows(url):
            why = "not_followed"
        elif options.trust_index_dates and options.since and entry.is_older_than(options.since):
            why = "old_sitemap"
        else:
            return True
        self._stats.skip(why)
        self._stats.coverage.has_skipped = True
        return False

    def _in_scope(self, urls: list[str], is_own: Callable[[str], bool]) -> list[str]:
        origins = list(map(origin_of, urls))
        own = {origin for origin in set(origins) if origin and is_own(origin.host)}
        kept = []
        for url, origin in zip(urls, origins, strict=True):
            if origin in own:
                kept.append(url)
            elif origin:
                self._stats.skip_and_warn("foreign", url, "outside that site or allowed_domains")
            else:
                self._stats.skip_and_warn("not_http", url, "not http(s)")
        return kept


class RawEntry(dict[str, Any]):
    """What `SitemapSpider` gives a filter. It knows its entry, whatever is done to `loc`."""

    __slots__ = ("entry",)

    def __init__(self, entry: SitemapEntry) -> None:
        super().__init__(entry.fields, loc=entry.loc)
        if entry.alternates:
            self["alternate"] = [each.href for each in entry.alternates]
        self.entry = entry


def unfiltered(entries: list[SitemapEntry], options: SitemapOptions) -> list[ListedPage]:
    pages = [(entry.loc, entry) for entry in entries]
    if options.alternate_links:
        pages += [(each.href, entry) for entry in entries for each in entry.alternates]
    return pages


def filtered(entries: list[RawEntry], options: SitemapOptions) -> Iterator[list[ListedPage]]:
    """Yield in batches what the filter keeps of a whole sitemap.

    All is parsed first: a filter may skip any stretch, and parsing that would hold the event loop.
    """
    if options.filter:
        kept = _apply(options.filter, entries, options.alternate_links)
        while pages := list(islice(kept, _FILTERED_BATCH)):
            yield pages


def _apply(
    entry_filter: EntryFilter, entries: list[RawEntry], alternates: bool
) -> Iterator[ListedPage]:
    by_loc = {raw["loc"]: raw.entry for raw in entries}
    is_index = bool(entries) and entries[0].entry.is_sitemap
    for raw in entry_filter(iter(entries)):
        entry = raw.entry if isinstance(raw, RawEntry) else by_loc.get(raw["loc"])
        entry = entry or SitemapEntry(raw["loc"], is_index)
        yield raw["loc"], entry
        if alternates:
            yield from ((url, entry) for url in raw.get("alternate", ()))
