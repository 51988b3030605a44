"""Joins a history to a crawl: opens it, follows the seeding, sums up the run, and saves it."""

import os
import sqlite3
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from ..allowed_domains import AllowedDomains
from ..compat.items import Feeds, watch_close_handlers
from ..exceptions import RobotsRefusal
from ..fetch.route import Route
from ..formats.sitemap.entry import SitemapEntry
from ..formats.text import printable
from ..logs import logger
from ..loop import Worker
from ..policy.config import SettingError, read_period_seconds
from ..settings import uses_scrapy_redis
from ..signals import request_refused
from ..sitemaps.hooks import Coverage, ListedPage, SeedingHooks, SeedingListener
from ..sitemaps.options import SitemapOptions
from ..sitemaps.signatures import RequestSignatures, SpooledRequests
from ..spool import Spool
from ..wiring import Wiring
from .database import HistoryDatabase
from .file import open_history
from .listings import ListedUrls, site_of
from .middlewares import (
    CallbackMiddleware,
    ConditionalMiddleware,
    LinksMiddleware,
    OwnResponsesMiddleware,
)
from .records import Freshness
from .removals import RemovalChecks
from .requests import RecrawlRequests, history_meta
from .responses import RecrawlResponses

_STATS = ("new", "changed", "unchanged", "aged", "gone", "unlisted", "checked", "skipped_links")
# The history is of no use to a site when it skips fewer of its pages than this.
_USEFUL_SHARE = 0.1


class History:
    """Reads a spider's `sitemap_history` and `sitemap_max_age`, and installs the middlewares."""

    def __init__(self, crawler: Crawler, spider: Any, options: SitemapOptions) -> None:
        path = Path(os.fsdecode(spider.sitemap_history)).expanduser()
        max_age = _read_max_age(spider.sitemap_max_age)
        self._crawler = crawler
        self._begin_run = partial(HistoryRun, crawler, spider, options, path, max_age)
        self._run: HistoryRun | None = None
        add = crawler.settings.setdefault_in_component_priority_dict
        add("SPIDER_MIDDLEWARES", LinksMiddleware, 1)
        add("SPIDER_MIDDLEWARES", CallbackMiddleware, 10_001)
        add("DOWNLOADER_MIDDLEWARES", OwnResponsesMiddleware, 690)
        add("DOWNLOADER_MIDDLEWARES", ConditionalMiddleware, 940)

    def open(self) -> "HistoryRun | None":
        """The middlewares call this as they are built, so that a bad file can stop the crawl."""
        if self._run is None and Wiring.find(self._crawler):
            self._run = self._begin_run()
        return self._run


