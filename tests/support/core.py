"""The policy package, wired as in a crawl but on a fake clock and without Scrapy."""

from scrapy_robots_ext.formats.urls import origin_of
from scrapy_robots_ext.limits.source import SiteLimits
from scrapy_robots_ext.policy.admission import Admission
from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.policy.decisions import Target
from scrapy_robots_ext.policy.files import ROBOTS_TXT, TDMREP, FetchFailure, FileResponse, Source
from scrapy_robots_ext.policy.origins import Origins
from scrapy_robots_ext.policy.pacer import Pacer
from scrapy_robots_ext.policy.sites import Sites
from scrapy_robots_ext.store.backends import MemoryStore

from .jobs import StoreJob


def target_of(url, token="MyBot", **fields):
    origin = origin_of(url)
    return Target(origin, Sites({}).key(origin.host), token, **fields)


class Core:
    """Fetches, and operations for the store, stay undone until a test answers them."""

    def __init__(self, clock, store=None, **settings):
        self.config = config = Config(**settings)
        self.fetches, self.audit_wait = [], None
        self.store_job = StoreJob(store or MemoryStore(clock.wall), clock, config)
        self.waiting, self.leases = self.store_job.waiting, self.store_job.leases
        pauses = self.store_job.pauses
        self.limits = SiteLimits(config, clock, pauses, self.waiting, self.leases)
        sources = [self.leases, self.limits] if config.paces else [self.limits]
        self.pacer = Pacer(config, clock, pauses, sources)
        self.robots = Origins(ROBOTS_TXT, config, clock, lambda host: True)
        self.reservations = Origins(TDMREP, config, clock, lambda host: True)
        self.admission = Admission(
            config,
            clock,
            self.robots,
            self.reservations,
            self.pacer,
            lambda: self.audit_wait,
            self._start_fetch,
            lambda *wait: None,
        )

    def sync_store(self):
        self.store_job.sync()

    def give_file(self, target, text, files=None):
        """End a fetch: with None for a failure."""
        files, origin = self.robots if files is None else files, target.origin
        if text is None:
            files.fail(origin, FetchFailure("HTTP 503"), self.pacer.paused_until(target.site))
        else:
            copy = files.kind.copy_of(FileResponse(Source.FILE, 200, origin.url, text.encode()))
            files.succeed(origin, copy)
            if files is self.robots:
                self.pacer.learn_anew(target, copy.file.for_agent(target.token).pace)
        self.waiting.wake_origin(origin.url)
        self.waiting.wake(target.site)

    def _start_fetch(self, files, target, trigger):
        files.start_fetch(target.origin)
        self.fetches.append((files, target))
        return True
