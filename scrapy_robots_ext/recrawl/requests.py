"""Decides which of the spider's requests go, and makes those that skipped pages would have."""

from collections import Counter
from functools import partial

from scrapy import Request

from ..compat.engine import Engine
from ..formats.sitemap.entry import SitemapEntry
from ..meta_keys import HISTORY_KEY, PAGE_KEY
from ..sitemaps.hooks import SeedingHooks
from .ledger import HistoryDatabase
from .listings import ListedUrls, site_of
from .marks import HistoryMark, put_mark
from .recipes import Recipes, page_key
from .visits import Freshness, PageRecord, PageState

_AT_ONCE = 200


class RecrawlRequests:
    def __init__(
        self,
        ledger: HistoryDatabase,
        freshness: Freshness,
        listings: ListedUrls,
        recipes: Recipes,
        engine: Engine,
        seeding: SeedingHooks,
    ) -> None:
        self._ledger = ledger
        self._freshness = freshness
        self._listings = listings
        self._recipes = recipes
        self._engine = engine
        self._seeding = seeding
        self._has_put_off: set[str] = set()
        self.counts: Counter[str] = Counter()

    def must_wait(self, url: str) -> bool:
        """Tell whether a sitemap that is yet to be read may list the URL."""
        # No sitemap is read before a login, and another worker's are never read here.
        is_coming = not (self._seeding.is_held or self._seeding.claim)
        is_being_read = is_coming and self._listings.is_being_read(site_of(url))
        return is_being_read and not self._ledger.look_up([url])

    def mark_seed(self, seed: Request, entry: SitemapEntry) -> None:
        # A rule's hooks may have changed the URL, and it is the listed one that has a history.
        url = page_key(seed.url)
        url = url if self._ledger.look_up([url]) else page_key(entry.loc)
        way = self._recipes.way(seed)
        self._ledger.note_asked(url, way, is_seed=True, recipe=None)
        self._mark(seed, url, way, may_be_skipped=True)

    def mark_start(self, request: Request) -> None:
        if request.method == "GET":
            put_mark(request, HistoryMark(page_key(request.url), self._recipes.way(request)))

    def goes_now(self, link: Request) -> bool:
        """Tell whether a link goes on its way. If not, it is skipped or is scheduled later."""
        link.meta.pop(HISTORY_KEY, None)
        if link.method != "GET":
            return True
        url = page_key(link.url)
        if not link.dont_filter and self.must_wait(url):
            self._listings.when_read(site_of(url), partial(self._offer, link))
            return False
        visit = self._mark(link, url, self._recipes.way(link), may_be_skipped=not link.dont_filter)
        if visit is None:
            return True
        self.counts["skipped_links"] += 1
        self.follow_links_of(url, visit.links)
        return False

    def follow_links_of(self, url: str, links: str | None) -> None:
        """Have the requests made that an unchanged page would have led to."""
        if links:
            self._ledger.put_off(site := site_of(url), self._ledger.links_once(links))
            self._has_put_off.add(site)

    def ask_put_off(self, site: str) -> bool:
        """Make some of the site's remembered requests, and tell whether there were any."""
        links = self._ledger.take_put_off(site, _AT_ONCE)
        for url, recipe in links:
            if request := self._recipes.follow(url, recipe):
                # As if a seed had led to it, so that it shadows none of the spider's own.
                request.meta[PAGE_KEY] = "unchanged"
                self._offer(request)
        return bool(links)

    def ask_all_put_off(self) -> bool:
        sites = {*self._listings.sites, *self._has_put_off}
        asked = [self.ask_put_off(site) for site in sites if not self._listings.is_being_read(site)]
        return any(asked)

    def _offer(self, link: Request) -> None:
        if self.goes_now(link):
            self._engine.crawl(link)

    def _mark(
        self, request: Request, url: str, way: str, *, may_be_skipped: bool
    ) -> PageRecord | None:
        """Mark the request, and return its visit if that need not be made."""
        listings = self._ledger.look_up([url])
        lastmod = listings[0][1] if listings else None
        visit = next((visit for _, _, visit in listings if visit and visit.way == way), None)
        mark, state = HistoryMark(url, way, lastmod), None
        if visit and may_be_skipped:
            state = self._freshness.state(url, lastmod or "", visit)
            if state is PageState.UNDATED:
                mark = HistoryMark(url, way, lastmod, visit.etag, visit.modified, visit.links, True)
        put_mark(request, mark)
        return visit if state is PageState.UNCHANGED else None
