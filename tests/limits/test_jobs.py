"""Jobs on one store, on a fake clock, through the real admission."""

from math import ceil

import pytest

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED, Quota, Stated
from scrapy_robots_ext.limits.limit import Limit
from scrapy_robots_ext.limits.values import (
    DownloadResult,
    FailureKind,
)
from scrapy_robots_ext.policy.decisions import Go
from scrapy_robots_ext.store.backends import MemoryStore

from ..support.core import Core, target_of
from .limiters import Bucket, Connections, FixedWindow
from .simulator import WAITS, Crawl

URL = "http://site.test/"
TARGET = target_of(URL)
STEP, WORK = 0.01, 0.4


def run(fake, limiter, jobs, seconds, states=lambda: NOTHING_STATED):
    """Return the pages of each job, and the refusals. The jobs begin two seconds apart."""
    store = MemoryStore(fake.clock.wall)
    cores = [Core(fake.clock, store) for _ in range(jobs)]
    flying, served, refused = [[] for _ in cores], [0] * jobs, 0
    for core in cores:
        core.give_file(TARGET, "")
    for step in range(round(seconds / STEP)):
        fake.now += STEP
        for job, core in enumerate(cores):
            if core.store_job.has_pending or step % 25 == job:
                core.sync_store()
            for each in [each for each in flying[job] if each[0] <= fake.now]:
                flying[job].remove(each)
                core.limits.learn(*each[1:])
                core.pacer.give_back(each[1], was_sent=True)
            if step * STEP < 2 * job or len(flying[job]) >= 8:
                continue
            if isinstance(go := core.admission.ask(TARGET, URL, None, needs_turn=True), Go):
                core.pacer.sending(turn := core.pacer.take_turn(TARGET, go.pace))
                is_served = limiter.serves(fake.now, fake.now + WORK - STEP)
                served[job] += is_served
                refused += not is_served
                answer = DownloadResult(
                    *((200, None) if is_served else (429, FailureKind.TOO_MANY)), states()
                )
                flying[job].append((fake.now + WORK * is_served, turn, answer))
    return served, refused


@pytest.mark.parametrize("jobs", [2, 3])
@pytest.mark.parametrize(
    ("make", "speed"),
    [
        (lambda: Bucket(5, 10), 0.9),
        (lambda: FixedWindow(50, 10), 0.9),
        (lambda: Connections(4, WORK), 0.8),
        (lambda: Bucket(5, 1), 0.55),
    ],
    ids=["burst", "window", "connections", "no burst"],
)
def test_jobs_share_a_limit_fairly_and_use_it(fake, make, speed, jobs):
    limiter = make()
    served, refused = run(fake, limiter, jobs, 120)
    assert sum(served) > speed * 120 * limiter.rate
    assert refused < 0.12 * sum(served)
    assert min(served) > 0.6 * max(served)


def test_jobs_share_a_stated_quota(fake):
    def states():
        left, reset = window.quota(fake.now)
        return Stated(quotas=(Quota("", left, ceil(reset)),))

    window = FixedWindow(40, 5)
    served, refused = run(fake, window, 2, 60, states)
    assert sum(served) > 0.9 * 60 * window.rate
    assert refused < 0.05 * sum(served)


def test_a_cap_on_connections_does_not_lift_a_slower_rate_when_jobs_meet():
    first = Crawl(Bucket(5, 3), pages=200).run()
    snapshot = first.limit.snapshot(first.now)
    snapshot["learnt"]["crowd"] |= {"cap": 3, "latency": 0.001}
    joining = Limit(WAITS, learns=True)
    joining.hear_job("first", 200, 3, snapshot, 0, 0)
    assert joining.gap == pytest.approx(first.limit.gap)
