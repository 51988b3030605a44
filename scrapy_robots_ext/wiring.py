"""Builds one crawler's objects, and hands each only what it needs.

This is the one module of the core that imports features. Only the classes that Scrapy itself
builds may ask for a `Wiring`, to take their parts from it.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.misc import load_object

from .closing import Closing, UnfinishedPages
from .compat.engine import Engine
from .compat.guard import Guard
from .compat.handlers import Handlers
from .compat.items import check_media_pipelines
from .compat.middlewares import ExceptionHooks
from .compat.scheduler import DupeFilter
from .compat.slots import Slots
from .dispatch import Dispatcher
from .downloader import Downloader, DownloadWrapper
from .fetch.fetcher import Fetcher
from .fetch.http import FileClient
from .fetch.route import HandlerOptions, Routes
from .fetch.site_rules import SiteRules
from .fetch.transfers import Transfers
from .identity import Identity
from .inflight import InFlight
from .jobdir import PaceFile
from .limits.handler import Failures
from .limits.logs import LimitLog
from .limits.source import SiteLimits
from .logs.listener import Listener
from .logs.reporter import Reporter
from .meta_keys import is_page
from .policy.admission import Admission
from .policy.clock import Clock
from .policy.files import ROBOTS_TXT, TDMREP
from .policy.origins import Origins
from .policy.pacer import Pacer, Pauses
from .policy.ready import WaitQueues
from .policy.sites import Sites
from .services import Service, Services
from .settings import PROJECT_SCHEDULER, is_queue_kept, read_config, uses_scrapy_redis
from .store.backends import Store
from .store.shared_files import SharedFiles
from .store.sharing import StoreConnection
from .waiting import HeldRequests

if TYPE_CHECKING:
    from .integrations.playwright.deadlocks import Deadlocks

_ATTRIBUTE = "_scrapy_robots_ext"


class Component:
    """The base of the middlewares and the extension."""

    def __init__(self, crawler: Crawler) -> None:
        raise NotImplementedError

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)


class Wiring:
    """One crawler's objects. The first component that Scrapy builds makes them."""

    def __init__(self, crawler: Crawler) -> None:
        self.config = config = read_config(crawler.settings)
        self.clock = clock = Clock()
        self.sites = sites = Sites(config.pace_groups)
        self.waiting = waiting = WaitQueues()
        self.engine = engine = Engine(crawler)
        self.slots = slots = Slots(clock.now, waiting.offer)
        self.handlers = handlers = Handlers(crawler)
        plugins = _Plugins(crawler.settings, handlers)
        self.services = services = Services(plugins.service_of, plugins.is_api_call)
        self.routes = routes = Routes(crawler, services.site_url, plugins.options_for)
        self.jobdir: str | None = crawler.settings.get("JOBDIR")
        self._crawler = crawler

        pauses = Pauses(clock.now)
        self._store = store = StoreConnection(
            config, clock, waiting, sites, pauses, schedulers_store(crawler.settings)
        )
        limits = SiteLimits(config, clock, pauses, waiting, store.leases)
        self.identity = identity = Identity(
            crawler, config, sites, services, routes, limits.limited_part
        )
        sources = [store.leases, limits] if config.paces else [limits]
        self.pacer = pacer = Pacer(config, clock, pauses, sources)
        self._pace_file = PaceFile(self.jobdir, pacer, clock.wall) if self.jobdir else None
        if self._pace_file:
            self._pace_file.restore(store.site_of, store.doubt)
        audit_log = self._open_audit_log() if config.audit_log else None
        self.reporter = reporter = Reporter(
            crawler, config, clock, pacer, waiting, audit_log, services.site_url
        )
        self._limit_log = LimitLog(clock.now, limits, reporter, paces=config.paces)
        self.failures = Failures(
            crawler, config, clock, sites, engine, limits, self._limit_log, waiting.wake
        )

        def has_requests(host: str) -> bool:
            return sites.key(host) in waiting

        self.robots = Origins(ROBOTS_TXT, config, clock, has_requests)
        self.reservations = Origins(TDMREP, config, clock, has_requests)
        transfers = Transfers(clock.now, crawler.signals, engine, handlers)
        client = FileClient(crawler, engine, config.timeout)
        file_client = store.client if store.shares_files else None
        shared_files = SharedFiles(config, clock, engine, file_client)
        self.fetcher = Fetcher(
            crawler,
            config,
            clock,
            engine,
            client,
            transfers,
            routes,
            shared_files,
            pacer,
            waiting,
            reporter,
        )
        self.admission = admission = Admission(
            config,
            clock,
            self.robots,
            self.reservations,
            pacer,
            reporter.listener_wait,
            self.fetcher.start,
            reporter.waits.begin,
        )

        self.held_requests = held_requests = HeldRequests(clock, admission, pacer, waiting)
        self.site_rules = SiteRules(identity, held_requests, self.robots, reporter)
        is_kept = is_queue_kept(crawler.settings)
        self.unfinished = unfinished = UnfinishedPages(crawler, engine, is_kept=is_kept)
        self.inflight = inflight = InFlight(
            clock.now, engine, identity, pacer, services, slots, waiting
        )
        self.dispatch = Dispatcher(
            clock.now,
            admission,
            engine,
            identity,
            inflight,
            held_requests,
            services,
            slots,
            waiting,
        )
        self.closing = Closing(
            clock.now,
            crawler.signals,
            engine,
            held_requests,
            waiting.queues,
            reporter,
            unfinished,
            self.fetcher.abort,
        )
        self.closing.sources.append(self.failures)
        self.guard = Guard(crawler, self._attach)
        self.downloader = Downloader(
            engine,
            self.guard,
            inflight,
            self.failures,
            services,
            unfinished,
            ExceptionHooks(crawler),
            routes.remove_secrets,
            client.at_gate,
            transfers.send,
            self._wrapper_for,
        )
        crawler.signals.connect(self._closed, signals.spider_closed)

    @classmethod
    def of(cls, crawler: Crawler) -> "Wiring":
        wiring = cls.find(crawler)
        if wiring is None:
            setattr(crawler, _ATTRIBUTE, wiring := cls(crawler))
        return wiring

    @staticmethod
    def find(crawler: Crawler) -> "Wiring | None":
        return getattr(crawler, _ATTRIBUTE, None)

    @cached_property
    def deadlocks(self) -> "Deadlocks":
        from .integrations.playwright.deadlocks import Deadlocks

        return Deadlocks(self.clock.now, self.inflight, self.pacer, self.slots)

    def _open_audit_log(self) -> Listener:
        from .audit.log import AuditLog

        return AuditLog(self.config, self._crawler.spider, self.clock.now, self.pacer)

    def _wrapper_for(self, request: Request) -> DownloadWrapper | None:
        # By the request, as any download handler may pass it on to scrapy-playwright's.
        is_rendered = request.meta.get("playwright") and is_asyncio_available()
        return self._browser if is_rendered and self.config.reads_robots_txt else None

    @cached_property
    def _browser(self) -> DownloadWrapper:
        from .integrations.playwright.calls import PageCalls
        from .integrations.playwright.downloads import BrowserDownloads
        from .integrations.playwright.subrequests import SubrequestFilter
        from .integrations.playwright.tab import NavigationTurns

        config, clock, identity, deadlocks = self.config, self.clock, self.identity, self.deadlocks
        subrequests = SubrequestFilter(
            config, clock, identity, self.held_requests, deadlocks, self.reporter
        )
        turns = NavigationTurns(
            clock, identity, self.inflight, self.pacer, self.downloader, self.failures, deadlocks
        )
        calls = PageCalls(clock.now, config.unreachable_wait)
        return BrowserDownloads(
            self._crawler.settings,
            self.handlers,
            self.inflight,
            deadlocks,
            turns,
            subrequests,
            calls,
        )

    def _attach(self) -> None:
        self.slots.attach(self._crawler.engine.downloader)
        self.handlers.attach(paces=self.config.paces)
        check_media_pipelines(self._crawler)
        if self.unfinished.is_kept:
            DupeFilter(self._crawler).check()
        self.engine.count_pages_only(is_page)
        self.reporter.start(self.identity.default_token)
        # After all that may fail, so that no request passes hooks which are not ready.
        self.engine.attach(self.downloader, self._begin_closing, self.closing.cut_off)
        self._store.start()

    def _begin_closing(self) -> None:
        self.dispatch.close()
        self.closing.begin()

    async def _closed(self, reason: str) -> None:
        self._limit_log.finish()
        self.reporter.finish(reason)
        if self._pace_file:
            self._pace_file.save()
        self.fetcher.close()
        await self._store.close()


