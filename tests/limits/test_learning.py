"""Limits that a site only enforces, learnt on a fake clock."""

import json
from itertools import pairwise
from statistics import median

import pytest

from scrapy_robots_ext.limits.limit import Limit

from .limiters import Banning, Bucket, Changing, Connections, FixedWindow, SlidingWindow
from .shapes import KINDS, random_crawl
from .simulator import WAITS, Crawl

each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("concurrency", [1, 8, 16])
@pytest.mark.parametrize("status", [429, 503])
def test_the_limit_of_the_nginx_benchmark_is_learnt(concurrency, status):
    crawl = Crawl(Bucket(12, 26), 400, concurrency=concurrency, status=status, latency=0.002).run()
    assert (crawl.failed, crawl.retries.total() <= 1) == ([], True)
    assert crawl.speed >= 0.85
    assert crawl.failure_share <= 0.065
    assert crawl.learnt[-1][1].rate == pytest.approx(12, rel=0.25)


@pytest.mark.parametrize("concurrency", [6, 16])
def test_a_small_bucket_that_is_first_taken_for_a_concurrency_stays_a_limit(concurrency):
    shape = {"concurrency": concurrency, "latency": 0.002, "network": 0.0005}
    for seed in range(30):
        crawl = Crawl(Bucket(10, 5), 45, seed=seed, **shape).run()
        assert (crawl.limit.gap > 0, crawl.failures < 40) == (True, True), seed


@each_kind
def test_short_crawls_lose_no_page_and_typically_meet_the_target(kind):
    crawls = [random_crawl(kind, seed, pages=400).run() for seed in range(6000, 6015)]
    assert [len(crawl.served) for crawl in crawls] == [400] * 15
    assert median(crawl.speed for crawl in crawls) >= 0.85
    assert median(crawl.failure_share for crawl in crawls) <= 0.08
    assert min(crawl.speed for crawl in crawls) >= 0.5
    assert max(crawl.failure_share for crawl in crawls) <= 0.25


@each_kind
@pytest.mark.parametrize("seed", range(6000, 6003))
def test_ten_minutes_reach_most_of_the_limit_with_few_refusals(kind, seed):
    crawl = random_crawl(kind, seed, rates=(4, 10), seconds=600).run()
    assert crawl.failed == []
    assert crawl.speed >= 0.8
    assert crawl.failure_share <= 0.04


@pytest.mark.parametrize("limiter", [Bucket(2, 30), FixedWindow(20, 10), SlidingWindow(100, 60)])
def test_a_site_that_bans_is_crossed_rarely_and_less_often_each_time(limiter):
    crawl = Crawl(Banning(limiter), seconds=7200).run()
    between = [after - before for before, after in pairwise(crawl.limiter.bans)]
    assert 2 <= len(between) <= 5
    assert all(later > 1.3 * earlier for earlier, later in pairwise(between))
    assert crawl.speed > 0.6


@pytest.mark.parametrize(("before", "after"), [(2, 6), (6, 2), (3, 4)])
@pytest.mark.parametrize(
    "make",
    [
        lambda rate: Bucket(rate, 10),
        lambda rate: FixedWindow(10 * rate, 10),
        lambda rate: SlidingWindow(10 * rate, 10),
        lambda rate: Connections(rate, 1),
    ],
    ids=["bucket", "fixed", "sliding", "connections"],
)
def test_a_limit_that_changes_is_followed(make, before, after):
    limiter = Changing(make(before), 200, make(after))
    crawl = Crawl(limiter, seconds=700, concurrency=16, latency=1).run()
    assert crawl.rate_between(500, 700) > 0.85 * after
    assert (crawl.failed, crawl.failure_share < 0.12) == ([], True)


@pytest.mark.parametrize("make", [lambda: Bucket(5, 3), lambda: Connections(2, 0.06)])
def test_a_job_that_starts_from_a_snapshot_is_not_refused(make):
    first = Crawl(make(), pages=300).run()
    resumed = Limit(WAITS, learns=True)
    resumed.restore(json.loads(json.dumps(first.limit.snapshot(first.now))), age=600, now=0)
    second = Crawl(make(), pages=50, limit=resumed).run()
    assert second.failures <= 1 < first.failures
    assert second.speed > 0.85
