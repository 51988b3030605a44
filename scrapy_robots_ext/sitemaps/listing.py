"""Lists the pages in a site's sitemaps, for the command."""

from collections.abc import Awaitable, Callable

from scrapy import Request
from scrapy.crawler import Crawler

from ..allowed_domains import AllowedDomains
from ..formats.sitemap.entry import SitemapEntry
from ..formats.urls import origin_of
from ..loop import wait_for
from .discovery import Sitemap, folder_of
from .download import SitemapFile
from .hooks import ListedPage
from .options import SitemapOptions
from .walk import SitemapWalk, WalkContext


class SitemapListing:
    """Passes every listed page to `take`. It is both the walk's consumer and its sink.

    `url` is a page of the site, or the one sitemap that `options.urls` holds.
    """

    def __init__(
        self,
        crawler: Crawler,
        url: str,
        options: SitemapOptions,
        take: Callable[[list[ListedPage]], Awaitable[None]],
    ) -> None:
        origin = origin_of(url)
        assert origin
        self._take = take
        self._error: Exception | None = None
        self._end: Callable[[None], None] | None = None
        context = WalkContext(crawler, options, AllowedDomains(None))
        self._walk = SitemapWalk(context, origin, context.routes.of(Request(url)), self)
        self.explain_nothing = self._walk.explain_nothing
        if not options.urls:
            self._walk.add_folder(folder_of(url))

    @property
    def has_faults(self) -> bool:
        walk = self._walk
        return bool(walk.stats.faults or walk.postponed) or not walk.has_found

    async def run(self) -> None:
        def start(end: Callable[[None], None]) -> None:
            self._end = end
            self._walk.advance()

        await wait_for(start)
        if self._error:
            raise self._error

    def wants(self, host: str, later: Callable[[], None]) -> bool:
        return self._error is None

    def open_sink(self, sitemap: Sitemap, file: SitemapFile) -> "SitemapListing":
        return self

    async def ended(self) -> None:
        if end := self._end:
            self._end = None
            end(None)

    async def listed(self, entries: list[SitemapEntry]) -> None:
        pass

    async def take(self, pages: list[ListedPage]) -> None:
        try:
            if self._error is None:
                await self._take(pages)
        except Exception as error:
            # It is the caller's, such as a closed pipe, and no fault of the sitemap.
            self._error = error
            await self.ended()

    def is_waited_for(self) -> bool:
        return True

    def close(self, *, is_done: bool) -> None:
        pass
