"""Reads a downloaded sitemap, and sorts what it lists into pages and child sitemaps."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Protocol

from ..exceptions import CrawlClosing
from ..formats.sitemap.entry import SitemapEntry
from ..formats.sitemap.reader import SitemapReader
from ..formats.urls import origin_of
from .discovery import Sitemap
from .download import File
from .failures import NotASitemap
from .filtering import RawEntry, filtered, unfiltered
from .hooks import Page
from .scope import Scope
from .tally import Tally
from .tasks import Breaks
from .tools import Tools

# So many batches are read at once, which gives each site its first seeds. An open reader takes
# half a megabyte, so the rest of a longer file is read when the desk is free.
_FIRST_BATCHES = 6
# While every site has seeds enough, reading leaves most of the time to the crawl.
_LEISURE = 0.03
_promises_xml = re.compile(r"\.(?:xml|gz)(?:$|[?#])", re.IGNORECASE).search


class Taker(Protocol):
    """Gets one sitemap's pages."""

    async def listed(self, entries: list[SitemapEntry]) -> None: ...

    async def take(self, pages: list[Page]) -> None: ...

    def is_waited_for(self) -> bool: ...

    def close(self, *, is_done: bool) -> None:
        """`is_done`: once its pages are seeded, a resumed job need not read it again."""


class Reading:
    def __init__(
        self,
        tools: Tools,
        scope: Scope,
        tally: Tally,
        sitemap: Sitemap,
        file: File,
        taker: Taker,
        add_children: Callable[[list[Sitemap]], None],
    ) -> None:
        self._tools = tools
        self._options = tools.options
        self._scope = scope
        self._tally = tally
        self._sitemap = sitemap
        self._file = file
        self._taker = taker
        self._add_children = add_children
        self._may_be_html = not (
            sitemap.is_guess or _promises_xml(sitemap.url) or _promises_xml(file.url)
        )
        self._breaks = Breaks()
        self._for_filter: list[RawEntry] = []
        self.has_entries = self.is_index = False

    async def run(self) -> bool:
        """Read all of it, and tell whether it is a sitemap at all."""
        # A filter sees a whole sitemap in one call, so it has no first pages to give early.
        first = 0 if self._options.filter else _FIRST_BATCHES
        reader = await self._read(0, first) if first else None
        if reader is None:
            async with self._tools.desk.seat(self._taker.is_waited_for):
                reader = await self._read(first, None)
                for pages in filtered(self._for_filter, self._options):
                    await self._sort(pages)
                    await self._rest()
        assert reader
        if reader.form == "html" and not (self._may_be_html or self._sitemap.is_guess):
            raise NotASitemap("it is an HTML page")
        if self.has_entries or not self._sitemap.is_guess:
            self._tally.count_damage(reader.faults)
        is_sitemap = self.has_entries or reader.form not in (None, "text", "html")
        if not reader.is_complete and (is_sitemap or not self._sitemap.is_guess):
            self._tally.is_whole = False
        return is_sitemap

    async def _read(self, start: int, stop: int | None) -> SitemapReader | None:
        """Read these batches, and return the reader if the file has ended."""
        self._stop_if_closing()
        file = self._file
        body = self._tools.spool.body(file.body)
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
                await self._taker.listed([each for each in batch if not each.is_sitemap])
                if self._options.filter:
                    self._for_filter += map(RawEntry, batch)
                else:
                    await self._sort(unfiltered(batch, self._options))
            if stop is None:
                await self._rest()
        return None if start == stop else reader

    async def _rest(self) -> None:
        await self._breaks.take(self._pause)
        self._stop_if_closing()

    def _pause(self) -> float:
        is_urgent = self._taker.is_waited_for() or self._tools.desk.is_needed_urgently
        return 0.0 if is_urgent else _LEISURE

    def _stop_if_closing(self) -> None:
        if self._tools.engine.is_closing:
            raise CrawlClosing

    async def _sort(self, listed: list[Page]) -> None:
        pages = [page for page in listed if not page[1].is_sitemap]
        if len(pages) < len(listed):
            self.is_index = True
            urls = [url for url, entry in listed if entry.is_sitemap and self._follows(url, entry)]
            urls = self._within(urls, self._scope.has_sitemaps_on)
            self._add_children([Sitemap(url, self._sitemap.depth + 1) for url in urls])
        if self._sitemap.is_only_index:
            self._tally.skip("not_followed", len(pages))
            return
        if since := self._options.since:
            count, pages = len(pages), [page for page in pages if not page[1].is_older_than(since)]
            self._tally.skip("old", count - len(pages))
        urls = self._within([url for url, _ in pages], self._scope.has_pages_on)
        if len(urls) < len(pages):
            kept = set(urls)
            pages = [page for page in pages if page[0] in kept]
        if pages:
            await self._taker.take(pages)

    def _follows(self, url: str, entry: SitemapEntry) -> bool:
        options = self._options
        if not options.follows(url):
            why = "not_followed"
        elif options.trust_index_dates and options.since and entry.is_older_than(options.since):
            why = "old_sitemap"
        else:
            return True
        self._tally.skip(why)
        self._tally.is_whole = False
        return False

    def _within(self, urls: list[str], is_own: Callable[[str], bool]) -> list[str]:
        origins = list(map(origin_of, urls))
        own = {origin for origin in set(origins) if origin and is_own(origin.host)}
        kept = []
        for url, origin in zip(urls, origins, strict=True):
            if origin in own:
                kept.append(url)
            elif origin:
                self._tally.skip_loudly("foreign", url, "outside that site or allowed_domains")
            else:
                self._tally.skip_loudly("not_http", url, "not http(s)")
        return kept
