"""Finds out which pages the spider has handled, and what each of them led to."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from ..allowed_domains import AllowedDomains
from ..compat.requests import header
from ..formats.urls import origin_of
from .ledger import HistoryDatabase, StoredLink
from .listings import ListedUrls, site_of
from .marks import HistoryMark, mark_of
from .recipes import Recipes, page_key
from .requests import RecrawlRequests
from .visits import readable_dates

# A cached or broken-off response may be older, or less, than the page that is listed.
_NOT_THE_PAGE = {"cached", "dataloss"}


@dataclass(slots=True)
class _PageInCallback:
    mark: HistoryMark
    validators: tuple[str | None, str | None]
    # Each link's URL, way and recipe. The way is None for one that is never skipped.
    links: set[tuple[str, str | None, str]] = field(default_factory=set)
    is_pinned: bool = False


class PageOutcomes:
    def __init__(
        self,
        ledger: HistoryDatabase,
        listings: ListedUrls,
        requests: RecrawlRequests,
        recipes: Recipes,
        domains: AllowedDomains,
    ) -> None:
        self._ledger = ledger
        self._listings = listings
        self._requests = requests
        self._recipes = recipes
        self._domains = domains
        self._in_callback: WeakKeyDictionary[Request, _PageInCallback] = WeakKeyDictionary()
        self.counts: Counter[str] = Counter()

    def entered(self, response: Response) -> None:
        """Hear that a response has passed every middleware, and goes to its callback."""
        request, mark = response.request, mark_of(response.request)
        is_answer = response.status < 400 or response.status in (404, 410)
        if not (request and mark and is_answer) or _NOT_THE_PAGE.intersection(response.flags):
            return
        self.counts["changed"] += mark.is_undated
        validators: tuple[str | None, str | None] = None, None
        if response.status == 200 and page_key(response.url) == mark.url:
            validators = header(response, "ETag") or None, header(response, "Last-Modified") or None
        self._in_callback[request] = _PageInCallback(mark, validators)

    def led_to(self, response: Response, link: Request) -> None:
        page = self._in_callback.get(response.request) if response.request else None
        origin = origin_of(link.url)
        is_offsite = origin and self._domains and origin.host not in self._domains
        if page is None or (is_offsite and not link.meta.get("allow_offsite")):
            return
        if (recipe := self._recipes.write(link)) is None:
            page.is_pinned = True
        else:
            way = None if link.dont_filter else self._recipes.way(link)
            page.links.add((page_key(link.url), way, recipe))

    def finished(self, response: Response) -> None:
        if response.request and (page := self._in_callback.pop(response.request, None)):
            self._record(page)

    def failed(self, response: Any) -> None:
        """Hear that a callback has raised, or that an item has not come through whole."""
        if isinstance(response, Response) and response.request:
            self.spoil(response.request)

    def spoil(self, request: Request) -> None:
        if mark := mark_of(request):
            self._ledger.note_spoilt(mark.url, mark.way)

    def not_modified(self, response: Response) -> None:
        mark = mark_of(response.request)
        assert mark
        self.counts["unchanged"] += 1
        self._requests.follow_links_of(mark.url, mark.links)

    def _record(self, page: _PageInCallback) -> None:
        mark = page.mark
        urls = [mark.url, *(url for url, _, _ in page.links)]
        lastmods = {url: lastmod for url, lastmod, _ in self._ledger.look_up(urls)}
        for url in urls:
            if url not in lastmods and self._requests.must_wait(url):
                self._listings.when_read(site_of(url), partial(self._record, page))
                return
        if mark.url not in lastmods:
            # It is never skipped, so it will make its requests itself.
            return
        unlisted: set[StoredLink] = set()
        for url, way, recipe in page.links:
            if way and url in lastmods:
                self._ledger.note_asked(url, way, is_seed=False, recipe=recipe)
            else:
                unlisted.add((url, recipe))
        lastmod = readable_dates(lastmods[mark.url] if mark.lastmod is None else mark.lastmod)
        self._ledger.note_handled(
            mark.url, mark.way, lastmod, page.validators, unlisted, is_pinned=page.is_pinned
        )