class HistoryRun(SeedingListener):
    """One run's use of the history."""

    def __init__(
        self, crawler: Crawler, spider: Any, options: SitemapOptions, path: Path, max_age: float
    ) -> None:
        wiring, hooks = Wiring.of(crawler), SeedingHooks.of(crawler)
        self._engine = engine = wiring.engine
        self._stats = wiring.reporter.stats
        self._spider = spider
        self._path = path
        self._freshness = freshness = Freshness(time.time(), max_age)
        self._database = database = HistoryDatabase(open_history(path), spider.name)
        self._spool = Spool()
        self._thread = Worker("robots-history")
        domains, signatures = AllowedDomains(spider), RequestSignatures(spider)
        held = SpooledRequests(self._spool, signatures)
        self._listings = listings = ListedUrls(database, freshness, options.urls)
        self.requests = RecrawlRequests(
            database, freshness, listings, signatures, held, engine, hooks
        )
        self.responses = responses = RecrawlResponses(
            database, self.requests, domains, has_other_workers=uses_scrapy_redis(crawler.settings)
        )
        self._removals = RemovalChecks(
            database, engine, domains, spider.sitemap_gone, spider.sitemap_unlisted
        )
        self._feeds = Feeds(crawler, responses.failed)
        # Why nothing may be saved. It is None once all has gone well.
        self._fault: str | None = "an item pipeline failed to close"
        self._are_removals_delivered = True
        hooks.listeners.append(self)
        hooks.reads_ahead = True
        hooks.is_listed = _is_listed
        watch_close_handlers(crawler, self._close_handler_failed)
        crawler.signals.connect(responses.failed, signals.item_error)
        crawler.signals.connect(responses.failed, signals.spider_error)
        crawler.signals.connect(responses.dropped, signals.request_dropped)
        crawler.signals.connect(self._refused, request_refused)
        crawler.signals.connect(self._conclude, signals.spider_closed)
        # Feeds are stored during spider_closed, so only this comes after them.
        crawler.signals.connect(self._save, signals.engine_stopped)

    def began(self, origin: str, route: Route) -> None:
        self._listings.began(origin, route)

    async def listed(self, origin: str, sitemap: str, entries: list[SitemapEntry]) -> None:
        self._listings.listed(origin, sitemap, [(entry.loc, entry) for entry in entries])

    async def choose(self, origin: str, sitemap: str, pages: list[ListedPage]) -> list[ListedPage]:
        return self._listings.choose(origin, sitemap, pages)

    def prepare(self, seed: Request, entry: SitemapEntry) -> None:
        self.requests.prepare_seed(seed, entry)

    async def read(self, origin: str, coverage: Coverage) -> None:
        site = self._listings.sites[site_of(origin)]
        site.coverage[origin] = coverage
        if not site.is_being_read:
            await self.requests.release_held(site)

    def seeded(self, origin: str) -> None:
        if not self._engine.is_closing:
            self.requests.replay_some(site_of(origin))

    def idle(self) -> bool:
        if self.requests.replay_for_all_sites():
            # All of them may have been skipped or dropped, which would wake nothing.
            self._engine.wake()
            return True
        # A site that lists nothing and fails its start page is broken, and so are its 404s.
        is_served, sites = self.requests.is_start_served, self._listings.sites.values()
        working = [site for site in sites if site.sitemaps or is_served.get(site.name, True)]
        return self._removals.start(working)

    def closing(self) -> None:
        self.requests.release_all_held()
        self._removals.close()
        self._engine.after_pipelines_close(self._pipelines_closed)

    def _refused(self, request: Request, error: RobotsRefusal) -> None:
        if error.is_passing and request.callback is NO_CALLBACK:
            # Nothing tells which page's item this download was for.
            for page in self._engine.pages_being_scraped():
                self.responses.spoil(page)
        elif not error.is_passing and (meta := history_meta(request)):
            self._database.note_not_due(meta.url)

    def _pipelines_closed(self) -> None:
        self._fault = None

    def _close_handler_failed(self, handler: object) -> None:
        # Any of them may have been the one to act on `sitemap_gone`.
        self._are_removals_delivered = False
        if handler == self._spider.close:
            # It may also store the run's items.
            self._fault = "the spider's closed() raised an error"

    async def _conclude(self) -> None:
        try:
            await self._thread.result(partial(self.responses.conclude, self._freshness.now))
        except sqlite3.Error as error:
            self._fault = str(error)
            return
        counts, sites = self.responses.counts + self._removals.counts, self._listings.sites.values()
        counts["unchanged"] += sum(site.skipped for site in sites)
        counts["skipped_links"] = self.requests.skipped_links
        # A worker cannot tell which of its seeds the others have fetched.
        knows_owed = "owed" in self.responses.counts
        values = {name: counts[name] for name in (*_STATS, *["owed"] * knows_owed)}
        for name, value in values.items():
            self._stats.set_value(f"robots/history/{name}", value)
        logger.info(
            "Sitemap pages: %(new)d new, %(changed)d changed, %(unchanged)d unchanged, "
            "%(gone)d gone, %(unlisted)d unlisted, and %(aged)d fetched again for sitemap_max_age."
            + " %(owed)d still owed."
            * knows_owed,
            values,
        )
        for site in sites:
            needless, total = self.responses.needless[site.name], site.due + site.skipped
            if needless > total / 2 and site.skipped < _USEFUL_SHARE * total:
                logger.warning(
                    "The history cannot save %s any requests: %d of its %d pages came whole though "
                    "they had not changed. Their dates in the sitemaps are missing or new on each "
                    "run, and no ETag or Last-Modified can stand in.",
                    *(printable(site.name), needless, total),
                )

    async def _save(self) -> None:
        now, max_age = self._freshness
        fault = self._fault if self._feeds.are_stored() else "a feed could not be stored"
        save = partial(self._database.save, are_removals_delivered=self._are_removals_delivered)
        try:
            if fault is None:
                await self._thread.result(partial(save, now, now - 2 * max_age))
        except sqlite3.Error as error:
            fault = str(error)
        await self._thread.result(self._database.close)
        self._thread.close()
        self._spool.close()
        if fault:
            logger.error(
                "The history %s was not updated (%s), so the next run fetches these pages again, "
                "and reports the same pages as gone.",
                *(printable(str(self._path)), printable(fault)),
            )


def _is_listed(request: Request) -> bool:
    meta = history_meta(request)
    return meta is not None and meta.lastmod is not None


def _read_max_age(value: timedelta | float | str) -> float:
    try:
        return read_period_seconds(value.total_seconds() if isinstance(value, timedelta) else value)
    except ValueError:
        message = f"sitemap_max_age must be an age such as 30d or 12h, not {value!r}"
        raise SettingError(message) from None
