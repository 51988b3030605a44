"""Lists the pages in a site's sitemaps, for the command."""

from collections.abc import Awaitable, Callable

from scrapy import Request

from ..fetch.route import route_of
from ..formats.sitemap.entry import SitemapEntry
from ..formats.urls import origin_of
from ..loop import wait_for
from .discovery import Sitemap, folder_of
from .download import File
from .hooks import Page
from .options import Options
from .reach import Reach
from .scope import Domains
from .tools import Tools
from .walk import Walk


class Listing:
    """`url` is a page of the site, or the one sitemap that `options.urls` holds."""

    def __init__(
        self,
        reach: Reach,
        url: str,
        options: Options,
        take: Callable[[list[Page]], Awaitable[None]],
    ) -> None:
        origin = origin_of(url)
        assert origin
        self._take = take
        self._error: Exception | None = None
        self._end: Callable[[None], None] | None = None
        self._walk = Walk(Tools(reach, options, Domains()), origin, route_of(Request(url)), self)
        self.explain_nothing = self._walk.explain_nothing
        if not options.urls:
            self._walk.add_folder(folder_of(url))

    @property
    def has_faults(self) -> bool:
        walk = self._walk
        return bool(walk.tally.faults or walk.postponed) or not walk.has_answer

    async def run(self) -> None:
        def start(end: Callable[[None], None]) -> None:
            self._end = end
            self._walk.go_on()

        await wait_for(start)
        if self._error:
            raise self._error

    def wants(self, host: str, later: Callable[[], None]) -> bool:
        return self._error is None

    def taker(self, sitemap: Sitemap, file: File) -> "Listing":
        return self

    async def ended(self) -> None:
        if end := self._end:
            self._end = None
            end(None)

    async def listed(self, entries: list[SitemapEntry]) -> None:
        pass

    async def take(self, pages: list[Page]) -> None:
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
