"""Refusals that are no limit, and sites and pages that never stop refusing."""

import random
from itertools import pairwise

import pytest

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED, Stated
from scrapy_robots_ext.limits.limit import Limit

from .limiters import Bucket, Changing, Closed, FixedWindow, Limiter
from .simulator import WAITS, Crawl

each_status = pytest.mark.parametrize("status", [429, 503])
each_concurrency = pytest.mark.parametrize("concurrency", [1, 8, 16])


def retry_after(seconds):
    return lambda is_served, now: NOTHING_STATED if is_served else Stated(seconds)


def only(*pages):
    return lambda page, proxy: page in pages


def hits_of(crawl, page):
    return [at for at, each in crawl.hits if each == page]


@each_status
@each_concurrency
def test_random_errors_slow_nothing(status, concurrency):
    draw = random.Random(concurrency)
    shape = {"pages": 3000, "concurrency": concurrency, "status": status}
    crawl = Crawl(fails=lambda *_: draw.random() < 0.01, **shape).run()
    assert (crawl.learnt, crawl.failed) == ([], [])
    assert crawl.served[-50] < 1.04 * Crawl(**shape).run().served[-50]


def test_random_errors_do_not_wear_a_learnt_rate_down():
    draw = random.Random(1)
    crawl = Crawl(Bucket(5, 20), seconds=600, fails=lambda *_: draw.random() < 0.01).run()
    assert crawl.speed > 0.85


@each_concurrency
def test_a_broken_page_uses_its_retries_and_slows_nothing(concurrency):
    crawl = Crawl(pages=100, concurrency=concurrency, status=503, fails=only(20)).run()
    assert (crawl.failed, len(hits_of(crawl, 20)), crawl.learnt) == ([20], 4, [])
    assert crawl.now < Crawl(pages=100, concurrency=concurrency).run().now + 1


@each_status
@each_concurrency
@pytest.mark.parametrize("broken", [(5, 40, 90, 150), (50, 51), range(60, 72)], ids=str)
def test_several_broken_pages_fail_and_cost_no_other(status, concurrency, broken):
    crawl = Crawl(pages=300, concurrency=concurrency, status=status, fails=only(*broken)).run()
    assert (sorted(crawl.failed), len(crawl.served)) == (list(broken), 300 - len(broken))
    assert crawl.now < 400


@each_status
@pytest.mark.parametrize("page", [10, 49], ids=["early", "last"])
@pytest.mark.parametrize("states", [None, retry_after(2)], ids=["bare", "Retry-After"])
@pytest.mark.parametrize("rate", [None, 4])
def test_a_page_that_is_always_refused_fails_as_a_page(status, page, states, rate):
    limiter = Bucket(rate, 5) if rate else Limiter()
    crawl = Crawl(limiter, pages=50, status=status, fails=only(page), states=states).run()
    assert (crawl.failed, crawl.is_deferred) == ([page], False)
    assert len(hits_of(crawl, page)) <= 15
    assert crawl.now < 120
    if states:
        assert min(b - a for a, b in pairwise(hits_of(crawl, page))) >= 2
    if states and not rate:
        last_other = max(hits_of(crawl, other)[0] for other in crawl.served_at)
        assert len([at for at in crawl.pauses if at < last_other]) <= 1


@each_status
@pytest.mark.parametrize("refused", [("b",), ("a",), ("a", "b", "c")], ids="".join)
def test_refused_proxies_slow_nothing_while_others_are_served(status, refused):
    shape = {"pages": 500, "status": status, "proxies": tuple("abcde")}
    crawl = Crawl(fails=lambda page, proxy: proxy in refused, **shape).run()
    assert crawl.learnt == []
    assert crawl.retries.total() > 0.9 * (crawl.failures - len(crawl.failed))
    assert crawl.now < Crawl(**shape).run().now + 1


