"""Jobs and a distant store, simulated: what they send is judged as a site would judge it."""

import heapq
import random
from collections import defaultdict
from itertools import count, pairwise

import pytest

from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.policy.decisions import TURN_IN_USE, Cause, Go, Wait
from scrapy_robots_ext.policy.ready import REQUESTS_FOR_EACH_NEW_SITE, Lane, ReadyLanes
from scrapy_robots_ext.store.backends import MemoryStore, StoreError

from ..support.jobs import StoreJob

DOWNLOAD = 0.02


class World:
    def __init__(self, round_trip, seed=0):
        self.now, self.round_trip, self.rng = 0.0, round_trip, random.Random(seed)
        self.events, self.order = [], count()
        self.store, self.is_down = MemoryStore(lambda: self.now + 5e8), False
        self.sent = defaultdict(list)

    def at(self, moment, action):
        heapq.heappush(self.events, (max(moment, self.now), next(self.order), action))

    def run(self, seconds):
        while self.events[0][0] < seconds:
            self.now, _, action = heapq.heappop(self.events)
            action()

    @property
    def pages(self):
        return sum(map(len, self.sent.values()))

    def least_step(self):
        return min(b - a for times in self.sent.values() for a, b in pairwise(times))


class Remote:
    """The store as one job sees it. A batch is applied at once, and its result arrives late."""

    def __init__(self, world):
        self.world, self.skew, self.rows_read = world, 0.0, 0

    def read(self, keys, cursor):
        if self.world.is_down:
            raise StoreError("down")
        self.rows_read += len(keys)
        self.skew = self.world.round_trip / 2
        return self.world.store.read(keys, cursor)

    def write(self, *arguments):
        return self.world.store.write(*arguments)

    def run(self, work, then):
        def apply():
            self.skew = -one_way
            report = work()
            self.skew = 0.0
            world.at(world.now + 3 * one_way * world.rng.uniform(1, 1.5), lambda: then(report))

        world, one_way = self.world, self.world.round_trip / 2
        world.at(world.now + one_way, apply)


class Alarm:
    def __init__(self, world, ring):
        self.world, self.ring, self.due = world, ring, float("inf")

    def set(self, moment):
        if moment < self.due:
            self.due = moment
            self.world.at(moment, lambda: self.due == moment and self.rung())

    def rung(self):
        self.due = float("inf")
        self.ring()


class Crawler:
    """Has requests without end for each site, and at most `at_once` downloads."""

    def __init__(self, world, sites, gap, at_once=1000):
        self.world, self.gap, self.room = world, gap, at_once
        self.remote, self.busy, self.pages = Remote(world), set(), 0
        clock = Clock(lambda: world.now + self.remote.skew, lambda: world.now)
        batches, self.pump = (
            Alarm(world, lambda: job.client.send_batch()),
            Alarm(world, self.send_all),
        )
        job = StoreJob(self.remote, clock, run=self.remote.run, schedule=batches.set)
        self.leases, self.free_at = job.leases, {}
        self.ready = ReadyLanes(clock.now, self.check, lambda _: 0, lambda: self.pump.set(0))
        job.waiting.places.append(self.ready)
        job.waiting.queues[self.ready] = False
        for site in range(sites):
            self.ready.added(Lane(f"s{site}"), 0, 10**6)
        self.pump.set(0)

    def send_all(self):
        while self.room and (choice := self.ready.choose()):
            self.ready.served(choice[0], 0)
            self.send(choice[0].site)
            self.world.sent[choice[0].site].append(self.world.now)
            self.pages += 1
        if self.room:
            self.pump.set(self.ready.wake_at)

    def check(self, lane):
        if lane.site in self.busy:
            return TURN_IN_USE
        if self.world.now < self.free_at.get(lane.site, 0):
            return Wait(Cause.DELAY, self.free_at[lane.site])
        wait = self.leases.outage() or self.leases.lease_wait(lane.site, self.gap)
        if wait and wait.pursue:
            wait.pursue()
        return wait or Go("")

    def send(self, site):
        def end():
            self.room += 1
            self.busy.remove(site)
            self.free_at[site] = self.world.now + self.gap
            self.leases.give_back(site, was_sent=True)
            self.ready.wake(site)
            # As the engine does after every download.
            self.pump.set(0)

        assert self.leases.use(site)
        self.room -= 1
        self.busy.add(site)
        self.world.at(self.world.now + DOWNLOAD, end)


class LimitedCrawler(Crawler):
    """Keeps `gap` between starts, and lets its requests overlap."""

    def check(self, lane):
        wait = self.leases.outage() or self.leases.starts.wait(lane.site, self.gap)
        if wait and wait.pursue:
            wait.pursue()
        return wait or Go("")

    def send(self, site):
        self.leases.starts.use(site, self.gap)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("round_trip", [0.001, 0.02, 0.08])
def test_a_distant_store_costs_a_site_little_more_than_one_round_trip(jobs, round_trip):
    world = World(round_trip)
    crawlers = [Crawler(world, 100, 1.0) for _ in range(jobs)]
    world.run(12)
    assert world.least_step() >= 1 + DOWNLOAD - 1e-6
    assert world.pages >= 0.95 * 100 * 12 / (1 + DOWNLOAD + round_trip)
    assert min(crawler.pages for crawler in crawlers) > 0.7 * world.pages / jobs


def test_a_job_with_more_sites_than_it_can_serve_asks_only_for_turns_that_it_uses():
    world = World(0.02)
    crawler = Crawler(world, 5000, 1.0, at_once=8)
    world.run(14)
    assert world.pages >= 0.95 * 14 * 8 / DOWNLOAD
    assert len(world.sent) > world.pages / REQUESTS_FOR_EACH_NEW_SITE
    # A take reads the site's row and that of its `www.` name, and the end reads one.
    assert crawler.remote.rows_read < 4 * world.pages


@pytest.mark.parametrize("seed", range(8))
def test_no_request_is_early_whatever_happens_to_the_store(seed):
    def fault():
        world.is_down = not world.is_down and rng.random() < 0.5
        if rng.random() < 0.4:
            world.store.close()

    rng = random.Random(seed)
    world, gap = World(rng.choice([0.002, 0.05, 0.2]), seed), rng.choice([0.2, 1.0, 4.0])
    for _ in range(3):
        Crawler(world, 4, gap)
    for _ in range(10):
        world.at(rng.uniform(1, 60), fault)
    world.at(60, lambda: setattr(world, "is_down", False))
    world.run(90)
    assert world.least_step() >= gap + DOWNLOAD - 1e-6
    assert min(times[-1] for times in world.sent.values()) > 80


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("round_trip", [0.001, 0.04])
@pytest.mark.parametrize("interval", [0.01, 0.3, 10])
def test_jobs_share_one_rate_of_starts_and_use_nearly_all_of_it(jobs, round_trip, interval):
    world, seconds = World(round_trip), max(15, 30 * interval)
    crawlers = [LimitedCrawler(world, 1, interval) for _ in range(jobs)]
    world.run(seconds)
    times, span = world.sent["s0"], max(1, round(1 / interval))
    assert len(times) >= 0.93 * seconds / interval
    assert min(b - a for a, b in zip(times, times[span:], strict=False)) > span * interval - 0.1
    assert min(crawler.pages for crawler in crawlers) > 0.6 * len(times) / jobs
