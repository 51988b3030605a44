"""Builds and wires, once for each crawler, all that its components share."""

from functools import partial
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.crawler import Crawler

from ...decisions.board import Board
from ...decisions.clock import Clock
from ...decisions.holds import Hold
from ...decisions.leases import TICK, Leases
from ...decisions.origins import Origins
from ...decisions.pacer import Pacer
from ...decisions.policy import Clearance, Policy, Target
from ...formats.usage import NOTHING_SAID
from ..internals import Engine
from ..loop import Alarm, Worker
from .ending import Ending
from .fetcher import Fetcher
from .identity import Identity
from .jobdir import restore_pace, save_pace
from .lanes import Backlog, Readiness
from .progress import Progress
from .reporter import Reporter
from .room import WaitingRoom
from .settings import read_config
from .store import open_configured_store
from .tickets import Ticket, Tickets

if TYPE_CHECKING:
    from ..sitemaps.seeder import Seeder

_ATTRIBUTE = "_scrapy_robots_ext"


class CrawlState:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.config = config = read_config(crawler.settings)
        self.clock = clock = Clock()
        self.engine = Engine(crawler)
        self.identity = Identity(crawler, config)
        self.queues: list[Readiness] = []
        self.backlog = Backlog()
        self.seeder: Seeder | None = None

        self.parser_thread, self._store_thread = Worker("robots-parser"), Worker("robots-store")
        self.board = Board(open_configured_store(config))
        self.leases = Leases(
            self.board, clock, self._store_thread.run, self.changed, config.unreachable_wait
        )
        self.leases.add_pauses(self.board.pauses())
        self._ticker = Alarm(clock.now, self._tick)

        self.origins = Origins(
            config, clock, lambda host: self.queued(host) > 0 or host in self.room
        )
        self.pacer = Pacer(config, clock, self.leases)
        self.policy = Policy(config, clock, self.origins, self.pacer)
        self.tickets = Tickets(self)
        self.room = WaitingRoom(self)
        self.fetcher = Fetcher(self)
        self.reporter = Reporter(self)
        self.ending = Ending(self)
        self._progress = Progress(self)
        self.jobdir = crawler.settings.get("JOBDIR")
        crawler.signals.connect(self.attach, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    @classmethod
    def of(cls, crawler: Crawler) -> "CrawlState":
        state = cls.find(crawler)
        if state is None:
            setattr(crawler, _ATTRIBUTE, state := cls(crawler))
        return state

    @staticmethod
    def find(crawler: Crawler) -> "CrawlState | None":
        return getattr(crawler, _ATTRIBUTE, None)

    def attach(self) -> None:
        """Hook into the engine, at the first moment that anything needs it."""
        if self.engine.is_attached:
            return
        self.engine.attach(self.tickets, self._closing)
        if self.jobdir:
            restore_pace(self.pacer, self.jobdir)
        self._tick()
        self._progress.start()
        self.reporter.start()

    def changed(self, host: str) -> None:
        """Have all who wait for this host ask again."""
        self.room.wake(host)
        for queue in self.queues:
            queue.wake(host)
        self.engine.wake()

    def queued(self, host: str) -> int:
        return sum(queue.hosts[host].size for queue in self.queues if host in queue.hosts)

    def file_hold(self, request: Request, target: Target) -> Hold | None:
        """Return why the request cannot be judged yet, starting a fetch when one is due."""
        hold, needs_fetch = self.policy.file_hold(target)
        return self.fetcher.start(target, request) if needs_fetch else hold

    async def wait_for_file(self, request: Request, target: Target) -> None:
        await self.room.wait(request, target, "file", partial(self.file_hold, request, target))

    def judge(self, request: Request, ticket: Ticket, clearance: Clearance | None = None) -> None:
        """Record the ruling on the ticket and the request, and raise it if it is a refusal."""
        assert ticket.target
        url, meta = request.url, request.meta
        policy = self.policy
        ruling = ticket.ruling = (
            policy.judge_shared(clearance.rulings, url)
            if clearance
            else policy.judge(ticket.target, url)
        )
        meta["robots_basis"] = ruling.basis
        meta["robots_usage"] = ruling.rules.usage(url) if ruling.rules else NOTHING_SAID.copy()
        if ruling.refusal:
            if policy.is_enforced(ruling.refusal):
                raise self.reporter.refuse(request, ruling.refusal)
            self.reporter.would_refuse(request, ruling.refusal)

    def _tick(self) -> None:
        self.leases.tick()
        self._ticker.set(self.clock.now() + TICK)

    def _closing(self) -> None:
        self.reporter.closing()
        self.room.close()
        self.fetcher.http.abort()
        if self.seeder:
            self.seeder.close()

    async def _closed(self, reason: str) -> None:
        self._ticker.cancel()
        self._progress.finish()
        self.reporter.finish(reason)
        if self.jobdir:
            save_pace(self.pacer, self.jobdir)
        # A turn that is still being asked for must arrive before it can be given back.
        await self._store_thread.result(lambda: None)
        self.leases.close()
        await self._store_thread.result(self.board.close)
        self._store_thread.close()
        self.parser_thread.close()
