"""Builds a spider's seeding, and joins it to the crawl."""

from collections.abc import AsyncIterator
from typing import Any
from weakref import WeakSet

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from ..compat.scheduler import DupeFilter, hook_queue
from ..compat.spiders import users_callback_of
from ..integrations.redis.settings import uses_scrapy_redis
from ..logs import logger
from ..wiring import Wiring
from .duplicates import Duplicates
from .kept_links import KeptLinks
from .keys import JobKeys, MemoryKeys, SeenKeys
from .options import Options
from .progress import Progress
from .reach import Reach
from .requests import SeedRequests
from .sameness import Sameness
from .scheduling import Scheduling
from .scope import Domains
from .seeder import Seeder
from .seeds import Seeds
from .spidermw import PRIORITY, SeedLinksMiddleware
from .tools import Tools


class Setup:
    def __init__(self, crawler: Crawler, spider: Spider, options: Options) -> None:
        self._crawler = crawler
        self._spider = spider
        self._options = options
        self._own_start = spider.start
        self._seeder: Seeder | None = None
        self._error: Exception | None = None
        self._logins: WeakSet[Request] = WeakSet()
        jobdir = crawler.settings.get("JOBDIR")
        self._job_keys = JobKeys(jobdir) if jobdir else None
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
            seeder.restore(Progress(getattr(self._spider, "state", {}) if is_kept else {}))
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
        self._hooks = hooks = wiring.seeding
        engine, reporter, waiting = wiring.engine, wiring.reporter, wiring.waiting
        site_of = wiring.sites.key
        reach = Reach(engine, wiring.site_rules, reporter.stats, crawler.signals, reporter.is_new)
        domains = Domains(lambda: getattr(spider, "allowed_domains", None))
        tools, sameness = Tools(reach, self._options, domains), Sameness(spider)
        keys = self._open_keys(engine.scheduler)
        crawler.signals.connect(keys.close, signals.spider_closed)
        self._duplicates = duplicates = Duplicates(
            engine,
            tools.tasks,
            DupeFilter(crawler),
            keys,
            crawler.request_fingerprinter.fingerprint,
            sameness,
            KeptLinks(tools.spool, spider, sameness),
            limits_depth=bool(crawler.settings.getint("DEPTH_LIMIT")),
        )
        self._scheduling = scheduling = Scheduling(duplicates, domains, reporter.stats, site_of)

        def queued(site: str) -> int:
            if hooks.queued:
                return hooks.queued(site)
            return waiting.queued(site) if waiting.queues else scheduling.queued[site]

        requests = SeedRequests(spider, self._options)
        seeds = Seeds(tools, hooks, requests, scheduling, site_of, queued)
        self._seeder = seeder = Seeder(seeds, duplicates, reporter.deferrals)
        hook_queue(crawler, scheduling.enqueue, scheduling.dequeued)
        hooks.is_held = self._options.after is not None
        hooks.add_start_request, hooks.resume = seeder.add_start_request, seeder.resume
        hooks.entered_callback, hooks.left_callback = self._entered, self._left
        wiring.ending.sources.append(seeder)
        wiring.inflight.on_dequeued.append(seeder.dequeued)
        reporter.progress.backlogs.append(seeder.backlog)
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(seeder.read_start_page, signals.response_received)

    def _open_keys(self, scheduler: Any) -> SeenKeys:
        if uses_scrapy_redis(self._crawler.settings):
            from ..integrations.redis.keys import RedisKeys

            return RedisKeys(scheduler)
        if self._job_keys:
            self._job_keys.load()
        return self._job_keys or MemoryKeys()

    def _scheduled(self, request: Request) -> None:
        assert self._seeder
        self._seeder.follow_start(request)
        self._scheduling.keep_on_site(request)

    def _entered(self, request: Request) -> None:
        self._duplicates.answered(request)
        if self._hooks.is_held:
            login = getattr(self._spider, self._options.after or "")
            if users_callback_of(self._spider, request) == login:
                self._logins.add(request)

    def _left(self, request: Request) -> None:
        if self._seeder and self._hooks.is_held and request in self._logins:
            meta = request.meta
            self._seeder.release({"cookiejar": meta["cookiejar"]} if "cookiejar" in meta else {})
