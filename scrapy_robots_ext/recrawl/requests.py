"""Decides which of the spider's requests go, and makes those that skipped pages would have."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from scrapy import Request

from ..compat.engine import Engine
from ..formats.sitemap.entry import SitemapEntry
from ..meta_keys import HISTORY_KEY, PAGE_KEY
from ..sitemaps.hooks import SeedingHooks
from ..sitemaps.signatures import RequestSignatures, SpooledRequests
from ..sitemaps.tasks import TimeSlices
from .database import HistoryDatabase
from .listings import ListedSite, ListedUrls, page_key, site_of
from .records import Freshness, PageRecord, PageState, RecheckCause, dates_at_fetch

_REPLAYED_AT_ONCE = 200
# Meta that says how to fetch. Any other may be data from the linking page, or a secret.
_is_switch = re.compile(
    r"rule|rule_name|dont_\w+|handle_httpstatus_\w+|download_timeout|playwright|impersonate"
).fullmatch
_STORED_ARGUMENTS = ("priority", "dont_filter", "callback", "errback")


class HistoryMeta(NamedTuple):
    """What a request carries under HISTORY_KEY, through its redirects and retries.

    Queues store it as a plain tuple, so new fields go last.
    """

    url: str
    signature: str
    # As listed when the request was made, so never newer than the page that it gets.
    lastmod: str | None = None
    # For a conditional request: what to ask with, and the links to follow on a 304.
    etag: str | None = None
    modified: str | None = None
    links: str | None = None
    is_undated: bool = False
    is_aged: bool = False
    # Where the page redirected to last time. The validators are for that URL.
    final_url: str | None = None


def history_meta(request: Request | None) -> HistoryMeta | None:
    values = request and request.meta.get(HISTORY_KEY)
    return HistoryMeta(*values) if values else None


class RecrawlRequests:
    """Gives each request its `HistoryMeta`, and skips links to pages that are not due."""

    def __init__(
        self,
        database: HistoryDatabase,
        freshness: Freshness,
        listings: ListedUrls,
        signatures: RequestSignatures,
        held: SpooledRequests,
        engine: Engine,
        hooks: SeedingHooks,
    ) -> None:
        self._database = database
        self._freshness = freshness
        self._listings = listings
        self._signatures = signatures
        self._held = held
        self._engine = engine
        self._hooks = hooks
        # By site, the held links that are on their way to the scheduler.
        self._releasing: dict[str, Iterator[Request]] = {}
        self._sites_to_replay: set[str] = set()
        self.skipped_links = 0
        # For each site with a start request, whether one has been answered with a page.
        self.is_start_served: dict[str, bool] = {}

    def signature(self, request: Request) -> str:
        """Equal for requests that are the same but for their URL."""
        return self._signatures.signature(request, b"")[:16]

    def prepare_start(self, request: Request) -> None:
        if request.method == "GET":
            self.is_start_served.setdefault(site_of(request.url), False)
            request.meta[HISTORY_KEY] = page_key(request.url), self.signature(request)

    def prepare_seed(self, seed: Request, entry: SitemapEntry) -> None:
        # A rule's hooks may have changed the URL, and it is the listed one that has a history.
        url = page_key(seed.url)
        url = url if self._database.look_up([url]) else page_key(entry.loc)
        meta, _ = self._prepare(seed, url)
        lastmod = dates_at_fetch(meta.lastmod, None, self._freshness.now)
        self._database.note_seed(url, meta.signature, lastmod)

    def goes_now(self, link: Request) -> bool:
        """Tell whether a link goes on its way. If not, it is skipped or is scheduled later."""
        link.meta.pop(HISTORY_KEY, None)
        if link.method != "GET":
            return True
        url = page_key(link.url)
        if not link.dont_filter and self.may_yet_be_listed(url) and not self._is_listed(url):
            self._held.add(site_of(url), link)
            return False
        meta, unchanged = self._prepare(link, url, is_forced=link.dont_filter)
        if unchanged:
            self.replay_links(url, unchanged.links)
        elif link.dont_filter or not self._is_left_to_seeder(meta):
            return True
        self.skipped_links += 1
        return False

    def may_yet_be_listed(self, url: str) -> bool:
        """Tell whether it is worth waiting for the rest of the sitemaps of the URL's site."""
        # No sitemap is read before a login, and another worker's are never read here.
        if self._hooks.is_held or self._hooks.claim or self._engine.is_closing:
            return False
        site = self._listings.sites.get(site_of(url))
        return site is not None and site.is_being_read

    def _is_listed(self, url: str) -> bool:
        return bool(self._database.look_up([url]))

    def _is_left_to_seeder(self, meta: HistoryMeta) -> bool:
        """In a cluster, the worker that reads the sitemaps makes the request if it is due."""
        if not self._hooks.claim or meta.lastmod is not None:
            return False
        site = self._listings.sites.get(site_of(meta.url))
        return (site is None or site.is_being_read) and any(
            record.signature == meta.signature and (record.is_seed or record.link_json)
            for record in self._database.records_of(meta.url)
        )

    def _prepare(
        self, request: Request, url: str, *, is_forced: bool = False
    ) -> tuple[HistoryMeta, PageRecord | None]:
        """Set the request's meta. Return that, and the page's record if it is unchanged."""
        rows, signature = self._database.look_up([url]), self.signature(request)
        meta, state = HistoryMeta(url, signature, rows[0][1] if rows else None), None
        record = next((each for _, _, each in rows if each and each.signature == signature), None)
        if record and not is_forced:
            state = self._freshness.state(url, meta.lastmod or "", record)
            meta = meta._replace(
                is_undated=state is PageState.UNDATED, is_aged=state is PageState.AGED
            )
            if self._may_be_conditional(url, record, state):
                meta = meta._replace(
                    etag=record.etag,
                    modified=record.modified,
                    links=record.links,
                    final_url=record.final_url,
                )
        request.meta[HISTORY_KEY] = tuple(meta)
        return meta, record if state is PageState.UNCHANGED else None

    def _may_be_conditional(self, url: str, record: PageRecord, state: PageState) -> bool:
        if state is PageState.UNCHANGED or record.is_pinned or not (record.etag or record.modified):
            return False
        # Its content may lie elsewhere: in the URLs that it asks for, or behind a script that all
        # pages share. A 304 would then hide the change that its date speaks of.
        return state is PageState.UNDATED or not (
            record.links
            or record.body is None
            or RecheckCause.SHARED_BODY & (record.rechecked_for or 0)
            or self._database.is_body_shared(url, record)
        )

    # Links that waited for their site's sitemaps

    async def release_held(self, site: ListedSite) -> None:
        links, slices = self._held_links(site.name), TimeSlices()
        while not (self._engine.is_closing or site.is_being_read) and (link := next(links, None)):
            self._schedule(link)
            await slices.pause_if_due()

    def release_all_held(self) -> None:
        """As the crawl closes, they go to the queue, which a JOBDIR keeps."""
        for site in self._listings.sites:
            for link in self._held_links(site):
                self._schedule(link)

    def _held_links(self, site: str) -> Iterator[Request]:
        links = self._releasing[site] = chain(self._releasing.get(site, ()), self._held.take(site))
        return links

    def _schedule(self, link: Request) -> None:
        if self.goes_now(link):
            self._engine.crawl(link)

    # Links that are remembered

    def to_json(self, link: Request) -> str | None:
        """Return None for a request that holds more than its URL, callbacks and switches."""
        signatures, meta = self._signatures, self._signatures.chosen_meta(link)
        has_data = link.cb_kwargs or link.body or link.cookies or signatures.chosen_headers(link)
        is_plain = type(link) is Request and link.method == "GET" and all(map(_is_switch, meta))
        if (
            has_data
            or not is_plain
            or (values := signatures.to_dict(link, _STORED_ARGUMENTS)) is None
        ):
            return None
        try:
            return json.dumps({key: each for key, each in values.items() if each} | {"meta": meta})
        except TypeError:
            return None

    def replay_links(self, url: str, links: str | None) -> None:
        """Have the requests made that an unchanged page would have led to."""
        if links:
            self._database.add_to_replay(site := site_of(url), self._database.links_once(links))
            self._sites_to_replay.add(site)

    def replay_some(self, site: str) -> bool:
        """Make some of the site's remembered requests, and tell whether there were any."""
        links = self._database.take_to_replay(site, _REPLAYED_AT_ONCE)
        for url, link_json in links:
            values = json.loads(link_json) | {"url": url}
            if "rule" in values["meta"]:
                values["meta"]["link_text"] = ""
            # As if a seed had led to it, so that it shadows none of the spider's own.
            values["meta"][PAGE_KEY] = "unchanged"
            if link := self._signatures.from_dict(values):
                self._schedule(link)
        return bool(links)

    def replay_for_all_sites(self) -> bool:
        sites = {*self._listings.sites, *self._sites_to_replay}
        return sum(map(self.replay_some, sites)) > 0
