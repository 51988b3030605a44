"""The queue's scripts against a real Redis, with several workers, lost answers and flushes."""

import random
from collections import Counter

import pytest

from scrapy_robots_ext.integrations.redis import lanes
from scrapy_robots_ext.integrations.redis.lanes import UNSEEN, Push, RedisLanes
from scrapy_robots_ext.integrations.redis.prefetch import LaneCache
from scrapy_robots_ext.policy.ready import ReadyLanes


class Peer:
    def __init__(self, server):
        self.lanes = RedisLanes(server, "q")
        self.lanes.filter_key = "seen"
        self.ready = ReadyLanes(lambda: 0, lambda _: None, lambda _: 0, lambda: None)
        self.cache = LaneCache(self.ready, lambda name: name)

    def exchange(self, pushes=(), takes=None, reads=True, loses_result=False):
        if loses_result:
            before = dict(vars(self.lanes))
            self.lanes.exchange(pushes, takes or {}, reads, False)
            vars(self.lanes).update(before)
        result = self.lanes.exchange(pushes, takes or {}, reads, False)
        self.cache.update(result)
        return result

    def cached_lanes(self):
        while self.exchange().is_behind:
            pass
        return {name: (lane.size, lane.first) for name, lane in self.cache.lanes.items()}


@pytest.mark.parametrize("seed", range(3))
def test_redis_and_every_workers_copy_agree_with_a_plain_model(server, monkeypatch, seed):
    monkeypatch.setattr(lanes, "_PAGE", 3)
    rng, peers = random.Random(seed), [Peer(server) for _ in range(3)]
    model, seen = {name: [] for name in "abcdefgh"}, set()
    for step in range(250):
        peer, pushes, duplicates = rng.choice(peers), [], []
        if rng.random() < 0.02:
            peer.lanes.clear()
            model = {name: [] for name in model}
        for position in range(rng.randrange(4)):
            name, priority = rng.choice("abcdefgh"), rng.randint(-2, 2)
            fingerprint = rng.choice([b"", UNSEEN + b"%d" % rng.randrange(150)])
            pushes.append(Push(name, priority, f"{step} {position}".encode(), fingerprint))
            if fingerprint and fingerprint in seen:
                duplicates.append(position)
            else:
                seen.add(fingerprint)
                model[name] = sorted([*model[name], pushes[-1]], key=lambda push: push.score)
        takes = Counter(rng.choices("abcdefgh", k=rng.randrange(4)))
        result = peer.exchange(pushes, takes, rng.random() < 0.5, rng.random() < 0.3)
        expected = [push.data for name, count in takes.items() for push in model[name][:count]]
        assert ([push.data for push in result.taken], result.duplicates) == (expected, duplicates)
        assert not result.has_lost
        if rng.random() < 0.2:
            peer.exchange(result.taken)
        else:
            model = {name: queue[takes[name] :] for name, queue in model.items()}
        if step % 10 == 0:
            truth = {name: (len(queue), queue[0].data) for name, queue in model.items() if queue}
            assert peer.cached_lanes() == truth
            assert peer.ready.size == peer.lanes.size() == sum(map(len, model.values()))


def test_an_exchange_costs_redis_the_same_among_ten_lanes_or_ten_thousand(server):
    def commands_with(count):
        peer = Peer(server)
        peer.exchange([Push(f"{n}", 0, data) for n in range(count) for data in (b"a", b"b", b"c")])
        server.config_resetstat()
        peer.exchange([Push("1", 0, f"{count}".encode())], {"2": 1})
        return {name: each["calls"] for name, each in server.info("commandstats").items()}

    assert commands_with(10) == commands_with(10_000)


def test_sites_that_are_done_leave_a_bounded_trace(server):
    peer, names = Peer(server), [f"{number}" for number in range(6000)]
    peer.exchange([Push(name, 0, b"x") for name in names], dict.fromkeys(names, 1))
    assert server.zcard("q:robots:changes") == server.zcard("q:robots:emptied") == 5000
    assert (server.keys("q:robots:lane:*"), peer.cache.lanes) == ([], {})


def test_the_first_version_of_the_layout_opens(server):
    server.hset("q:robots:state", mapping={"version": 1, "size": 2, "count": 3, "epoch": "w 1"})
    server.zadd("q:robots:lane:http://a.test page7", {b"low": 2**-42, b"high": -4 + 2**-41})
    server.zadd("q:robots:changes", {"http://a.test page7": 3})
    assert Peer(server).cached_lanes() == {"http://a.test page7": (2, b"high")}
