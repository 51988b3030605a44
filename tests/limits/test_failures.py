"""Is it the page or the site? Each kind of trouble, and random mixes of them, on a fake clock."""

import random
from itertools import pairwise

import pytest

from scrapy_robots_ext.formats.rate_limits import NOTHING_STATED, Quota, Stated

from .limiters import (
    Banning,
    Bucket,
    Changing,
    Closed,
    Connections,
    FixedWindow,
    Limiter,
    RenewingBan,
    SlidingWindow,
    outage,
)
from .simulator import CHALLENGE, HANG, RESET, WAITS, Crawl

each_concurrency = pytest.mark.parametrize("concurrency", [1, 8, 16])


def broken(pages):
    return lambda page, proxy: page in pages


def tries(crawl, page):
    return sum(each == page for _, each in crawl.hits)


def is_whole(crawl):
    return (len(crawl.served), crawl.is_deferred) == (crawl.pages, False)


@each_concurrency
def test_a_site_that_never_fails_gets_each_request_once_and_nothing_else(concurrency):
    crawl = Crawl(pages=200, concurrency=concurrency).run()
    assert (len(crawl.hits), crawl.limit.is_watched) == (200, False)


@each_concurrency
@pytest.mark.parametrize("status", [403, 430, 521, RESET, CHALLENGE])
def test_a_ban_costs_no_page_and_few_requests(concurrency, status):
    crawl = Crawl(Banning(FixedWindow(60, 5), 5), 200, concurrency=concurrency, status=status).run()
    assert is_whole(crawl)
    assert crawl.failures < 50


@each_concurrency
def test_a_ban_that_each_request_renews_is_outwaited(concurrency):
    for pages, is_chain in ((200, False), (70, True)):
        ban = RenewingBan(FixedWindow(60, 5), 75)
        shape = {"concurrency": concurrency, "status": 403, "is_chain": is_chain}
        assert is_whole(Crawl(ban, pages, **shape).run())


@pytest.mark.parametrize("timeout", [1.5, 3])
def test_a_server_whose_queue_outgrows_its_time_out_gets_fewer_requests(timeout):
    crawl = Crawl(pages=200, concurrency=16, workers=2, latency=0.5, timeout=timeout).run()
    assert is_whole(crawl)
    assert (crawl.failures < 40, crawl.now < 1.4 * 200 * 0.5 / 2) == (True, True)


@each_concurrency
@pytest.mark.parametrize(("pages", "seconds"), [(range(98, 100), 20), (range(40, 100), 25)])
def test_broken_pages_at_the_end_get_one_last_try(concurrency, pages, seconds):
    crawl = Crawl(pages=100, concurrency=concurrency, status=503, fails=broken(pages)).run()
    assert (sorted(crawl.failed), crawl.is_deferred) == (list(pages), False)
    assert 14 < crawl.now - crawl.served[-1] < seconds
    assert max(tries(crawl, page) for page in pages) <= 5


@each_concurrency
@pytest.mark.parametrize("status", [403, 500, 503, RESET])
def test_a_run_of_broken_pages_holds_no_other_up(concurrency, status):
    shape = {"pages": 300, "concurrency": concurrency}
    crawl = Crawl(status=status, fails=broken(range(50, 130)), **shape).run()
    assert (len(crawl.served), len(crawl.failed), crawl.learnt) == (220, 80, [])
    assert crawl.now < Crawl(**shape).run().now + 4


@each_concurrency
def test_pages_that_fail_again_after_new_ones_were_served_get_no_last_try(concurrency):
    shape = {"pages": 300, "concurrency": concurrency}
    crawl = Crawl(status=500, fails=broken(range(9, 300, 10)), **shape).run()
    assert (len(crawl.failed), crawl.now < Crawl(**shape).run().now + 10) == (30, True)


@pytest.mark.parametrize("status", [403, 500])
def test_a_lone_failure_slows_no_other_page(status):
    shape = {"pages": 100, "concurrency": 1, "spread": 0}
    crawl = Crawl(status=status, fails=broken([20]), **shape).run()
    assert (crawl.failed, crawl.served[-1] <= Crawl(**shape).run().now) == ([20], True)


