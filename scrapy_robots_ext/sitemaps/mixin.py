"""The spider mixin, and the building of the objects that seed its crawl."""

import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from datetime import date, timedelta
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from ..allowed_domains import AllowedDomains
from ..compat.scheduler import DupeFilter, hook_queue
from ..compat.spiders import users_callback_of
from ..logs import logger
from ..settings import uses_scrapy_redis
from ..wiring import Wiring
from .duplicates import SeedDupeFilter
from .hooks import SeedingHooks
from .keys import JobKeys, MemoryKeys, SeenKeys
from .options import SitemapOptions
from .seeder import JobProgress, Seeder
from .seeds import SeedRequests, SeedScheduler
from .signatures import RequestSignatures
from .spidermiddlewares import PRIORITY, SeedLinksMiddleware
from .walk import WalkContext

if TYPE_CHECKING:
    from ..recrawl.history import History


class SitemapSeedMixin:
    """Adds the pages in each start site's sitemaps to whatever the spider already does."""

    sitemap_urls: Sequence[str] | str = ()
    sitemap_rules: Sequence[tuple[re.Pattern[str] | str, Callable[..., Any] | str]] = ()
    sitemap_follow: Sequence[re.Pattern[str] | str] | str = ("",)
    sitemap_alternate_links: bool | str = False
    sitemap_since: date | timedelta | str | None = None
    sitemap_trust_index_dates: bool | str = False
    sitemap_after: str | None = None
    sitemap_history: PathLike[str] | str | None = None
    sitemap_max_age: timedelta | float | str = timedelta(days=30)
    _history: "History | None" = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if Spider in cls.__mro__[: cls.__mro__.index(SitemapSeedMixin)]:
            raise TypeError(f"{cls.__name__} must list SitemapSeedMixin before its spider class")

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider: Any = super().from_crawler(crawler, *args, **kwargs)  # type: ignore[misc]
        has_filter = getattr(spider.sitemap_filter, "__func__", None) is not _KEEP_ALL
        options = SitemapOptions.of(spider, spider.sitemap_filter if has_filter else None)
        # `scrapy fetch`, `parse` and `check` put in a `start` of their own, for single pages.
        if not str(spider.start.__module__).startswith(("scrapy.commands", "scrapy.contracts")):
            # Wrapped on the instance, so that a subclass may define `start` freely.
            has_history = bool(spider.sitemap_history)
            spider.start = SeedingSetup(crawler, spider, options, has_history=has_history).start
            if has_history:
                from ..recrawl.history import History

                spider._history = History(crawler, spider, options)
        return spider  # type: ignore[no-any-return]

    @cached_property
    def sitemap_gone(self) -> list[str]:
        """The URLs that have left the sitemaps and the site. Complete once the crawl closes."""
        return []

    @cached_property
    def sitemap_unlisted(self) -> list[str]:
        """The URLs that have left the sitemaps and are still served."""
        return []

    def sitemap_filter(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Yield the entries to use, as in `SitemapSpider`."""
        yield from entries


_KEEP_ALL = SitemapSeedMixin.sitemap_filter


class SeedingSetup:
    """Builds the seeder as the spider opens, and wraps the spider's `start` to feed it."""

    def __init__(
        self, crawler: Crawler, spider: Spider, options: SitemapOptions, *, has_history: bool
    ) -> None:
        self._crawler = crawler
        self._spider = spider
        self._options = options
        self._own_start = spider.start
        self._seeder: Seeder | None = None
        self._error: Exception | None = None
        self._logins: WeakSet[Request] = WeakSet()
        self._has_history = has_history
        jobdir = crawler.settings.get("JOBDIR")
        self._job_keys = JobKeys(jobdir, is_for_one_run=has_history) if jobdir else None
        if not crawler.settings.frozen:
            add = crawler.settings.setdefault_in_component_priority_dict
            add("SPIDER_MIDDLEWARES", SeedLinksMiddleware, PRIORITY)
        crawler.signals.connect(self._opened, signals.spider_opened)

    async def start(self) -> AsyncIterator[Any]:
        if self._error:
            raise self._error
        if seeder := self._seeder:
            # Not sooner: an extension loads `spider.state` as the spider opens.
            is_kept = self._crawler.settings.get("JOBDIR")
            seeder.restore(JobProgress(getattr(self._spider, "state", {}) if is_kept else {}))
        async for output in self._own_start():
            if seeder and isinstance(output, Request):
                seeder.add_start_request(output)
            yield output
        if seeder:
            seeder.add_remaining_sites()

    def _opened(self) -> None:
        # Before any request leaves the queue. Scrapy would swallow an error here.
        try:
            self._open()
        except Exception as error:
            self._error = error

    def _open(self) -> None:
        crawler, spider = self._crawler, self._spider
        wiring = Wiring.find(crawler)
        if wiring is None:
            logger.error(
                "SitemapSeedMixin seeds nothing without the add-on. "
                'Set ADDONS = {"scrapy_robots_ext.Addon": 100}.'
            )
            return
        wiring.guard.attach()
        self._hooks = hooks = SeedingHooks.of(crawler)
        engine, reporter, waiting = wiring.engine, wiring.reporter, wiring.waiting
        domains = AllowedDomains(spider)
        context = WalkContext(crawler, self._options, domains)
        keys = self._open_keys(engine.scheduler)
        crawler.signals.connect(keys.close, signals.spider_closed)
        self._duplicates = duplicates = SeedDupeFilter(
            engine,
            context.tasks,
            DupeFilter(crawler),
            keys,
            crawler.request_fingerprinter.fingerprint,
            RequestSignatures(spider),
            context.spool,
            limits_depth=bool(crawler.settings.getint("DEPTH_LIMIT")),
            is_listed=hooks.is_listed,
        )
        self._scheduler = scheduler = SeedScheduler(
            engine,
            context.spool,
            hooks,
            SeedRequests(spider, self._options),
            duplicates,
            domains,
            reporter.stats,
            wiring.sites.key,
            lambda site: waiting.queued(site) if waiting.queues else None,
        )
        self._seeder = seeder = Seeder(context, hooks, scheduler, duplicates, reporter.deferrals)
        hook_queue(crawler, scheduler.enqueue, scheduler.dequeued)
        hooks.is_held = self._options.after is not None
        hooks.add_start_request, hooks.resume = seeder.add_start_request, seeder.resume
        hooks.entered_callback, hooks.left_callback = self._entered_callback, self._left_callback
        wiring.closing.sources.append(seeder)
        wiring.inflight.on_dequeued.append(seeder.dequeued)
        reporter.progress.backlogs.append(seeder.backlog)
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(seeder.read_start_page, signals.response_received)

    def _open_keys(self, scheduler: Any) -> SeenKeys:
        if uses_scrapy_redis(self._crawler.settings):
            from ..integrations.redis.keys import RedisKeys

            return RedisKeys(scheduler, is_for_one_run=self._has_history)
        if self._job_keys:
            self._job_keys.load()
        return self._job_keys or MemoryKeys()

    def _scheduled(self, request: Request) -> None:
        assert self._seeder
        self._seeder.follow_start(request)
        self._scheduler.keep_on_site(request)

    def _entered_callback(self, request: Request) -> None:
        self._duplicates.note_response(request)
        if self._hooks.is_held:
            login = getattr(self._spider, self._options.after or "")
            if users_callback_of(self._spider, request) == login:
                self._logins.add(request)

    def _left_callback(self, request: Request) -> None:
        if self._seeder and self._hooks.is_held and request in self._logins:
            meta = request.meta
            self._seeder.release({"cookiejar": meta["cookiejar"]} if "cookiejar" in meta else {})