class _Plugins:
    """Loads the integration for a plugin when the first request shows that it is in use."""

    _ZYTE_KEYS = frozenset(("zyte_api", "zyte_api_automap", "zyte_api_provider"))
    _IMPERSONATE_KEYS = frozenset(("impersonate", "impersonate_args", "impersonate_curl_options"))

    def __init__(self, settings: BaseSettings, handlers: Handlers) -> None:
        self._settings = settings
        self._handlers = handlers
        # Its settings can send requests there that have none of its meta keys.
        self._has_zyte = any(str(name).startswith("ZYTE_API_") for name in settings)

    def service_of(self, request: Request) -> Service | None:
        return self._splash if "splash" in request.meta else None

    def options_for(self, request: Request) -> list[HandlerOptions]:
        options = []
        if self._has_zyte or not self._ZYTE_KEYS.isdisjoint(request.meta):
            options.append(self._zyte)
        if not self._IMPERSONATE_KEYS.isdisjoint(request.meta):
            options.append(self._impersonate)
        return options

    @staticmethod
    def is_api_call(url: str, page: str) -> bool:
        from .integrations.scraping_apis import is_api_call

        return is_api_call(url, page)

    @cached_property
    def _splash(self) -> Service:
        from .integrations.splash import Splash

        return Splash()

    @cached_property
    def _zyte(self) -> HandlerOptions:
        from .integrations.zyte import ZyteOptions

        return ZyteOptions(self._settings, self._handlers)

    @cached_property
    def _impersonate(self) -> HandlerOptions:
        from .integrations.impersonate import ImpersonateOptions

        return ImpersonateOptions()


def schedulers_store(settings: BaseSettings) -> Callable[[], Store] | None:
    """Return how to open the Redis that scrapy-redis uses as a store, if it is in use."""
    for name in ("SCHEDULER", PROJECT_SCHEDULER):
        if uses_scrapy_redis(settings, name):
            from .integrations.redis.store import open_schedulers_store

            return partial(open_schedulers_store, load_object(settings[name]), settings)
    return None