def test_a_page_that_hangs_is_tried_no_more_often_than_by_plain_scrapy():
    crawl = Crawl(pages=100, status=HANG, fails=broken([20])).run()
    assert (crawl.failed, tries(crawl, 20)) == ([20], 3)


def test_after_time_outs_only_controls_are_sent_until_one_is_served():
    crawl = Crawl(outage(0.3, 200), 300, status=HANG).run()
    during = {page for at, page in crawl.hits if 40 < at < 200}
    assert is_whole(crawl)
    assert len(during) == 1
    assert crawl.served_at[during.pop()] < 1


@each_concurrency
@pytest.mark.parametrize("status", [502, 503, RESET])
def test_one_outage_teaches_no_rate(concurrency, status):
    shape = {"pages": 300, "concurrency": concurrency}
    crawl = Crawl(outage(0.3, 20), status=status, **shape).run()
    back_at = next(at for at in crawl.served if at > 20)
    assert (is_whole(crawl), crawl.learnt, back_at < 42) == (True, [], True)
    assert crawl.now - back_at < Crawl(**shape).run().now + 1


@pytest.mark.parametrize(("status", "longest"), [(502, 62), (403, 1800)])
def test_only_the_pause_of_an_outage_has_a_ceiling(status, longest):
    crawl = Crawl(Changing(Limiter(), 1, Closed()), 1000, status=status).run()
    pause = max(after[0] - before[0] for before, after in pairwise(crawl.hits))
    assert pause == pytest.approx(longest, rel=0.05)


@pytest.mark.parametrize(("left", "seconds"), [(1, 180), (10, 600), (500, WAITS.longest)])
def test_a_site_is_waited_for_a_minute_for_each_request(left, seconds):
    crawl = Crawl(Bucket(1e-9, 5), 5 + left, concurrency=1, status=502).run()
    assert (crawl.is_deferred, crawl.failed) == (True, [])
    assert crawl.now == pytest.approx(seconds, abs=5)


@pytest.mark.parametrize("status", [403, 500, RESET])
@each_concurrency
def test_on_a_site_that_never_served_a_page_most_failures_are_ordinary(status, concurrency):
    crawl = Crawl(Closed(), 50, concurrency=concurrency, status=status).run()
    assert (len(crawl.failed), crawl.controls, crawl.now < 3) == (50, [], True)
    assert len(crawl.hits) == (50 if status == 403 else 150)


@pytest.mark.parametrize("status", [403, 502])
def test_failures_that_run_ahead_of_the_first_page_cost_no_page(status):
    assert is_whole(Crawl(Connections(2, 1), 60, concurrency=16, latency=1, status=status).run())


def test_without_a_control_403s_are_ordinary_errors():
    crawl = Crawl(pages=50, status=403, fails=broken(range(20, 30)), has_controls=False).run()
    assert (len(crawl.failed), len(crawl.hits)) == (10, 50)


@each_concurrency
@pytest.mark.parametrize("seed", range(5))
def test_errors_at_random_cost_fewer_pages_than_under_plain_scrapy(concurrency, seed):
    draw, shape = random.Random(seed), {"pages": 300, "concurrency": concurrency, "seed": seed}
    crawl = Crawl(status=503, fails=lambda *_: draw.random() < 0.3, **shape).run()
    # Plain Scrapy loses those that fail three times: 2.7%.
    assert crawl.served[292] < 40


@pytest.mark.parametrize(
    ("make", "status"), [(lambda: outage(1, 30), 503), (lambda: SlidingWindow(12, 120), 429)]
)
def test_a_chain_of_pages_outlasts_its_site_s_trouble(make, status):
    assert is_whole(Crawl(make(), 50, status=status, is_chain=True).run())


def search_crawl(limiter, **shape):
    part_of = {True: "search", False: "shop"}
    shape |= {"part_of": lambda page: part_of[page % 11 == 5], "limited_part": "search"}
    crawl = Crawl(limiter, 220, **shape).run()
    return crawl, max(at for page, at in crawl.served_at.items() if page % 11 != 5)


