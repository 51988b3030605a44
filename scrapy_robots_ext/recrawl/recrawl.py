"""Builds one run's use of a history, joins it to the crawl, and saves it at the end."""

import sqlite3
import time
from pathlib import Path

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from ..allowed_domains import AllowedDomains
from ..compat.engine import Engine
from ..compat.items import Feeds
from ..exceptions import RobotsRefusal
from ..formats.sitemap.entry import SitemapEntry
from ..formats.text import printable
from ..logs import logger
from ..logs.stats import Stats
from ..loop import Worker
from ..signals import request_refused
from ..sitemaps.hooks import ListedPage, SeedingHooks, SeedingListener
from ..sitemaps.options import SitemapOptions
from .file import open_history
from .ledger import HistoryDatabase
from .listings import ListedUrls, as_pages, site_of
from .outcomes import PageOutcomes
from .recipes import Recipes
from .requests import RecrawlRequests
from .visits import Freshness


class Recrawl(SeedingListener):
    def __init__(
        self,
        crawler: Crawler,
        spider: Spider,
        options: SitemapOptions,
        path: Path,
        max_age: float,
        engine: Engine,
        seeding: SeedingHooks,
    ) -> None:
        self._stats = Stats(crawler.stats)
        self._engine = engine
        self._path = path
        self._max_age = max_age
        self._began_at = time.time()
        self._ledger = ledger = HistoryDatabase(open_history(path), spider.name)
        freshness, recipes = Freshness(self._began_at, max_age), Recipes(spider)
        domains = AllowedDomains(spider)
        self.listings = listings = ListedUrls(ledger, freshness, options)
        self.requests = RecrawlRequests(ledger, freshness, listings, recipes, engine, seeding)
        self.outcomes = PageOutcomes(ledger, listings, self.requests, recipes, domains)
        self._feeds = Feeds(crawler, self.outcomes.failed)
        self._have_pipelines_closed = False
        seeding.listeners.append(self)
        seeding.reads_ahead = True
        crawler.signals.connect(self.outcomes.failed, signals.item_error)
        crawler.signals.connect(self.outcomes.failed, signals.spider_error)
        crawler.signals.connect(self._refused, request_refused)
        crawler.signals.connect(self._summarise, signals.spider_closed)
        # Feeds are stored during spider_closed, so only this comes after them.
        crawler.signals.connect(self._save, signals.engine_stopped)

    def began(self, origin: str) -> None:
        self.listings.began(origin)

    async def listed(self, origin: str, entries: list[SitemapEntry]) -> None:
        self.listings.listed(origin, as_pages(entries))

    async def choose(self, origin: str, pages: list[ListedPage]) -> list[ListedPage]:
        return self.listings.choose(origin, pages)

    def prepare(self, seed: Request, entry: SitemapEntry) -> None:
        self.requests.mark_seed(seed, entry)

    async def read(self, origin: str, *, is_whole: bool) -> None:
        await self.listings.read(origin, is_whole=is_whole)

    def seeded(self, origin: str) -> None:
        self.requests.ask_put_off(site_of(origin))

    def continue_work(self) -> bool:
        if has_asked := self.requests.ask_all_put_off():
            # All of them may have been skipped or dropped, which would wake nothing.
            self._engine.wake()
        return has_asked

    def finish(self) -> bool:
        return False

    def close(self) -> None:
        # Links that were held go to the queue, which a JOBDIR keeps.
        self.listings.stop_waiting()
        self._engine.after_pipelines_close(self._pipelines_closed)

    def _pipelines_closed(self) -> None:
        self._have_pipelines_closed = True

    def _refused(self, request: Request, error: RobotsRefusal) -> None:
        if error.is_passing and request.callback is NO_CALLBACK:
            # Nothing tells which page's item this download was for.
            for page in self._engine.pages_being_scraped():
                self.outcomes.spoil(page)

    def _summarise(self) -> None:
        counts = self.listings.counts + self.outcomes.counts + self.requests.counts
        counts["gone"] = len(self.listings.gone)
        for name in ("new", "changed", "unchanged", "aged", "gone", "skipped_links"):
            self._stats.set_value(f"robots/history/{name}", counts[name])
        logger.info(
            "Sitemap pages: %(new)d new, %(changed)d changed, %(unchanged)d unchanged, "
            "%(gone)d gone, and %(aged)d fetched again for sitemap_max_age.",
            dict.fromkeys(("new", "changed", "unchanged", "aged"), 0) | counts,
        )

    async def _save(self) -> None:
        thread, cause = Worker("robots-history"), None
        if not self._feeds.are_stored():
            cause = "a feed could not be stored"
        elif not self._have_pipelines_closed:
            cause = "an item pipeline failed to close"
        try:
            if cause is None:
                forgotten = self._began_at - 2 * self._max_age
                await thread.result(lambda: self._ledger.save(self._began_at, forgotten))
        except sqlite3.Error as error:
            cause = str(error)
        await thread.result(self._ledger.close)
        thread.close()
        if cause:
            logger.error(
                "The history %s was not updated (%s), so the next run fetches these pages again.",
                *(printable(str(self._path)), printable(cause)),
            )