def test_a_limit_behind_one_proxy_is_learnt():
    crawl = Crawl(Bucket(5, 10), pages=400, proxies=("a",)).run()
    assert (crawl.failed, crawl.speed > 0.85, crawl.failure_share < 0.05) == ([], True, True)


@each_status
@each_concurrency
@pytest.mark.parametrize("states", [None, retry_after(1)], ids=["bare", "Retry-After"])
def test_a_site_that_refuses_everything_is_probed_and_then_deferred(status, concurrency, states):
    shape = {"pages": 1000, "status": status, "concurrency": concurrency, "states": states}
    crawl = Crawl(Closed(), **shape).run()
    assert (crawl.is_deferred, crawl.failed) == (True, [])
    assert crawl.now == pytest.approx(WAITS.short, abs=2)
    assert len(crawl.hits) <= concurrency + 12

    crawl = Crawl(Changing(Limiter(), 2, Closed()), **shape).run()
    assert (crawl.is_deferred, crawl.failed) == (True, [])
    assert crawl.now == pytest.approx(WAITS.longest + 2, abs=3)
    assert crawl.failures <= concurrency + 140


@each_concurrency
def test_a_short_outage_leaves_no_limit_behind(concurrency):
    limiter = Changing(Limiter(), 5, Changing(Closed(), 8, Limiter()))
    crawl = Crawl(limiter, seconds=60, concurrency=concurrency, status=503).run()
    assert crawl.failed == []
    assert crawl.rate_between(40, 60) > 0.9 * crawl.rate_between(1, 5)


@pytest.mark.parametrize(
    ("limiter", "status"), [(Bucket(0.1, 3), 503), (Bucket(4, 1), 429), (FixedWindow(30, 60), 429)]
)
def test_a_chain_of_pages_is_not_broken_by_a_limit(limiter, status):
    crawl = Crawl(limiter, pages=400, status=status, is_chain=True).run()
    assert crawl.failed == []
    assert (crawl.speed > 0.8, crawl.failure_share < 0.15) == (True, True)


def test_without_learning_bare_refusals_are_scrapys_own():
    crawl = Crawl(Bucket(2, 5), pages=50, limit=Limit(WAITS, learns=False)).run()
    assert crawl.learnt == []
    assert len(crawl.failed) > 40


@each_status
@pytest.mark.parametrize("states", [None, retry_after(1)], ids=["bare", "Retry-After"])
def test_a_refused_start_page_is_deferred_with_its_site(status, states):
    crawl = Crawl(Closed(), pages=1, status=status, states=states).run()
    assert (crawl.is_deferred, len(crawl.hits) < 15) == (True, True)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("share", [0.03, 0.1, 0.2])
@pytest.mark.parametrize("is_for_good", [False, True], ids=["at random", "broken pages"])
def test_many_errors_that_slowing_down_does_not_cure_are_no_limit(concurrency, share, is_for_good):
    draw = random.Random(7)
    broken = {page for page in range(1500) if draw.random() < share}
    fails = only(*broken) if is_for_good else lambda *_: draw.random() < share
    shape = {"pages": 1500, "concurrency": concurrency, "status": 503}
    crawl = Crawl(fails=fails, **shape).run()
    assert crawl.now < 2 * Crawl(**shape).run().now + 40
    assert not is_for_good or set(crawl.failed) == broken


@each_status
def test_a_site_that_ends_before_its_limit_is_learnt_loses_no_page(status):
    draw = random.Random(status)
    for seed in range(300):
        limiter = Bucket(draw.choice([0.2, 1, 4, 10]), draw.choice([1, 3]))
        shape = {
            "pages": draw.choice([3, 4, 7]),
            "concurrency": draw.choice([1, 2, 8]),
            "latency": draw.choice([0.002, 0.1]),
            "jitter": draw.choice([0.001, 0.1]),
        }
        assert Crawl(limiter, status=status, seed=seed, **shape).run().failed == [], seed
