"""Follows the reading of the sitemaps: which pages they list, which changed and which are gone."""

from collections import Counter, defaultdict
from collections.abc import Callable

from ..formats.sitemap.entry import SitemapEntry
from ..formats.urls import bare, origin_of
from ..sitemaps.hooks import ListedPage
from ..sitemaps.options import SitemapOptions
from ..sitemaps.tasks import TimeSlices
from .ledger import HistoryDatabase
from .recipes import page_key
from .visits import Freshness, PageRecord, PageState

NEW = "new"
# An undated page is counted by its answer.
_COUNTED_AS = {
    NEW: "new",
    PageState.UNHANDLED: "changed",
    PageState.CHANGED: "changed",
    PageState.AGED: "aged",
    PageState.PINNED: "unchanged",
    PageState.UNCHANGED: "unchanged",
}


def site_of(url: str) -> str:
    """Return the name under which a URL's sitemaps are read."""
    origin = origin_of(url)
    return bare(origin.host) if origin else ""


class ListedUrls:
    def __init__(
        self, ledger: HistoryDatabase, freshness: Freshness, options: SitemapOptions
    ) -> None:
        self._ledger = ledger
        self._freshness = freshness
        self._given = options.urls
        # For each site, whether each of its origins was read whole: None while it is being read.
        self._origins: defaultdict[str, dict[str, bool | None]] = defaultdict(dict)
        self._waiting: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        # The state of each seed in the last batch, which `choose` is about to be asked for.
        self._states: dict[str, str] = {}
        self._gone: dict[str, list[str]] = {}
        self.counts: Counter[str] = Counter()

    @property
    def gone(self) -> list[str]:
        return list(dict.fromkeys(url for urls in self._gone.values() for url in urls))

    @property
    def sites(self) -> list[str]:
        return list(self._origins)

    def is_being_read(self, site: str) -> bool:
        return site in self._origins and None in self._origins[site].values()

    def when_read(self, site: str, call: Callable[[], None]) -> None:
        self._waiting[site].append(call)

    def began(self, origin: str) -> None:
        site = site_of(origin)
        self._origins[site][origin] = None
        self._forget_gone(site)

    def listed(self, origin: str, pages: list[ListedPage]) -> None:
        ledger, site = self._ledger, site_of(origin)
        keys = [page_key(url) for url, _ in pages]
        ledger.list_pages(zip(keys, (entry.lastmod_text or "" for _, entry in pages), strict=True))
        ledger.keep_in_scope(self._scope(site), keys)
        states: dict[str, str] = {}
        for url, lastmod, visit in ledger.look_up(keys):
            if visit is None or (visit.is_seed and visit.handled_at is None):
                states[url] = NEW
                continue
            state = self._freshness.state(url, lastmod, visit)
            if visit.is_seed and states.get(url, PageState.UNCHANGED) is PageState.UNCHANGED:
                states[url] = state
            if visit.links or state is not PageState.UNCHANGED:
                self._carry_over(site, url, visit, state)
        self._states = {
            url: states.get(key, NEW) for (url, _), key in zip(pages, keys, strict=True)
        }

    def choose(self, origin: str, pages: list[ListedPage]) -> list[ListedPage]:
        if any(url not in self._states for url, _ in pages):
            # They are alternates, or a filter has had them.
            self.listed(origin, pages)
        states = [self._states[url] for url, _ in pages]
        self.counts.update(_COUNTED_AS[state] for state in states if state is not PageState.UNDATED)
        chosen = zip(pages, states, strict=True)
        return [page for page, state in chosen if state is not PageState.UNCHANGED]

    async def read(self, origin: str, *, is_whole: bool) -> None:
        site, slices = site_of(origin), TimeSlices()
        self._origins[site][origin] = is_whole
        self._forget_gone(site)
        while not self.is_being_read(site) and (calls := self._waiting.get(site)):
            calls.pop()()
            await slices.pause_if_due()
        if all(self._origins[site].values()):
            gone = self._gone[site] = []
            for urls in self._ledger.find_gone(self._scope(site)):
                gone += urls
                await slices.pause_if_due()
                if self._gone.get(site) is not gone:
                    break

    def stop_waiting(self) -> None:
        for origins in self._origins.values():
            origins |= {origin: False for origin, is_whole in origins.items() if is_whole is None}
        for calls in self._waiting.values():
            while calls:
                calls.pop()()

    def _carry_over(self, site: str, url: str, visit: PageRecord, state: PageState) -> None:
        """See to the requests that a full run would make. One that equals a seed merges with it."""
        if state is PageState.UNCHANGED:
            assert visit.links
            self._ledger.put_off(site, self._ledger.links_once(visit.links))
        elif visit.recipe:
            self._ledger.put_off(site, [(url, visit.recipe)])

    def _forget_gone(self, site: str) -> None:
        if self._gone.pop(site, None) is not None:
            self._ledger.forget_gone(self._scope(site))

    def _scope(self, site: str) -> str:
        # Runs that are given different sitemaps of one site must not call each other's pages gone.
        return " ".join([site, *sorted(url for url in self._given if site_of(url) == site)])


def as_pages(entries: list[SitemapEntry]) -> list[ListedPage]:
    return [(entry.loc, entry) for entry in entries]
