"""What one request of an unpaced host may take over from the one before it."""

import pytest

from scrapy_robots_ext.decisions.board import Board
from scrapy_robots_ext.decisions.config import Config
from scrapy_robots_ext.decisions.holds import TURN_IN_USE
from scrapy_robots_ext.decisions.leases import Leases
from scrapy_robots_ext.decisions.origins import Origins
from scrapy_robots_ext.decisions.outcomes import Answer, Copy, Source
from scrapy_robots_ext.decisions.pacer import Pacer
from scrapy_robots_ext.decisions.policy import Policy, Target
from scrapy_robots_ext.decisions.stores.memory import MemoryStore
from scrapy_robots_ext.formats.pace import Pace
from scrapy_robots_ext.formats.urls import origin_of

from ..support.content import robots
from .test_turns import run_at_once

TARGET = Target(origin_of("https://a.test"), "MyBot", False)


class Site:
    def __init__(self, fake, *lines, **settings):
        config, self.fake = Config(**settings), fake
        leases = Leases(Board(MemoryStore()), fake.clock, run_at_once, lambda host: None, 60)
        self.origins = Origins(config, fake.clock, lambda host: False)
        self.pacer = Pacer(config, fake.clock, leases)
        self.policy = Policy(config, fake.clock, self.origins, self.pacer)
        self.serve(*lines)

    def serve(self, *lines):
        answer = Answer(Source.FILE, 200, "https://a.test/robots.txt", robots(*lines).encode())
        self.origins.succeed(TARGET.origin, Copy.of(answer))

    def wait(self, seconds):
        self.fake.now += seconds


@pytest.mark.parametrize(
    "change",
    [
        lambda site: site.serve("Crawl-delay: 1"),
        lambda site: site.serve("Visit-time: 0100-0200"),
        lambda site: site.pacer.pause("a.test", 10),
        lambda site: site.pacer.learn("a.test", ("http://a.test", "MyBot"), Pace(1)),
        lambda site: site.wait(1),
    ],
    ids=["delay", "hours", "pause", "another origin's pace", "expiry"],
)
def test_whatever_may_hold_a_request_ends_the_clearance_and_prevents_another(fake, change):
    site = Site(fake, cache_ttl=1)
    clearance = site.policy.clear(TARGET)
    assert site.policy.stands(clearance)
    change(site)
    assert not site.policy.stands(clearance)
    assert site.policy.clear(TARGET) is None


def test_a_clearance_ends_before_its_origin_could_count_as_idle(fake):
    site = Site(fake)
    clearance = site.policy.clear(TARGET)
    site.wait(10)
    assert not site.policy.stands(clearance)
    assert site.policy.clear(TARGET)


def test_a_new_pace_waits_for_all_who_took_the_shared_turn(fake):
    site = Site(fake)
    turns = [site.policy.clear(TARGET).turn.take()]
    turns.append(turns[0].take())
    site.serve("Crawl-delay: 2")
    for turn in turns:
        assert site.policy.asked_hold(TARGET) is TURN_IN_USE
        site.pacer.give_back(turn, was_sent=True)
    assert site.policy.asked_hold(TARGET).wake_at == fake.now + 2


@pytest.mark.parametrize("delay", [0, 1, 9999])
@pytest.mark.parametrize("purpose", [None, "ai-train"])
def test_shared_rulings_equal_those_made_for_each_url(fake, purpose, delay):
    lines = "Disallow: /a", "Allow: /a/b", "Content-Usage: /books/ train-ai=n"
    policy = Site(fake, *lines, f"Crawl-delay: {delay}", purpose=purpose).policy
    shared = policy.shared_rulings(TARGET)
    for path in ["/", "/books/1", "/a", "/a/b", "/free", "/a/c", "/books/2"]:
        assert policy.judge_shared(shared, path) == policy.judge(TARGET, path)
