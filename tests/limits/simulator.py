"""A crawl of one site on a fake clock: Scrapy's queue and retries, a network and a server."""

import heapq
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from itertools import count
from math import inf

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED
from scrapy_robots_ext.limits.limit import Limit
from scrapy_robots_ext.limits.values import (
    AS_USUAL,
    FAILING_STATUSES,
    Action,
    DownloadResult,
    FailureKind,
    MaxWaits,
    Role,
    StartQuery,
)

from .limiters import Limiter

WAITS = MaxWaits(short=60.0, longest=3600.0)
RESET, HANG, CHALLENGE = "reset", "hang", "challenge"
_WITHOUT_STATUS = {
    RESET: (0, FailureKind.LOST),
    HANG: (0, FailureKind.TIMEOUT),
    CHALLENGE: (202, FailureKind.CHALLENGE),
}
_RETRIED = (RESET, HANG, 429, 500, 502, 503, 504)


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
    timeout: float = 30.0
    # How the limiter fails a request, and how `fails` does, if not in the same way.
    status: object = 429
    page_status: object = None
    seed: int = 0
    retry_times: int = 2
    # Each page is found on the one before it.
    is_chain: bool = False
    # Functions of (page, proxy) and of (served, now): whether it fails, and what headers say.
    fails: object = None
    states: object = None
    proxies: tuple = (None,)
    # A page's first path segment, and the only one that the limiter covers.
    part_of: object = lambda page: "p"
    limited_part: str | None = None
    # A cache in front of the site answers for pages that were served: "silent", or with "age".
    cache: str | None = None
    has_controls: bool = True
    # So many workers take requests in turn, and a gateway answers 504 after `timeout`.
    workers: int = 0
    limit: Limit = field(default_factory=lambda: Limit(WAITS, learns=True))

    def run(self):
        self.random = random.Random(self.seed)
        self.now = self.paused_until = 0.0
        self.hits, self.served, self.failed, self.learnt, self.pauses = [], [], [], [], []
        self.controls, self.diagnoses, self.served_at = [], [], {}
        self.failures, self.retries, self.is_deferred = 0, Counter(), False
        self._events, self._order, self._free_at = [], count(), [0.0] * self.workers
        self._lanes, self._earlier = defaultdict(deque), {}
        self._found = self._flying = 0
        while self.now < self.seconds and self._left and not self.is_deferred:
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
    def failure_share(self):
        return self.failures / len(self.hits)

    @property
    def speed(self):
        """Return the share of the limit that was used. A bucket's first burst takes no time."""
        return (len(self.served) - self.limiter.head_start) / self.now / self.limiter.rate

    def rate_between(self, start, end):
        return sum(start <= at < end for at in self.served) / (end - start)

    @property
    def _left(self):
        return self.pages - len(self.served) - len(self.failed)

    def _at(self, time, handle, *arguments):
        heapq.heappush(self._events, (time, next(self._order), handle, arguments))

    def _queue(self, page, role):
        self._lanes[role, self.part_of(page)].append(page)

    def _send_what_may_go(self):
        ahead = 1 if self.is_chain else 500
        while self._found < min(self.pages, len(self.served) + len(self.failed) + ahead):
            self._queue(self._found, Role.NEW)
            self._found += 1
        while self._flying < self.concurrency:
            if self.paused_until > self.now:
                return self.paused_until
            holds = []
            for role, part in sorted(filter(self._lanes.get, self._lanes), key=self._rank):
                limit, waiting = self.limit.of(part), sum(map(len, self._lanes.values()))
                hold = limit.hold(self.now, StartQuery(role, waiting=waiting))
                if hold is None:
                    self._send(self._lanes[role, part].popleft(), role, limit)
                    break
                if hold.needs_control and (control := limit.take_control()) is not None:
                    self._lanes[Role.CONTROL, part].append(control)
                    break
                holds.append(hold)
            else:
                is_overdue = holds and all(hold.is_overdue for hold in holds)
                self.is_deferred = bool(is_overdue) and not self._events
                return min((hold.until for hold in holds), default=inf)
        return inf

    def _rank(self, lane):
        return lane[0], self._lanes[lane][0]

    def _send(self, page, role, limit):
        self._flying += 1
        attempt = limit.start(self.now, role)
        self._at(self.now + self._one_way(), self._arrive, page, role, limit, attempt)

    def _one_way(self):
        return self.network + self.random.random() * self.jitter

    def _arrive(self, page, role, limit, attempt):
        proxy = self.proxies[len(self.hits) % len(self.proxies)]
        self.hits.append((self.now, page))
        if self.cache and page in self.served_at:
            way, took, stated = 200, 0.0, NOTHING_STATED._replace(is_cached=self.cache == "age")
        else:
            way, took = self._respond(page, proxy)
            stated = self.states(way == 200, self.now) if self.states else NOTHING_STATED
        self.failures += way != 200
        status, failure = _WITHOUT_STATUS.get(way) or (way, FAILING_STATUSES.get(way))
        control = page if self.has_controls and way == 200 else None
        earlier = None if role is Role.CONTROL else self._earlier.get(page)
        result = DownloadResult(
            status, failure, stated, earlier, self.part_of(page), proxy, control
        )
        self._at(
            self.now + took + self._one_way(), self._end, page, role, limit, attempt, result, way
        )

    def _respond(self, page, proxy):
        work = self.latency * self.random.lognormvariate(-(self.spread**2) / 2, self.spread)
        is_limited = self.limited_part in (None, self.part_of(page))
        if is_limited and not self.limiter.serves(self.now, self.now + work):
            way = self.status
        elif self.fails and self.fails(page, proxy):
            way = self.page_status or self.status
        elif self.workers:
            # A worker also does the requests that the gateway has given up on.
            done = max(heapq.heappop(self._free_at), self.now) + work
            heapq.heappush(self._free_at, done)
            return (504, self.timeout) if done - self.now > self.timeout else (200, done - self.now)
        else:
            return 200, work
        return way, self.timeout * (way == HANG)

    def _end(self, page, role, limit, attempt, result, way):
        self._flying -= 1
        outcome = limit.end(attempt, self.now, result)
        if outcome.learnt:
            self.learnt.append((self.now, outcome.learnt))
        if outcome.diagnosis:
            self.diagnoses.append((self.now, outcome.diagnosis))
        if outcome.pause:
            self.pauses.append(self.now)
            self.paused_until = max(self.paused_until, self.now + outcome.pause)
        if role is Role.CONTROL:
            self.controls.append(self.now)
            limit.control_ended()
            return
        if way == 200:
            self.served.append(self.now)
            self.served_at[page] = self.now
            return
        self._settle(page, way, outcome, limit)

    def _settle(self, page, way, outcome, limit):
        if outcome.action is Action.REQUEUE_IF_SERVED:
            if limit.in_flight and not limit.has_served:
                self._at(self.now + 0.02, self._settle, page, way, outcome, limit)
                return
            outcome = outcome._replace(action=Action.REQUEUE) if limit.has_served else AS_USUAL
        if outcome.action is Action.DEFER:
            self.is_deferred = True
            return
        self._earlier[page] = outcome.failures
        self.retries[page] += outcome.spent_retries
        if outcome.action is not Action.REQUEUE:
            if way not in _RETRIED or self.retries[page] >= self.retry_times:
                self.failed.append(page)
                return
            self.retries[page] += 1
        role = Role.REPEAT if outcome.failures else Role.NEW
        self._at(self.now + outcome.page_wait, self._queue, page, role)
