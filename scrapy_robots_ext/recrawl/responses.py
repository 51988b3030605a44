"""Notes what came of each page, and at the end of the run turns that into records and counts."""

import time
from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from ..allowed_domains import AllowedDomains
from ..compat.requests import header
from ..fetch.responses import challenge_of
from ..formats.urls import origin_of
from ..meta_keys import START_KEY
from .database import FetchedPage, FoundLink, HistoryDatabase
from .listings import page_key, site_of
from .records import Evidence, dates_at_fetch, has_same_body, updated_record
from .requests import HistoryMeta, RecrawlRequests, history_meta

PERMANENT_REDIRECTS = (301, 308)
# A cached or broken-off response may be older, or less, than the page that is listed.
_NOT_THE_PAGE = {"cached", "dataloss"}
# A 202, 204 or 206 is not the whole page. Redirects come only if the spider asks.
_STATUSES_OF_A_PAGE = {200, 203, 301, 302, 303, 307, 308, 404, 410}
# A page with several records counts as the first of these that one of them is.
_COUNTS = ("changed", "new", "aged", "unchanged")


@dataclass(slots=True)
class _PageInCallback:
    meta: HistoryMeta
    evidence: Evidence
    links: set[FoundLink] = field(default_factory=set)
    is_pinned: bool = False


class RecrawlResponses:
    """A page is handled once its callback has finished, unless an error spoils it later.

    With `has_other_workers`, any page may be in a sitemap that this process has not read.
    """

    def __init__(
        self,
        database: HistoryDatabase,
        requests: RecrawlRequests,
        domains: AllowedDomains,
        *,
        has_other_workers: bool,
    ) -> None:
        self._database = database
        self._requests = requests
        self._domains = domains
        self._has_other_workers = has_other_workers
        self._in_callback: WeakKeyDictionary[Request, _PageInCallback] = WeakKeyDictionary()
        self.counts: Counter[str] = Counter()
        # By site, the pages that came whole for their dates, and had not changed.
        self.needless: Counter[str] = Counter()

    def entered(self, response: Response) -> None:
        """The response has passed every middleware, and goes to its callback."""
        request, meta = response.request, history_meta(response.request)
        if not (
            request and meta and _is_the_page(response) and self._is_worth_noting(request, meta)
        ):
            return
        evidence = _evidence(meta, request, response)
        if response.status == 200:
            if START_KEY in request.meta:
                self._requests.is_start_served[site_of(meta.url)] = True
            evidence = evidence._replace(
                etag=header(response, "ETag") or None,
                modified=header(response, "Last-Modified") or None,
                body=body_hash(response.body),
            )
        self._in_callback[request] = _PageInCallback(meta, evidence)

    def _is_worth_noting(self, request: Request, meta: HistoryMeta) -> bool:
        # A start page shows when the whole site has one notice, though a single page is due.
        return (
            meta.lastmod is not None
            or START_KEY in request.meta
            or self._has_other_workers
            or self._requests.may_yet_be_listed(meta.url)
            or bool(self._database.look_up([meta.url]))
        )

    def led_to(self, response: Response, link: Request) -> None:
        page = self._in_callback.get(response.request) if response.request else None
        origin = origin_of(link.url)
        is_offsite = origin and self._domains and origin.host not in self._domains
        if page is None or (is_offsite and not link.meta.get("allow_offsite")):
            return
        if (link_json := self._requests.to_json(link)) is None:
            page.is_pinned = True
        else:
            signature = "" if link.dont_filter else self._requests.signature(link)
            page.links.add((page_key(link.url), link_json, signature))

    def finished(self, response: Response) -> None:
        if response.request and (page := self._in_callback.pop(response.request, None)):
            links = self._database.add_found_links(self._without_listed(page.links))
            evidence = page.evidence._replace(links=links, is_pinned=page.is_pinned)
            self._database.note_fetched(page.meta.url, page.meta.signature, evidence)

    def not_modified(self, request: Request, response: Response) -> None:
        meta = history_meta(request)
        assert meta
        evidence = _evidence(meta, request, response)._replace(is_not_modified=True)
        self._database.note_fetched(meta.url, meta.signature, evidence)
        self._requests.replay_links(meta.url, meta.links)

    def dropped(self, request: Request) -> None:
        """A page that has moved for good to another listed one has nothing of its own to fetch."""
        meta = history_meta(request)
        if meta and "redirect_reasons" in request.meta:
            evidence = _evidence(meta, request)
            if (
                evidence.final_url
                and not evidence.is_temporary_redirect
                and self._database.look_up([evidence.final_url])
            ):
                self._database.note_fetched(meta.url, meta.signature, evidence)

    def failed(self, response: Any) -> None:
        """A callback has raised, or an item has not come through whole."""
        if isinstance(response, Response) and response.request:
            self.spoil(response.request)

    def spoil(self, request: Request) -> None:
        if meta := history_meta(request):
            self._database.note_spoilt(meta.url, meta.signature)

    def conclude(self, now: float) -> None:
        """Work out the new records and the counts. It blocks, and no response may come after it."""
        database = self._database
        # A page that has turned empty is as doubtful as one that now looks like others.
        shared = database.newly_shared_bodies() | {body_hash(b"")}
        # Links that were found before their sitemap was read may be listed after all.
        link_sets: dict[str | None, str | None] = {
            name: database.add_links({link[:2] for link in self._without_listed(links)})
            for name, links in database.found_links()
        }
        owed = database.count_due()
        for url, group in groupby(database.fetched_pages(), lambda page: page.url):
            pages = list(group)
            for page in pages:
                lastmod = dates_at_fetch(page.evidence.lastmod, page.listed_lastmod, now)
                if lastmod is not None or self._has_other_workers:
                    links = link_sets.get(page.evidence.links)
                    seen = page.evidence._replace(lastmod=lastmod, links=links)
                    record = updated_record(page.record, seen, now, shares_body=seen.body in shared)
                    database.note_record(url, record)
            owed -= pages[0].was_due
            self._count(url, pages)
        if not self._has_other_workers:
            self.counts["owed"] = owed

    def _count(self, url: str, pages: list[FetchedPage]) -> None:
        first = pages[0]
        is_from_another_worker = first.listed_lastmod is None and first.evidence.lastmod is not None
        if first.was_due or is_from_another_worker:
            self.counts[name := min(map(_count_for, pages), key=_COUNTS.index)] += 1
            came_whole = first.evidence.body is not None and not first.record.is_pinned
            if name == "unchanged" and came_whole:
                self.needless[site_of(url)] += _is_redated(first)

    def _without_listed(self, links: set[FoundLink]) -> set[FoundLink]:
        """A link to a listed page is remembered with that page, to be made when that is due."""
        if not links:
            return links
        urls = [url for url, _, signature in links if signature]
        listed = {url for url, _, _ in self._database.look_up(urls)}
        if self._has_other_workers:
            records = ((url, self._database.records_of(url)) for url in urls if url not in listed)
            listed |= {url for url, known in records if any(each.is_seed for each in known)}
        unlisted = set()
        for link in links:
            url, link_json, signature = link
            if signature and url in listed:
                self._database.note_link(url, signature, link_json)
            else:
                unlisted.add(link)
        return unlisted


