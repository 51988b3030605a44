"""One job's side of a store, on a fake clock and without a thread."""

from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.policy.ready import Waiting
from scrapy_robots_ext.policy.sites import Sites
from scrapy_robots_ext.store.board import Board
from scrapy_robots_ext.store.leases import Leases
from scrapy_robots_ext.store.link import Link
from scrapy_robots_ext.store.names import Names
from scrapy_robots_ext.store.turns import PREFIX


def at_once(work, then):
    then(work())


class Sharer:
    """The store is visited once at the start, and then only when a test calls `visit`."""

    def __init__(self, store, clock, config=None, run=at_once, visit_at=lambda moment: None):
        config = config or Config()
        self.waiting, self.board = Waiting(), Board(store, clock.now)
        self.link = Link(self.board, clock, run, visit_at, self.waiting, config.unreachable_wait)
        stored = store.keys(PREFIX) if config.pace_groups else ()
        names = Names(Sites(config.pace_groups), config.pace_groups, stored)
        self.leases = Leases(self.link, clock, self.waiting, names)
        self.link.visit()

    @property
    def has_errands(self):
        return not self.link.is_settled

    def visit(self):
        self.link.visit()
        while self.has_errands:
            self.link.visit()
