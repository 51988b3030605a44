"""Where the rest of a crawl meets its seeding. Without the mixin, nothing is ever called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from scrapy import Request

from ..fetch.route import Route
from ..formats.sitemap.entry import SitemapEntry

# A URL that an entry stands for: its own, or an alternate's.
Page = tuple[str, SitemapEntry]


class Watcher:
    """Follows the seeding, and may narrow it. `origin` is the URL of the origin being seeded."""

    def began(self, origin: str) -> None:
        """Hear that its sitemaps will be looked for."""

    async def listed(self, origin: str, entries: list[SitemapEntry]) -> None:
        """Hear of pages as a sitemap lists them, before any option or filter leaves some out."""

    async def choose(self, origin: str, pages: list[Page]) -> list[Page]:
        """Return which of these pages are to become seeds."""
        return pages

    def prepare(self, seed: Request, entry: SitemapEntry) -> Request | None:
        """Return the request to schedule in place of this one."""
        return seed

    async def read(self, origin: str, *, is_whole: bool) -> None:
        """Hear that no sitemap is left to try, and whether `listed` has had every page."""

    def seeded(self, origin: str) -> None:
        """Hear that every sitemap has been dealt with, and every seed is with the scheduler."""


@dataclass
class Seeding:
    watchers: list[Watcher] = field(default_factory=list)
    # Read every sitemap at once, rather than when its site runs short of seeds.
    reads_ahead: bool = False
    # For a scheduler that several workers share: whether this one is to seed an origin.
    claim: Callable[[str, Route], Awaitable[bool]] | None = None
    # How many requests of a site are queued, where our own queue cannot tell.
    queued: Callable[[str], int] | None = None

    # The mixin sets these as the spider opens.
    add_start_request: Callable[[Request], None] = lambda _: None
    # Takes over an origin that another worker has left unfinished.
    resume: Callable[[str, Route], None] = lambda *_: None
    # True until the callback that `sitemap_after` names has run.
    is_held: bool = False
    # Called with a request as its response reaches its callback, and when that has finished.
    entered_callback: Callable[[Request], None] = lambda _: None
    left_callback: Callable[[Request], None] = lambda _: None
