"""Finds a site's sitemaps and reads them one at a time, as their pages are asked for."""

import logging
from collections import Counter, deque
from collections.abc import AsyncIterator
from typing import NamedTuple

from ...formats.sitemap.entry import SitemapEntry
from ...formats.sitemap.reader import read_batches
from ...formats.text import printable
from ...formats.urls import Origin, origin_of, resolve
from ..exceptions import RobotsRefusal
from ..fetching.route import Route
from ..loop import sleep
from .download import download
from .filtering import Page, listed_urls
from .options import Options
from .reach import Reach

logger = logging.getLogger(__name__)

MAX_DEPTH = 10


class _Pending(NamedTuple):
    url: str
    depth: int = 0
    is_guess: bool = False
    # `sitemap_follow` does not match it, but it may be the index of some that do.
    is_only_index: bool = False


class Walk:
    """`seen` holds the (site, URL) of sitemaps met in this run, `done` of all that gave
    their every page in an earlier one."""

    def __init__(
        self,
        reach: Reach,
        options: Options,
        origin: Origin,
        route: Route,
        seen: set[tuple[str, str]],
        done: set[tuple[str, str]],
        *,
        is_start_site: bool,
    ) -> None:
        self._reach = reach
        self._options = options
        self._origin = origin
        self._route = route
        self._seen = seen
        self._done = done
        self._site = origin.host.removeprefix("www.")
        self._hosts = {self._site}
        domains = reach.allowed_domains
        self._domains = tuple(f".{domain.lower()}" for domain in domains if domain)
        self._sitemap_hosts: set[str] = set()
        self._pending: deque[_Pending] = deque()
        self._needs_discovery = True
        self._is_shared = False
        # False for a site that is only known from a sitemap in `sitemap_urls`.
        self._is_start_site = is_start_site
        self._skipped: Counter[str] = Counter()
        # What went wrong, to explain a site that gives nothing.
        self.faults: deque[str] = deque(maxlen=5)

    @property
    def is_unfinished(self) -> bool:
        """True when a passing cause kept some sitemaps from being read."""
        return self._needs_discovery or bool(self._pending)

    async def pages(self) -> AsyncIterator[list[Page]]:
        """Yield the pages in batches. Called again, it tries what is unfinished."""
        self.faults.clear()
        if self._needs_discovery:
            await self._discover()
        postponed = []
        while self._pending and not self._reach.engine.is_closing:
            sitemap = self._pending.popleft()
            try:
                body, url = await download(self._reach, sitemap.url, self._route)
                async for batch in self._read(sitemap, body, url):
                    yield batch
                del body
            except Exception as error:
                if isinstance(error, RobotsRefusal) and error.is_passing:
                    postponed.append(sitemap)
                self._failed(sitemap, error)
        self._pending.extend(postponed)

    def skip(self, why: str) -> None:
        self._skipped[why] += 1
        self._reach.stats.inc_value(f"robots/sitemap/skipped/{why}")

    def explain_nothing(self) -> str | None:
        """Return why no page came, unless another origin or an earlier run had them."""
        causes = [*self.faults, *(f"{n} skipped ({why})" for why, n in self._skipped.items())]
        if not causes and self._is_shared:
            return None
        return "; ".join(causes) or "its sitemaps list no pages"

    def is_offsite(self, url: str) -> bool:
        """Tell whether `allowed_domains` would filter the URL."""
        origin = origin_of(url)
        return bool(self._domains and origin and not self._is_allowed(origin.host))

    def _is_allowed(self, host: str) -> bool:
        return f".{host}".endswith(self._domains)

    async def _discover(self) -> None:
        origin, options = self._origin, self._options
        try:
            copy = await self._reach.site_rules.of(origin, self._route)
        except RobotsRefusal as error:
            self.faults.append(str(error))
            return
        self._needs_discovery = False
        given = [url for url in options.urls if origin_of(url) == origin]
        roots = [_Pending(url) for url in given if not url.endswith("/robots.txt")]
        named: list[str] = []
        if copy:
            if moved_to := origin_of(copy.url):
                self._hosts.add(moved_to.host.removeprefix("www."))
            named = [url for each in copy.file.sitemaps if (url := resolve(copy.url, each))]
        if len(roots) < len(given) or not roots or self._is_start_site:
            followed = [_Pending(url) for url in named if options.follows(url)]
            roots += followed or [_Pending(url, is_only_index=True) for url in named]
        for root in roots or [_Pending(f"{origin.url}/sitemap.xml", is_guess=True)]:
            if root_origin := origin_of(root.url):
                self._sitemap_hosts.add(root_origin.host)
                self._add(root)
            else:
                self.skip("not_http")

    def _add(self, sitemap: _Pending) -> None:
        key = self._site, sitemap.url
        if key in self._seen or key in self._done:
            self._is_shared = True
            self._reach.stats.inc_value("robots/sitemap/repeated")
            if sitemap.depth and key in self._seen and self._reach.is_new(self._site, "repeats"):
                logger.info(
                    "The sitemap %s is listed again. Each is read once.", printable(sitemap.url)
                )
        elif sitemap.depth > MAX_DEPTH:
            self._skip_loudly("too_deep", sitemap.url, f"nested more than {MAX_DEPTH} indexes deep")
        else:
            self._seen.add(key)
            self._pending.append(sitemap)

    async def _read(self, sitemap: _Pending, body: bytes, url: str) -> AsyncIterator[list[Page]]:
        batches = read_batches(body, url, html=not sitemap.is_guess)
        if final := origin_of(url):
            self._sitemap_hosts.add(final.host)
        lists_children = lists_anything = False
        for batch in listed_urls(batches, self._options):
            pages = []
            for page in batch:
                lists_anything = True
                if page[1].is_sitemap:
                    lists_children = True
                    self._consider_child(*page, sitemap.depth + 1)
                elif sitemap.is_only_index:
                    self.skip("not_followed")
                elif self._is_wanted(*page):
                    pages.append(page)
            if pages:
                yield pages
            await sleep()
            if self._reach.engine.is_closing:
                return
        if not lists_anything:
            self.faults.append(f"{printable(url)} gives no entries")
        elif not lists_children:
            self._done.add((self._site, sitemap.url))

    def _consider_child(self, url: str, entry: SitemapEntry, depth: int) -> None:
        options, origin = self._options, origin_of(url)
        if not options.follows(url):
            self.skip("not_followed")
        elif options.trust_index_dates and options.since and entry.is_older_than(options.since):
            self.skip("old_sitemap")
        elif (origin and origin.host in self._sitemap_hosts) or self._belongs(url):
            self._add(_Pending(url, depth))

    def _is_wanted(self, url: str, entry: SitemapEntry) -> bool:
        if self._options.since and entry.is_older_than(self._options.since):
            self.skip("old")
            return False
        return self._belongs(url)

    def _belongs(self, url: str) -> bool:
        origin = origin_of(url)
        if origin is None:
            self._skip_loudly("not_http", url, "not http(s)")
        elif origin.host.removeprefix("www.") in self._hosts or self._is_allowed(origin.host):
            return True
        else:
            self._skip_loudly("foreign", url, "neither of that site nor of allowed_domains")
        return False

    def _skip_loudly(self, why: str, url: str, explanation: str) -> None:
        if why not in self._skipped:
            logger.warning(
                "Skipping entries in the sitemaps of %s that are %s, such as %s",
                *(printable(self._origin.url), explanation, printable(url[:300])),
            )
        self.skip(why)

    def _failed(self, sitemap: _Pending, error: Exception) -> None:
        fault = printable(
            f"{sitemap.url[:300]} was not read ({str(error) or type(error).__name__})"
        )
        self.faults.append(
            f"robots.txt names no sitemap, and {fault}" if sitemap.is_guess else fault
        )
        if not sitemap.is_guess and not self._reach.engine.is_closing:
            self._reach.stats.inc_value("robots/sitemap/failed")
            logger.warning("The sitemap %s.", fault)
