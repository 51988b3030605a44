"""A seed's way into the scheduler and out of it."""

from collections import Counter
from collections.abc import Callable

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from ..compat.scheduler import Ask, is_unfiltered
from ..formats.sitemap.entry import SitemapEntry
from ..formats.urls import bare, origin_of
from ..logs.faults import Stats
from ..meta_keys import CHOICES_KEY, SEED_KEY, TWIN_KEY, is_seed
from .duplicates import Duplicates
from .scope import Domains

ENTRY_KEY = "sitemap_entry"


class Scheduling:
    def __init__(
        self,
        duplicates: Duplicates,
        domains: Domains,
        stats: Stats,
        site_of: Callable[[str], str],
    ) -> None:
        self._duplicates = duplicates
        self._domains = domains
        self._stats = stats
        self._site_of = site_of
        # The seeds that this process has queued, for a queue that cannot tell.
        self.queued: Counter[str] = Counter()

    def mark(self, seed: Request, entry: SitemapEntry, site: str) -> None:
        meta = seed.meta
        meta |= {SEED_KEY: site, ENTRY_KEY: entry}
        if self._domains.lists(f"www.{site}") and not self._domains.lists(site):
            meta |= {"allow_offsite": True, TWIN_KEY: True}

    def keep_on_site(self, request: Request) -> None:
        """Drop a seed that redirects elsewhere. Scrapy would let its twin's, or a retry's, pass."""
        meta = request.meta
        # A middleware may send it elsewhere too, such as to a rendering service.
        if not is_seed(request) or (CHOICES_KEY in meta and "redirect_urls" not in meta):
            return
        origin = origin_of(request.url)
        if origin and not self._domains.permits(origin.host, meta[SEED_KEY]):
            self._stats.inc_value("robots/sitemap/skipped/offsite")
            raise IgnoreRequest(f"A seed leads outside allowed_domains, to {origin.host!r}")

    def enqueue(self, enqueue: Ask, request: Request) -> bool:
        if is_unfiltered(request):
            self._duplicates.note_unfiltered(request)
        entry = request.meta.get(ENTRY_KEY)
        if isinstance(entry, SitemapEntry):
            # The marshal queues keep built-in types alone.
            request.meta[ENTRY_KEY] = entry.to_data()
        if not (is_queued := enqueue(request)):
            _unpack_entry(request)
        elif is_seed(request):
            self.queued[self._site(request)] += 1
        return is_queued

    def dequeued(self, request: Request) -> None:
        meta = request.meta
        if is_seed(request):
            site = self._site(request)
            self.queued[site] -= 1
            if self.queued[site] <= 0:
                del self.queued[site]
        elif isinstance(meta.get(ENTRY_KEY), SitemapEntry) and (origin := origin_of(request.url)):
            # From a JOBDIR of version 1, which marked no seed.
            meta |= {SEED_KEY: bare(origin.host), TWIN_KEY: "allow_offsite" in meta}
        _unpack_entry(request)

    def _site(self, request: Request) -> str:
        origin = origin_of(request.url)
        return self._site_of(origin.host) if origin else ""


def _unpack_entry(request: Request) -> None:
    if isinstance(data := request.meta.get(ENTRY_KEY), tuple | list):
        request.meta[ENTRY_KEY] = SitemapEntry.from_data(data)
