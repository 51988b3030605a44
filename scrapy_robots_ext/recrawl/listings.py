"""Follows the reading of the sitemaps: which pages they list, and which of those are due."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from w3lib.url import safe_url_string

from ..fetch.route import Route
from ..formats.sitemap.entry import SitemapEntry
from ..formats.urls import bare, origin_of
from ..sitemaps.hooks import Coverage, ListedPage
from .database import HistoryDatabase
from .records import Freshness, PageRecord, PageState

_is_safe_already = re.compile(
    r"https?://[a-z0-9.:-]+/[\w./~%?=&+,;:@-]*(?<!\?)", re.ASCII
).fullmatch


def page_key(url: str) -> str:
    """Return the URL as a request for it has it, without the fragment."""
    if _is_safe_already(url):
        return url
    try:
        url = safe_url_string(url).partition("#")[0]
    except ValueError:
        return url.encode(errors="replace").decode()
    return url if url.count("/") > 2 else f"{url}/"


def site_of(url: str) -> str:
    """Return the name under which a URL's sitemaps are read."""
    origin = origin_of(url)
    return bare(origin.host) if origin else ""


@dataclass
class ListedSite:
    """What this run has read of one site's sitemaps."""

    name: str
    scope: str
    route: Route
    # By origin. None while its sitemaps are being read.
    coverage: dict[str, Coverage | None] = field(default_factory=dict)
    # Those that listed a page.
    sitemaps: set[str] = field(default_factory=set)
    has_stories: bool = False
    due: int = 0
    skipped: int = 0

    @property
    def is_being_read(self) -> bool:
        return None in self.coverage.values()


class ListedUrls:
    """Writes down every page that is listed, and leaves out the seeds that are not due."""

    def __init__(
        self, database: HistoryDatabase, freshness: Freshness, sitemap_urls: Sequence[str]
    ) -> None:
        self._database = database
        self._freshness = freshness
        self._given: dict[str, list[str]] = {}
        for url in sorted(sitemap_urls):
            self._given.setdefault(site_of(url), []).append(url)
        self.sites: dict[str, ListedSite] = {}
        # For each URL of the last batch, which `choose` is about to get: its key, if it is due.
        self._due: dict[str, str | None] = {}

    def began(self, origin: str, route: Route) -> None:
        name = site_of(origin)
        # Runs that are given different sitemaps of one site must not miss each other's pages.
        scope = " ".join([name, *self._given.get(name, ())])
        self.sites.setdefault(name, ListedSite(name, scope, route)).coverage[origin] = None

    def listed(self, origin: str, sitemap: str, pages: list[ListedPage]) -> None:
        site, keys = self.sites[site_of(origin)], [page_key(url) for url, _ in pages]
        stories: list[tuple[str, str]] = []
        others: list[tuple[str, str]] = []
        for key, (_, entry) in zip(keys, pages, strict=True):
            (stories if entry.news else others).append((key, _date_of(entry)))
        if stories:
            self._database.list_pages(site.scope, None, stories)
            site.has_stories = True
        if others:
            self._database.list_pages(site.scope, sitemap, others)
            site.sitemaps.add(sitemap)
        # By key, whether the page's seed is unchanged.
        is_fresh: dict[str, bool] = {}
        for key, lastmod, record in self._database.look_up(keys):
            if record:
                state = self._freshness.state(key, lastmod, record)
                if record.is_seed:
                    is_fresh[key] = state is PageState.UNCHANGED and is_fresh.get(key, True)
                if record.links or state is not PageState.UNCHANGED:
                    self._replay(site.name, key, record, state)
        urls = zip(pages, keys, strict=True)
        self._due = {url: None if is_fresh.get(key) else key for (url, _), key in urls}

    def choose(self, origin: str, sitemap: str, pages: list[ListedPage]) -> list[ListedPage]:
        if any(url not in self._due for url, _ in pages):
            # They are alternates, or a filter has had them.
            self.listed(origin, sitemap, pages)
        chosen = [page for page in pages if self._due[page[0]]]
        if chosen:
            self._database.note_due([key for url, _ in chosen if (key := self._due[url])])
        site = self.sites[site_of(origin)]
        site.due += len(chosen)
        site.skipped += len(pages) - len(chosen)
        return chosen

    def _replay(self, site: str, url: str, record: PageRecord, state: PageState) -> None:
        """See to the requests that a full run would make. One that equals a seed merges with it."""
        if state is PageState.UNCHANGED:
            assert record.links
            self._database.add_to_replay(site, self._database.links_once(record.links))
        elif record.link_json:
            self._database.add_to_replay(site, [(url, record.link_json)])


def _date_of(entry: SitemapEntry) -> str:
    return entry.lastmod_text or (entry.news.get("publication_date", "") if entry.news else "")
