"""Asks a site about the pages that have left its sitemaps: only it can say that one is gone."""

from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from math import inf
from time import monotonic
from typing import Any
from urllib.parse import urljoin, urlsplit

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from ..allowed_domains import AllowedDomains
from ..compat.engine import Engine
from ..exceptions import RobotsRefusal
from ..fetch.responses import challenge_of
from ..fetch.route import for_page
from ..formats.text import count, printable
from ..formats.urls import origin_of
from ..logs import logger
from ..meta_keys import SITEMAP_KEY
from ..sitemaps.discovery import may_seed
from ..sitemaps.tasks import BackgroundTasks, TimeSlices
from .database import NEWS, HistoryDatabase, MissingPages, sitemap_number
from .listings import ListedSite, page_key, site_of
from .responses import PERMANENT_REDIRECTS, body_hash

# A check's value of SITEMAP_KEY, where the downloads of sitemaps count from 1.
REMOVAL_CHECK = 0
# For each site and run: so many checks, or this share of its pages if that is more, and so long.
MAX_CHECKS, _MAX_SHARE, _MAX_SECONDS = 500, 0.01, 600.0
_AT_ONCE_FOR_SITE, _AT_ONCE = 4, 32
# How many pages of a suspect sitemap must still be there for the rest to be left alone.
_SAMPLE = 3
# Version 1 did not note each page's sitemap. More missing pages than both of these are suspect.
_FEW, _FEW_SHARE = 10, 0.1
# From http to https, to `www.`, and to a trailing slash.
_MAX_HOPS = 3


class CheckedStatus(IgnoreRequest):
    """Carries a check's 404 or redirect past the middlewares that would take it for a ban."""

    def __init__(self, status: int, location: str) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.location = location


class _CheckResult(Enum):
    GONE = auto()
    # It redirects for good to another page.
    MOVED = auto()
    SERVED = auto()
    # It redirects to another spelling of its URL, which the sitemaps now list.
    RESPELT = auto()
    UNDECIDED = auto()


@dataclass
class _SitemapChecks:
    """The checks of the pages that have left one sitemap."""

    pages: MissingPages
    # The sitemap failed, or all its pages have left, so the fault may be its own.
    is_suspect: bool
    # By URL, the hash of the body.
    served: dict[str, int] = field(default_factory=dict)
    removed: int = 0
    undecided: int = 0

    @property
    def is_at_fault(self) -> bool:
        return self.is_suspect and len(self.served) + self.undecided >= self.removed

    @property
    def is_settled(self) -> bool:
        return self.is_at_fault and len(self.served) + self.undecided >= _SAMPLE


@dataclass(eq=False)
class _SiteChecks:
    site: ListedSite
    sitemaps: list[_SitemapChecks]
    # A sitemap that had pages has failed, and any page may have moved to it.
    may_have_moved: bool
    limit: int
    deadline: float = inf
    urls: Iterator[tuple[str, _SitemapChecks]] = field(init=False)