@each_concurrency
def test_a_limit_on_one_part_slows_no_other(concurrency):
    crawl, others_done = search_crawl(FixedWindow(3, 60), concurrency=concurrency)
    assert is_whole(crawl)
    assert others_done < Crawl(pages=220, concurrency=concurrency).run().now + 2


def test_the_pages_of_a_part_that_is_never_served_fail():
    crawl, _ = search_crawl(Closed())
    assert (len(crawl.failed), crawl.is_deferred, crawl.now < 200) == (20, False, True)


def test_a_quota_that_only_one_part_names_binds_that_part_alone():
    class Naming(FixedWindow):
        def serves(self, now, until):
            is_served, (left, reset) = super().serves(now, until), self.quota(now)
            named.append(Stated(quotas=(Quota("", left, reset),)))
            return is_served

    named = []
    crawl, others_done = search_crawl(
        Naming(3, 60), states=lambda *_: named.pop() if named else NOTHING_STATED
    )
    assert (is_whole(crawl), crawl.failures, others_done < 3) == (True, 0, True)


@each_concurrency
@pytest.mark.parametrize(("cache", "seconds"), [("silent", 10), ("age", 100)])
def test_an_outage_behind_a_cache_costs_no_page(concurrency, cache, seconds):
    shape = {"concurrency": concurrency, "status": 503, "cache": cache}
    assert is_whole(Crawl(outage(0.3, seconds), 200, **shape).run())


def test_a_long_outage_behind_a_cache_that_says_so_is_deferred():
    crawl = Crawl(outage(0.3, 1000), 200, status=502, cache="age").run()
    assert (crawl.is_deferred, crawl.failed) == (True, [])


def mixed_crawl(seed):
    """Return a crawl of a site with a random trouble and broken pages, and those pages."""
    draw = random.Random(seed)
    pages, is_chain = draw.choice([5, 40, 120]), draw.random() < 0.2
    cache = draw.choice([None, None, "age", "silent"])
    ways = [429, 503, 403, 502, RESET, CHALLENGE]
    status = draw.choice(ways)
    troubles = [
        Limiter(),
        Bucket(draw.choice([0.5, 4, 20]), draw.choice([1, 5, 30])),
        FixedWindow(draw.choice([3, 30]), draw.choice([2, 60]), draw.random()),
        Banning(FixedWindow(draw.choice([10, 60]), 5), draw.choice([5, 60])),
        outage(0.2, draw.choice([1, 10, 100])),
        Connections(draw.choice([1, 3]), 0.05),
    ]
    if cache:
        # Its controls are always served, so only last tries tell trouble from broken pages.
        pages, is_chain, status = max(pages, 40), False, draw.choice([429, 503, 502])
        troubles = [Limiter(), Bucket(draw.choice([4, 20]), 35), outage(0.2, draw.choice([1, 10]))]
    count = 0 if is_chain else draw.choice([0, 0, 1, 2, pages // 4])
    first = draw.randrange(1, pages - count + 1)
    in_a_row, scattered = range(first, first + count), draw.sample(range(1, pages), count)
    pages_broken = set(draw.choice([in_a_row, scattered]))
    names_time = status in (429, 503) and draw.random() < 0.25
    crawl = Crawl(
        *(draw.choice(troubles), pages),
        concurrency=draw.choice([1, 1, 2, 8, 16]),
        status=status,
        page_status=draw.choice(ways),
        fails=broken(pages_broken),
        states=lambda is_served, now: Stated(2 if names_time and not is_served else None),
        is_chain=is_chain,
        cache=cache,
        seed=seed,
    )
    return crawl, pages_broken


@pytest.mark.parametrize("batch", range(3))
def test_whatever_the_mix_no_page_is_lost_and_broken_ones_cost_a_bounded_time(batch):
    for seed in range(100 * batch, 100 * batch + 100):
        (crawl, pages_broken), (without, _) = mixed_crawl(seed), mixed_crawl(seed)
        crawl.run()
        assert set(crawl.failed) <= pages_broken, seed
        assert crawl.is_deferred or len(crawl.served) == crawl.pages - len(pages_broken), seed
        without.fails = None
        for_each_page = without.run().now / without.pages
        assert crawl.now < 2 * without.now + 300 + len(pages_broken) * (60 + 20 * for_each_page), (
            seed
        )
