"""A crawl of one site on a fake clock: Scrapy's queue and retries, a network and a server."""

import heapq
import random
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import count
from math import inf

from msgspec.structs import replace

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED
from scrapy_robots_ext.limits import Action, Limit, Patience, Result

from .limiters import Limiter

PATIENCE = Patience(unserved=60.0, served=3600.0)


@dataclass
class Crawl:
    """`pages` are numbered from 0. The crawl ends when all have ended, or after `seconds`."""

    limiter: Limiter = field(default_factory=Limiter)
    pages: float = inf
    seconds: float = inf
    concurrency: int = 8
    # The server's mean time for a page and its spread, and the network's time for each way.
    latency: float = 0.05
    spread: float = 0.3
    network: float = 0.005
    jitter: float = 0.001
    status: int = 429
    seed: int = 0
    retry_times: int = 2
    # Each page is found on the one before it.
    is_chain: bool = False
    # Functions of (page, proxy) and of (served, now): whether it fails, and what headers say.
    fails: object = None
    states: object = None
    proxies: tuple = (None,)
    limit: Limit = field(default_factory=lambda: Limit(PATIENCE, learns=True))

    def run(self):
        self.random = random.Random(self.seed)
        self.now = self.paused_until = 0.0
        self.hits, self.served, self.failed, self.lessons, self.pauses = [], [], [], [], []
        self.refused, self.retries, self.is_deferred = 0, Counter(), False
        self._events, self._order, self._again = [], count(), deque()
        self._fresh = self._flying = 0
        while self.now < self.seconds and len(self.served) + len(self.failed) < self.pages:
            due = self._send_what_may_go()
            if self.is_deferred:
                break
            if self._events and self._events[0][0] <= due:
                self.now, _, handle, arguments = heapq.heappop(self._events)
                handle(*arguments)
            else:
                assert due < inf, "the crawl hangs"
                # A timer is never exactly on time.
                self.now = due + self.random.random() * self.jitter
        return self

    @property
    def refused_share(self):
        return self.refused / len(self.hits)

    @property
    def speed(self):
        """Return the share of the limit that was used. A bucket's first burst takes no time."""
        return (len(self.served) - self.limiter.head_start) / self.now / self.limiter.rate

    def rate_between(self, start, end):
        return sum(start <= at < end for at in self.served) / (end - start)

    def _at(self, time, handle, *arguments):
        heapq.heappush(self._events, (time, next(self._order), handle, arguments))

    def _send_what_may_go(self):
        while self._flying < self.concurrency:
            found = len(self.served) + 1 if self.is_chain else inf
            has_fresh = self._fresh < min(self.pages, found)
            if not (has_fresh or self._again):
                break
            hold = self.limit.hold(self.now)
            if hold and hold.is_overdue:
                self.is_deferred = True
                break
            due = max(hold.until if hold else self.now, self.paused_until)
            if due > self.now:
                return due
            page = self._fresh if has_fresh else self._again.popleft()
            self._fresh += has_fresh
            self._flying += 1
            self._at(self.now + self._one_way(), self._arrive, page, self.limit.start(self.now))
        return inf

    def _one_way(self):
        return self.network + self.random.random() * self.jitter

    def _arrive(self, page, flight):
        proxy = self.proxies[len(self.hits) % len(self.proxies)]
        self.hits.append((self.now, page))
        work = self.latency * self.random.lognormvariate(-(self.spread**2) / 2, self.spread)
        is_served = self.limiter.serves(self.now, self.now + work)
        is_served = is_served and not (self.fails and self.fails(page, proxy))
        self.refused += not is_served
        stated = self.states(is_served, self.now) if self.states else NOTHING_STATED
        answer = Result(200 if is_served else self.status, stated, str(page), proxy)
        self._at(self.now + work * is_served + self._one_way(), self._end, page, flight, answer)

    def _end(self, page, flight, answer):
        self._flying -= 1
        can_retry = self.retries[page] < self.retry_times
        outcome = self.limit.end(flight, self.now, replace(answer, can_retry=can_retry))
        if outcome.lesson:
            self.lessons.append((self.now, outcome.lesson))
        if outcome.pause:
            self.pauses.append(self.now)
            self.paused_until = max(self.paused_until, self.now + outcome.pause)
        if answer.status == 200:
            self.served.append(self.now)
        elif outcome.action is Action.REQUEUE:
            self._at(self.now + outcome.page_wait, self._again.append, page)
        elif outcome.action is Action.DELIVER and can_retry:
            self.retries[page] += 1
            self._again.append(page)
        else:
            self.failed.append(page)
