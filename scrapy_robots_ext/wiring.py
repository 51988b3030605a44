"""Builds one crawler's objects, and hands each only what it needs.

Only the classes that Scrapy itself builds may ask for this, to take their parts from it.
"""

from scrapy import Request, signals
from scrapy.crawler import Crawler

from .closing import Closing
from .compat.engine import Engine
from .compat.guard import Guard
from .compat.handlers import Handlers
from .compat.media import check_media_pipelines
from .compat.middlewares import Lenders
from .compat.scheduler import DupeFilter
from .compat.slots import Slots
from .deadlocks import Deadlocks
from .dispatch import Dispatcher
from .ending import Ending
from .fetch.fetcher import Fetcher
from .fetch.http import RobotsHttp
from .fetch.privacy import Privacy
from .fetch.site_rules import SiteRules
from .fetch.transfers import Transfers
from .final_url import Landing
from .holding import Holding
from .identity import Identity
from .inflight import InFlight
from .integrations.playwright.downloads import BrowserDownloads
from .integrations.playwright.subrequests import Subrequests
from .integrations.playwright.tab import TabParts
from .integrations.redis.settings import is_queue_kept, schedulers_store
from .integrations.zyte import ZyteFiles
from .jobdir import PaceFile
from .limits.learning import Learning
from .limits.logs import LimitReports
from .limits.requeue import Requeue
from .logs.reporter import Reporter
from .meta_keys import is_page
from .policy.admission import Admission
from .policy.asking import Asker
from .policy.clock import Clock
from .policy.files import ROBOTS_TXT, TDMREP
from .policy.origins import Origins
from .policy.pacer import Pacer
from .policy.ready import Waiting
from .policy.sites import Sites
from .sending import Sending
from .settings import read_config
from .sitemaps.hooks import Seeding
from .store.shared_files import SharedFiles
from .store.sharing import Sharing
from .turns import Turns
from .unfinished import UnfinishedPages
from .waiting import WaitingRoom

_ATTRIBUTE = "_scrapy_robots_ext"


class Wiring:
    def __init__(self, crawler: Crawler) -> None:
        self.config = config = read_config(crawler.settings)
        self.clock = clock = Clock()
        self.sites = sites = Sites(config.pace_groups)
        self.waiting = waiting = Waiting()
        self.engine = engine = Engine(crawler)
        self.slots = slots = Slots(clock.now, waiting.offer)
        self.identity = identity = Identity(crawler, config, sites)
        self.jobdir: str | None = crawler.settings.get("JOBDIR")
        self.seeding = Seeding()
        self._crawler = crawler

        self._sharing = sharing = Sharing(
            config, clock, waiting, sites, schedulers_store(crawler.settings)
        )
        self.pacer = pacer = Pacer(config, clock, sharing.leases)
        self._pace_file = PaceFile(self.jobdir, pacer, clock.wall) if self.jobdir else None
        if self._pace_file:
            self._pace_file.restore(sharing.site_of, sharing.doubt)
        self.reporter = reporter = Reporter(crawler, config, clock, pacer, waiting)
        self._limit_reports = LimitReports(clock.now, pacer, reporter)
        learning = Learning(crawler.settings, clock, sites, pacer, self._limit_reports)
        self.requeue = Requeue(crawler, clock.wall, reporter.stats)

        def has_requests(host: str) -> bool:
            return sites.key(host) in waiting

        self.robots = Origins(ROBOTS_TXT, config, clock, has_requests)
        self.reservations = Origins(TDMREP, config, clock, has_requests)
        self.admission = admission = Admission(
            config, clock, self.robots, self.reservations, pacer, reporter.audit_wait
        )
        self.privacy = Privacy(crawler)
        self.handlers = handlers = Handlers(crawler)
        self.transfers = Transfers(clock.now, crawler.signals, engine, handlers)
        self.zyte_files = ZyteFiles(crawler.settings, handlers)
        self.http = RobotsHttp(crawler, engine, config.timeout)
        file_link = sharing.link if sharing.shares_files else None
        shared_files = SharedFiles(config, clock, engine, file_link)
        self.fetcher = Fetcher(
            crawler,
            config,
            clock,
            engine,
            self.http,
            self.transfers,
            shared_files,
            pacer,
            waiting,
            reporter,
        )
        asker: Asker[Request] = Asker(admission, pacer, self.fetcher.start, reporter.waits.begin)

        self.room = room = WaitingRoom(clock, asker, pacer, waiting)
        self.site_rules = SiteRules(identity, room, self.robots, reporter)
        is_kept = is_queue_kept(crawler.settings)
        self.unfinished = unfinished = UnfinishedPages(crawler, engine, is_kept=is_kept)
        self.inflight = inflight = InFlight(
            clock.now,
            engine,
            identity,
            Lenders(crawler),
            pacer,
            self.requeue,
            slots,
            unfinished,
            waiting,
        )
        self.sending = sending = Sending(
            admission, identity, inflight, learning, self.requeue, reporter, config.paces
        )
        self.dispatch = Dispatcher(
            clock.now, asker, engine, identity, inflight, room, slots, waiting
        )
        self.holding = Holding(engine, room, reporter, unfinished)
        self.landing = Landing(identity, room, reporter)
        jams = Deadlocks(clock.now, inflight, slots)
        self.turns = Turns(self.holding, sending, jams, reporter)
        subrequests = Subrequests(config, clock, identity, room, jams, reporter)
        tab_parts = TabParts(clock, identity, inflight, pacer, sending, self.turns)
        self.browser = BrowserDownloads(
            crawler.settings, config, handlers, jams, subrequests, tab_parts
        )
        self.ending = Ending(crawler.signals, engine, room, waiting.queues, reporter)
        self._closing = Closing(clock.now, engine, room, self.fetcher)
        self.guard = Guard(crawler, self._attach)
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

    def _attach(self) -> None:
        self.slots.attach(self._crawler.engine.downloader)
        self.handlers.attach(paces=self.config.paces)
        check_media_pipelines(self._crawler)
        if self.unfinished.is_kept:
            DupeFilter(self._crawler).check()
        self.engine.count_pages_only(is_page)
        self.reporter.start(self.identity.default_token)
        # After all that may fail, so that no request passes hooks which are not ready.
        self.engine.attach(self.inflight, self._begin_closing, self._closing.cut_off)
        self._sharing.start()

    def _begin_closing(self) -> None:
        self.ending.closing()
        self.unfinished.closing()
        self.dispatch.close()
        self._closing.begin()

    async def _closed(self, reason: str) -> None:
        self._limit_reports.finish()
        self.reporter.finish(reason)
        if self._pace_file:
            self._pace_file.save()
        self.fetcher.close()
        await self._sharing.close()
