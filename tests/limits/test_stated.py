"""Sites that say what their limit is."""

import json
from itertools import count
from math import ceil

import pytest

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED, Quota, Stated
from scrapy_robots_ext.limits.limit import Limit
from scrapy_robots_ext.limits.values import (
    DownloadResult,
    FailureKind,
    StartQuery,
)

from .limiters import Bucket, FixedWindow, SlidingWindow
from .simulator import WAITS, Crawl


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
    assert (crawl.failures, len(crawl.served)) == (0, 400)
    assert crawl.speed > 0.85


@pytest.mark.parametrize("learns", [True, False])
@pytest.mark.parametrize("concurrency", [1, 8, 16])
def test_retry_after_costs_no_page_and_no_retry(concurrency, learns):
    crawl = Crawl(
        FixedWindow(3, 1),
        pages=400,
        concurrency=concurrency,
        states=lambda is_served, now: NOTHING_STATED if is_served else Stated(1),
        limit=Limit(WAITS, learns=learns),
    ).run()
    assert (crawl.failed, crawl.retries.total()) == ([], 0)
    assert not learns or (crawl.speed > 0.85 and crawl.failures < 2 * concurrency + 15)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_the_site_even_when_one_page_meets_the_limit_twice(status):
    def fails(page, proxy):
        return page == 5 and sum(each == page for _, each in crawl.hits) <= 2

    def states(is_served, now):
        return NOTHING_STATED if is_served else Stated(3)

    crawl = Crawl(pages=30, concurrency=1, status=status, fails=fails, states=states)
    assert (len(crawl.run().pauses), crawl.failed) == (2, [])


def test_one_retry_after_teaches_no_rate():
    crawl = Crawl(
        pages=200,
        spread=0,
        fails=lambda page, proxy: 0.3 < crawl.now < 1,
        states=lambda is_served, now: NOTHING_STATED if is_served else Stated(1),
    )
    assert (crawl.run().failures > 4, crawl.learnt) == (True, [])


def answer(*quotas):
    return DownloadResult(200, None, Stated(quotas=quotas))


def test_the_tightest_policy_binds_and_one_request_goes_after_its_reset():
    limit = Limit(WAITS, learns=True)
    limit.end(limit.start(0), 1, answer(Quota("second", 5, 1), Quota("hour", 2, 100)))
    assert (limit.hold(1, StartQuery(unsent=1)), limit.hold(1, StartQuery(unsent=2)).until) == (
        None,
        101,
    )
    for flight in [limit.start(1), limit.start(1)]:
        limit.end(flight, 2, None)
    assert limit.hold(100).until == 101
    assert limit.hold(101) is None
    flight = limit.start(101)
    assert limit.hold(101)
    limit.end(flight, 102, answer())
    assert (limit.hold(102, StartQuery(unsent=50)), limit.is_known) == (None, False)


def test_a_snapshot_keeps_the_quota():
    limit, resumed = Limit(WAITS, learns=True), Limit(WAITS, learns=True)
    for left in (1, 0):
        limit.end(limit.start(1), 1, answer(Quota("", left, 100)))
    resumed.restore(json.loads(json.dumps(limit.snapshot(11))), age=20, now=500)
    assert resumed.hold(500).until == 570


def one_page_says(number, quota, others=lambda is_served, now: NOTHING_STATED):
    hits = count()
    return lambda *hit: Stated(quotas=(quota,)) if next(hits) == number else others(*hit)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("number", [0, 3, 40])
@pytest.mark.parametrize("remaining", [4, 1, 0])
def test_responses_that_name_no_quota_do_not_use_it_up(concurrency, number, remaining):
    shape = {"pages": 200, "concurrency": concurrency}
    crawl = Crawl(states=one_page_says(number, Quota("", remaining, 900)), **shape).run()
    assert crawl.now < Crawl(**shape).run().now + 0.5


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("number", [0, 3, 40])
def test_a_zero_that_other_responses_contradict_holds_nothing(concurrency, number):
    window = FixedWindow(1000, 600)
    states = one_page_says(number, Quota("", 0, 600), quota_headers(window))
    assert Crawl(window, pages=200, concurrency=concurrency, states=states).run().now < 15


def test_a_true_zero_is_doubted_with_one_request_and_only_once():
    window, hits = FixedWindow(20, 100), count()
    headers = quota_headers(window)
    crawl = Crawl(window, 100, states=lambda *hit: headers(*hit) if next(hits) else NOTHING_STATED)
    assert (crawl.run().failures, len(crawl.served)) == (1, 100)


def test_a_copy_from_a_cache_is_no_reason_to_doubt_a_zero():
    limit = Limit(WAITS, learns=True)
    for each in (answer(Quota("", 1, 100)), DownloadResult(200, None, Stated(is_cached=True))):
        limit.end(limit.start(1), 1, each)
    limit.end(limit.start(1), 1, answer(Quota("", 0, 100)))
    assert limit.hold(1).until == 101


@pytest.mark.parametrize("quotas", [(), (Quota("", 0, 3600),)])
def test_retry_after_on_a_429_outranks_the_reset(quotas):
    limit = Limit(WAITS, learns=True)
    slow, refused = limit.start(0), limit.start(0)
    assert (
        limit.end(refused, 1, DownloadResult(429, FailureKind.TOO_MANY, Stated(5, quotas))).pause
        == 5
    )
    limit.end(slow, 2, answer(Quota("", 0, 3600)))
    assert limit.hold(6) is None
