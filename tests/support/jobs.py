"""One job's side of a store, on a fake clock and without a thread."""

from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.policy.pacer import Pauses
from scrapy_robots_ext.policy.ready import WaitQueues
from scrapy_robots_ext.policy.sites import Sites
from scrapy_robots_ext.store.client import StoreClient
from scrapy_robots_ext.store.leases import Leases
from scrapy_robots_ext.store.transaction import StoreSession
from scrapy_robots_ext.store.turns import PREFIX, SiteAliases


def at_once(work, then):
    then(work())


class StoreJob:
    """Sends one batch at the start, and then only when a test calls `sync`."""

    def __init__(self, store, clock, config=None, run=at_once, schedule=lambda moment: None):
        config = config or Config()
        self.waiting, session = WaitQueues(), StoreSession(store, clock.now)
        self.client = StoreClient(
            session, clock, run, schedule, self.waiting, config.unreachable_wait
        )
        stored = store.keys(PREFIX) if config.pace_groups else ()
        aliases = SiteAliases(Sites(config.pace_groups), config.pace_groups, stored)
        self.pauses = Pauses(clock.now)
        self.leases = Leases(self.client, clock, self.waiting, aliases, self.pauses)
        self.client.send_batch()

    @property
    def has_pending(self):
        return not self.client.is_flushed

    def sync(self):
        self.client.send_batch()
        while self.has_pending:
            self.client.send_batch()
