"""Where the history and scrapy-redis join a crawl's seeding."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.crawler import Crawler

from ..fetch.route import Route
from ..formats.sitemap.entry import SitemapEntry

# A URL that an entry stands for, its own or an alternate's, with that entry.
ListedPage = tuple[str, SitemapEntry]


@dataclass
class Coverage:
    """How much of what an origin lists has been seen."""

    # Some sitemap was read.
    has_found: bool = False
    # Some were not tried, as under `sitemap_follow`.
    has_skipped: bool = False
    # The sitemaps that failed, or were damaged or cut short.
    incomplete: set[str] = field(default_factory=set)


class SeedingListener:
    """Is told how seeding goes, and may leave pages out. `origin` is the URL of an origin."""

    def began(self, origin: str, route: Route) -> None:
        """The origin's sitemaps will be looked for, by this process."""

    async def listed(self, origin: str, sitemap: str, entries: list[SitemapEntry]) -> None:
        """A sitemap lists these pages. No option or filter has left any out yet."""

    async def choose(self, origin: str, sitemap: str, pages: list[ListedPage]) -> list[ListedPage]:
        """Return which of these pages are to become seeds."""
        return pages

    def prepare(self, seed: Request, entry: SitemapEntry) -> None:
        """The seed is about to be scheduled, and may be changed in place."""

    async def read(self, origin: str, coverage: Coverage) -> None:
        """No sitemap is left to try."""

    def seeded(self, origin: str) -> None:
        """Every sitemap has been dealt with, and every seed is with the scheduler."""

    def idle(self) -> bool:
        """The crawl has nothing else to do. Return whether the listener has."""
        return False

    def closing(self) -> None:
        """The crawl has begun to close. Its last callbacks may still be running."""


@dataclass
class SeedingHooks:
    """One crawler's hooks. They can be set before the spider opens, and the seeder exists."""

    listeners: list[SeedingListener] = field(default_factory=list)
    # Read every sitemap at once, rather than when its site runs short of seeds.
    reads_ahead: bool = False
    # Set by a history, under which a request is a duplicate only within one run. It tells whether
    # a request is for a page in the sitemaps.
    is_listed: Callable[[Request], bool] | None = None
    # For a scheduler that several workers share: whether this one is to seed an origin.
    claim: Callable[[str, Route], Awaitable[bool]] | None = None
    # How many requests of a site are queued, where our own queue cannot tell.
    queued: Callable[[str], int] | None = None

    # The mixin sets the rest as the spider opens.
    add_start_request: Callable[[Request], None] = lambda _: None
    # Takes over an origin that another worker has left unfinished.
    resume: Callable[[str, Route], None] = lambda *_: None
    # True until the callback that `sitemap_after` names has run.
    is_held: bool = False
    # Called with a request as its response reaches its callback, and when that has finished.
    entered_callback: Callable[[Request], None] = lambda _: None
    left_callback: Callable[[Request], None] = lambda _: None

    @classmethod
    def of(cls, crawler: Crawler) -> "SeedingHooks":
        hooks: SeedingHooks = vars(crawler).setdefault("_scrapy_robots_ext_seeding_hooks", cls())
        return hooks
