"""The bound on the connections of our own fetches, on a fake clock."""

import heapq
import random
from collections import Counter
from itertools import count
from math import inf

import pytest

from scrapy_robots_ext.fetch.connections import FOR_EACH_SERVER, IN_ALL, Connections, FileDownload

TIMEOUT = 30


class Downloads:
    """Runs downloads as the crawl does: one that is cancelled starts again as a slow one."""

    def __init__(self):
        self.now, self.events, self.order = 0.0, [], count()
        self.connections = Connections(lambda: self.now)
        self.open, self.most, self.most_in_all = Counter(), 0, 0
        # By name: when it ended, how long its last try ran, and how often it started.
        self.ended, self.ran, self.starts = {}, {}, Counter()

    def at(self, time, call):
        heapq.heappush(self.events, (time, next(self.order), call))

    def add(self, name, server, takes, *, is_slow=False):
        def start():
            began.append(self.now)
            self.starts[name] += 1
            self.open[server] += 1
            self.most = max(self.most, self.open[server])
            self.most_in_all = max(self.most_in_all, self.open.total())
            self.at(self.now + min(takes, TIMEOUT), end)

        def end():
            if began:
                self.open[server] -= 1
                self.connections.remove(download)
                self.ran[name] = self.now - began.pop()
                if download.is_cancelled:
                    self.add(name, server, takes, is_slow=True)
                else:
                    self.ended[name] = self.now

        began = []
        download = FileDownload(server, is_slow, start, lambda: self.at(self.now, end))
        self.connections.add(download)

    def run(self):
        self.connections.update()
        while self.events:
            if self.connections.wake_at < self.events[0][0]:
                self.now = self.connections.wake_at
            else:
                self.now, _, call = heapq.heappop(self.events)
                call()
            self.connections.update()
        assert self.most <= FOR_EACH_SERVER.total
        assert self.most_in_all <= IN_ALL.total


@pytest.mark.parametrize("servers", [1, 5, 1000])
def test_a_healthy_host_does_not_wait_for_a_thousand_that_hang(servers):
    downloads = Downloads()
    for number in range(1000):
        downloads.add(number, f"server {number % servers}", inf)
    downloads.at(0.5, lambda: downloads.add("beside them", "server 0", 0.1))
    downloads.at(0.5, lambda: downloads.add("elsewhere", "healthy", 0.1))
    downloads.at(0.5, lambda: downloads.add("slow", "server 0", 29))
    downloads.run()
    assert max(downloads.ended["beside them"], downloads.ended["elsewhere"]) < 4
    assert downloads.ran["slow"] == pytest.approx(29)
    assert [downloads.ran[number] for number in range(1000)] == pytest.approx([TIMEOUT] * 1000)


def test_nothing_is_cancelled_short_while_there_is_room():
    downloads = Downloads()
    for number in range(IN_ALL.total):
        downloads.add(number, f"server {number // FOR_EACH_SERVER.total}", 20)
    downloads.run()
    assert set(downloads.ended.values()) == {20}


@pytest.mark.parametrize("seed", range(5))
def test_every_download_ends_with_its_full_time_and_starts_twice_at_most(seed):
    rng, downloads = random.Random(seed), Downloads()
    takes = [rng.choice([0.05, 0.9, 1.1, 7, inf]) for _ in range(900)]
    for name, seconds in enumerate(takes):
        server = str(rng.choice([0, 1, name, name, name, name]))
        downloads.at(rng.random(), lambda each=(name, server, seconds): downloads.add(*each))
    downloads.run()
    assert downloads.ran == pytest.approx({n: min(each, TIMEOUT) for n, each in enumerate(takes)})
    assert (len(downloads.ended), max(downloads.starts.values())) == (900, 2)
