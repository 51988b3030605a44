"""Sites that say what their limit is."""

import json
from math import ceil

import pytest

from scrapy_robots_ext.decisions.limits import Answer, Limit
from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED, Quota, Stated

from .limiters import Bucket, FixedWindow, SlidingWindow
from .simulator import PATIENCE, Crawl


def quota_headers(limiter, unit=1):
    def states(is_served, now):
        remaining, reset = limiter.quota(now)
        return Stated(quotas=(Quota("", remaining, ceil(reset * unit), True),))

    return states


@pytest.mark.parametrize("unit", [1, 1000], ids=["seconds", "milliseconds"])
@pytest.mark.parametrize("concurrency", [1, 8, 16])
@pytest.mark.parametrize(
    "make", [lambda: FixedWindow(20, 10, 0.4), lambda: SlidingWindow(60, 30), lambda: Bucket(2, 20)]
)
def test_a_site_that_states_its_quota_never_has_to_refuse(make, concurrency, unit):
    limiter = make()
    shape = {"pages": 400, "concurrency": concurrency, "jitter": 0.02}
    crawl = Crawl(limiter, states=quota_headers(limiter, unit), **shape).run()
    assert (crawl.refused, len(crawl.served)) == (0, 400)
    assert crawl.speed > 0.85


@pytest.mark.parametrize("learns", [True, False])
@pytest.mark.parametrize("concurrency", [1, 8, 16])
def test_retry_after_costs_no_page_and_no_retry(concurrency, learns):
    crawl = Crawl(
        FixedWindow(3, 1),
        pages=400,
        concurrency=concurrency,
        states=lambda is_served, now: NOTHING_STATED if is_served else Stated(1),
        limit=Limit(PATIENCE, learns=learns),
    ).run()
    assert (crawl.failed, crawl.retries.total()) == ([], 0)
    assert not learns or (crawl.speed > 0.85 and crawl.refused < 2 * concurrency + 15)


def test_one_retry_after_teaches_no_rate():
    crawl = Crawl(
        pages=200,
        spread=0,
        fails=lambda page, proxy: 0.3 < crawl.now < 1,
        states=lambda is_served, now: NOTHING_STATED if is_served else Stated(1),
    )
    assert (crawl.run().refused > 4, crawl.lessons) == (True, [])


def answer(*quotas):
    return Answer(200, Stated(quotas=quotas), "page")


def test_the_tightest_policy_binds_and_one_request_goes_after_its_reset():
    limit = Limit(PATIENCE, learns=True)
    limit.end(limit.start(0), 1, answer(Quota("second", 5, 1), Quota("hour", 2, 100)))
    assert (limit.hold(1, unsent=1), limit.hold(1, unsent=2).until) == (None, 101)
    for flight in [limit.start(1), limit.start(1)]:
        limit.end(flight, 2, None)
    assert limit.hold(100).until == 101
    assert limit.hold(101) is None
    flight = limit.start(101)
    assert limit.hold(101)
    limit.end(flight, 102, answer())
    assert (limit.hold(102, unsent=50), limit.is_known) == (None, False)


def test_a_snapshot_keeps_the_quota():
    limit, resumed = Limit(PATIENCE, learns=True), Limit(PATIENCE, learns=True)
    limit.end(limit.start(0), 1, answer(Quota("", 0, 100)))
    resumed.restore(json.loads(json.dumps(limit.snapshot(11))), age=20, now=500)
    assert resumed.hold(500).until == 570