class RemovalChecks:
    """Fills `gone` and `unlisted`. What is not decided in this run waits for a later one."""

    def __init__(
        self,
        database: HistoryDatabase,
        engine: Engine,
        domains: AllowedDomains,
        gone: list[str],
        unlisted: list[str],
    ) -> None:
        self._database = database
        self._engine = engine
        self._domains = domains
        self._gone = gone
        self._unlisted = unlisted
        self.counts: Counter[str] = Counter()
        self._tasks = BackgroundTasks(engine, lambda: None)
        self._waiting: deque[Callable[[], Coroutine[Any, Any, None]]] = deque()
        self._begun: set[str] = set()
        self._sites: list[_SiteChecks] = []

    def start(self, sites: list[ListedSite]) -> bool:
        """Check those sites that have not been checked, and tell whether any check is running."""
        for site in sites:
            # With no sitemap at all, the site may be down in a way that turns every page to a 404.
            has_found = any(each and each.has_found for each in site.coverage.values())
            if has_found and not site.is_being_read and site.name not in self._begun:
                self._begun.add(site.name)
                self._waiting.append(partial(self._plan, site))
        self._start_tasks()
        return self._tasks.running > 0

    def close(self) -> None:
        """Decide about the pages that are still served, with all the evidence that there is."""
        served = (each.served for checks in self._sites for each in checks.sitemaps)
        bodies = [body for each in served for body in each.values()]
        # What other pages have turned into as well may be a maintenance notice.
        notices = self._database.bodies_new_to_pages(bodies) if bodies else set()
        for checks in self._sites:
            at_fault = [each for each in checks.sitemaps if each.served and each.is_at_fault]
            if at_fault:
                _warn_of_sitemaps(checks.site, at_fault)
            for sitemap in checks.sitemaps:
                if not (sitemap.is_at_fault or checks.may_have_moved):
                    for url in (url for url, body in sitemap.served.items() if body not in notices):
                        self._remove(checks.site, url, "unlisted")

    def _start_tasks(self) -> None:
        async def work() -> None:
            while self._waiting and not self._engine.is_closing:
                await self._waiting.popleft()()

        for _ in range(min(len(self._waiting), _AT_ONCE - self._tasks.running)):
            self._tasks.start(work())

    async def _plan(self, site: ListedSite) -> None:
        slices, before = TimeSlices(), Counter[int | None]()
        for _ in self._database.find_missing(site.scope):
            await slices.pause_if_due()
            if self._engine.is_closing:
                return
        if not (missing := self._database.missing(site.scope)):
            return
        for numbers in self._database.count_listed_before(site.scope):
            before.update(numbers)
            await slices.pause_if_due()
            if self._engine.is_closing:
                return
        coverage = [each for each in site.coverage.values() if each]
        incomplete = {sitemap_number(url) for each in coverage for url in each.incomplete}
        if any(each.has_skipped for each in coverage):
            # Of a sitemap that was not read, nothing can be said.
            missing = [each for each in missing if each.sitemap_url in site.sitemaps]
        sitemaps = []
        for pages in missing:
            if pages.sitemap == NEWS:
                # A news sitemap holds two days of stories, so leaving it says nothing.
                for url in self._database.missing_urls(site.scope, NEWS, pages.size):
                    self._database.note_checked(site.scope, url, is_removed=True)
            elif pages.sitemap is None:
                is_suspect = (
                    pages.size > max(_FEW, _FEW_SHARE * before.total()) or not site.sitemaps
                )
                sitemaps.append(_SitemapChecks(pages, is_suspect and not site.has_stories))
            else:
                is_suspect = pages.size == before[pages.sitemap] or pages.sitemap in incomplete
                sitemaps.append(_SitemapChecks(pages, is_suspect))
        limit = max(MAX_CHECKS, int(_MAX_SHARE * before.total()))
        checks = _SiteChecks(site, sitemaps, not incomplete.isdisjoint(before), limit)
        checks.urls = self._urls_to_check(checks)
        self._sites.append(checks)
        self._waiting += [partial(self._check_site, checks)] * _AT_ONCE_FOR_SITE
        self._start_tasks()

    def _urls_to_check(self, checks: _SiteChecks) -> Iterator[tuple[str, _SitemapChecks]]:
        left, checks.deadline = checks.limit, monotonic() + _MAX_SECONDS
        for sitemap in checks.sitemaps:
            for url in self._database.missing_urls(checks.site.scope, sitemap.pages.sitemap, left):
                if sitemap.is_settled or monotonic() > checks.deadline:
                    break
                left -= 1
                yield url, sitemap

    async def _check_site(self, checks: _SiteChecks) -> None:
        site = checks.site
        while not self._engine.is_closing and (following := next(checks.urls, None)):
            url, sitemap = following
            try:
                result, body = await self._check(site, url)
            except Exception as error:
                result, body = _CheckResult.UNDECIDED, 0
                if isinstance(error, RobotsRefusal) and error.is_passing:
                    checks.deadline = 0.0
            if self._engine.is_closing:
                return
            self._note(site, sitemap, url, result, body)

    def _note(
        self, site: ListedSite, sitemap: _SitemapChecks, url: str, result: _CheckResult, body: int
    ) -> None:
        self.counts["checked"] += 1
        self._database.note_checked(site.scope, url, is_removed=False)
        if result is _CheckResult.MOVED and sitemap.is_suspect:
            # Listed pages may always have redirected, as to a language's folder.
            records = self._database.records_of(url)
            if not any(each.body is not None and not each.final_url for each in records):
                result = _CheckResult.UNDECIDED
        if result is _CheckResult.SERVED and sitemap.pages.sitemap is None and site.has_stories:
            # Version 1 did not note which pages were news stories.
            self._database.note_checked(site.scope, url, is_removed=True)
        elif result is _CheckResult.SERVED:
            sitemap.served[url] = body
        elif result is _CheckResult.UNDECIDED:
            sitemap.undecided += 1
        else:
            sitemap.removed += 1
            self._remove(site, url, "unlisted" if result is _CheckResult.RESPELT else "gone")

    async def _check(self, site: ListedSite, url: str) -> tuple[_CheckResult, int]:
        """Return the result, and the hash of the body if the page is served."""
        for _ in range(_MAX_HOPS + 1):
            try:
                response = await self._engine.download(self._request(site, url))
            except CheckedStatus as checked:
                status, location = checked.status, urljoin(url, checked.location)
            else:
                result = (
                    _CheckResult.SERVED if _is_served(url, response) else _CheckResult.UNDECIDED
                )
                return result, body_hash(response.body)
            is_moved = status in PERMANENT_REDIRECTS and origin_of(location)
            if status in (404, 410):
                return _CheckResult.GONE, 0
            if not is_moved or self._engine.is_closing:
                break
            if not _is_same_page(url, location):
                return _CheckResult.MOVED, 0
            if self._database.look_up([url := page_key(location)]):
                return _CheckResult.RESPELT, 0
        return _CheckResult.UNDECIDED, 0

    def _request(self, site: ListedSite, url: str) -> Request:
        arguments, origin = for_page(site.route, url), origin_of(url)
        arguments["meta"] |= {
            SITEMAP_KEY: REMOVAL_CHECK,
            "allow_offsite": bool(origin and may_seed(origin.host, site.name, self._domains)),
            "dont_cache": True,
            "dont_redirect": True,
            "dont_retry": True,
        }
        return Request(url, NO_CALLBACK, **arguments)

    def _remove(self, site: ListedSite, url: str, kind: str) -> None:
        (self._gone if kind == "gone" else self._unlisted).append(url)
        self.counts[kind] += 1
        self._database.note_checked(site.scope, url, is_removed=True)


def _is_served(url: str, response: Response) -> bool:
    # A handler may follow redirects itself, and not say of which kind they were.
    has_moved = site_of(response.url) == site_of(url) and not _is_same_page(url, response.url)
    return response.status == 200 and not (has_moved or challenge_of(response))


def _is_same_page(url: str, other: str) -> bool:
    """Tell whether they differ only in scheme, `www.`, case, a last slash or an added query."""
    old, new = urlsplit(url), urlsplit(other)
    is_same_path = old.path.rstrip("/").lower() == new.path.rstrip("/").lower()
    return site_of(url) == site_of(other) and is_same_path and old.query in ("", new.query)


def _warn_of_sitemaps(site: ListedSite, sitemaps: list[_SitemapChecks]) -> None:
    logger.warning(
        "The sitemaps of %s lack %s that %s listed before, but those that were checked are still "
        "served, such as %s. The sitemap seems to be at fault, so they are kept in the history.",
        printable(site.name),
        count(sum(each.pages.size for each in sitemaps), "page"),
        printable(", ".join(each.pages.sitemap_url or "they" for each in sitemaps[:3])),
        printable(min(sitemaps[0].served)),
    )
