"""Which waiting lane is next, on a fake clock."""

from collections import Counter

import pytest

from scrapy_robots_ext.policy.decisions import Cause, Go, Wait, until_time
from scrapy_robots_ext.policy.ready import (
    NEW_SITES_AT_ONCE,
    REQUESTS_FOR_EACH_NEW_SITE,
    Lane,
    ReadyLanes,
)


class Queue:
    """`waits` maps a lane to its Wait. All others may go."""

    def __init__(self, fake):
        self.waits, self.loads, self.checks, self.wake_ups = {}, Counter(), 0, []
        self.ready = ReadyLanes(
            fake.clock.now, self.check, self.loads.__getitem__, lambda: self.wake_ups.append(1)
        )

    def check(self, lane):
        self.checks += 1
        return self.waits.get(lane, Go("test"))

    def add(self, site, requests=1, priority=0, wait=None):
        lane = Lane(site)
        if wait:
            self.waits[lane] = wait
        self.ready.added(lane, priority, requests)
        return lane

    def pop(self):
        if choice := self.ready.choose():
            self.ready.served(choice[0], choice[0].order[0])
        return choice and choice[0]

    def drain(self):
        return list(iter(self.pop, None))


@pytest.fixture
def queue(fake):
    return Queue(fake)


def test_sites_take_turns_and_priority_decides_within_one(queue):
    low, high, other = queue.add("a", 2, 0), queue.add("a", 2, -5), queue.add("b", 2, 9)
    assert queue.drain() == [high, other, high, other, low, low]
    assert (queue.ready.size, queue.ready.sites) == (0, {})


def test_new_sites_join_at_intervals_however_much_the_others_have_queued(queue):
    lanes = [queue.add(str(number), 10_000) for number in range(1000)]
    order = [queue.pop() for _ in range(1000 * (REQUESTS_FOR_EACH_NEW_SITE + 1))]
    assert order[:NEW_SITES_AT_ONCE] == lanes[:NEW_SITES_AT_ONCE]
    assert len(set(order[: 500 * REQUESTS_FOR_EACH_NEW_SITE])) <= NEW_SITES_AT_ONCE + 500
    assert list(dict.fromkeys(order)) == lanes


def test_new_sites_join_at_once_when_the_others_must_wait(queue):
    lanes = [queue.add(str(number), 5) for number in range(1000)]
    for lane in lanes:
        assert queue.pop() is lane
        queue.waits[lane] = Wait(Cause.DELAY)


def test_a_site_whose_queue_ran_empty_does_not_join_the_new_ones_again(queue):
    first, *_ = (queue.add(str(number)) for number in range(1000))
    assert queue.pop() is first
    links = queue.add("0")
    assert queue.drain().index(links) < NEW_SITES_AT_ONCE


def test_the_least_busy_site_goes_first(queue):
    queue.loads["a"] = 3
    busy, idle = queue.add("a"), queue.add("b", 2)
    assert queue.drain() == [idle, idle, busy]


def test_a_site_sleeps_until_its_time_and_is_not_polled(queue, fake):
    lane = queue.add("a", wait=Wait(Cause.DELAY, fake.now + 10))
    assert (queue.pop(), queue.pop(), queue.checks) == (None, None, 1)
    assert queue.ready.wake_at == fake.now + 10
    queue.waits.clear()
    fake.now += 9.9
    assert queue.pop() is None
    fake.now += 0.1
    assert queue.pop() is lane


def test_a_lane_that_waits_for_its_origin_holds_up_no_other_of_the_site(queue):
    waiting = queue.add("a", priority=-1, wait=Wait(Cause.FETCHING, on="https://a"))
    other = queue.add("a")
    assert queue.drain() == [other]
    queue.waits.clear()
    queue.ready.wake("a")
    assert queue.pop() is None
    queue.ready.wake("https://a")
    assert (queue.pop(), len(queue.wake_ups)) == (waiting, 1)


def test_only_overdue_lanes_are_refused_and_only_when_given_up(queue, fake):
    late = queue.add("a", 2, wait=until_time(Cause.RETRY_AFTER, "paused", 9000, fake.now, 60))
    soon = queue.add("b", wait=Wait(Cause.DELAY, fake.now + 1))
    assert (queue.pop(), queue.ready.is_all_overdue) == (None, False)
    del queue.waits[soon]
    fake.now += 1
    assert (queue.drain(), queue.ready.is_all_overdue) == ([soon], True)
    queue.ready.give_up([late])
    assert queue.ready.choose()[1].is_passing
    assert queue.drain() == [late, late]


@pytest.mark.parametrize(
    ("sites", "wait"),
    [(1, Wait(Cause.DELAY)), (1, Wait(Cause.BUSY, on="slot")), (999, Wait(Cause.BUSY, on="slot"))],
    ids=["one turn", "one slot", "one slot for all sites"],
)
def test_many_lanes_that_wait_for_one_thing_cost_a_few_checks_each(fake, sites, wait):
    class OneAtATime(Queue):
        is_free = False

        def check(self, lane):
            self.checks += 1
            is_free, self.is_free = self.is_free, False
            return Go("test") if is_free else wait

    queue = OneAtATime(fake)
    for number in range(999):
        queue.add(str(number % sites))
    assert queue.pop() is None
    for _ in range(999):
        queue.is_free = True
        queue.ready.wake("0")
        queue.ready.offer("slot")
        assert len(queue.drain()) == 1
    assert queue.checks <= 4 * 999