def _is_the_page(response: Response) -> bool:
    is_whole = response.status in _STATUSES_OF_A_PAGE and _NOT_THE_PAGE.isdisjoint(response.flags)
    return is_whole and not challenge_of(response)


def body_hash(body: bytes) -> int:
    return int.from_bytes(blake2b(body, digest_size=8).digest(), signed=True)


def _evidence(meta: HistoryMeta, request: Request, response: Response | None = None) -> Evidence:
    final_url = page_key((response or request).url)
    reasons = list(request.meta.get("redirect_reasons", ()) if final_url != meta.url else ())
    if response and response.status in (302, 303, 307):
        reasons.append(response.status)
        final_url = page_key(header(response, "Location"))
    age = header(response, "Age") if response else ""
    return Evidence(
        meta.lastmod,
        meta.is_undated,
        meta.is_aged,
        final_url=None if final_url == meta.url else final_url,
        is_temporary_redirect=any(each not in PERMANENT_REDIRECTS for each in reasons),
        cached_at=time.time() - int(age) if age.isdecimal() and len(age) < 12 else None,
    )


def _count_for(page: FetchedPage) -> str:
    if page.record.handled_at is None:
        return "new"
    old, seen = page.record, page.evidence
    # It still redirects to a page that is fetched, and counted, by itself.
    is_alias = seen.body is None and seen.final_url and seen.final_url == old.final_url
    is_comparable = old.body is not None and seen.body is not None
    if has_same_body(old, seen) or is_alias or (seen.was_aged and not is_comparable):
        return "aged" if seen.was_aged else "unchanged"
    return "changed"


def _is_redated(page: FetchedPage) -> bool:
    return not page.record.lastmod or page.evidence.lastmod != page.record.lastmod
