"""The forecast, against crawls that are played out on a fake clock."""

import random

import pytest

from scrapy_robots_ext import RobotsTxt
from scrapy_robots_ext.logs.forecast import Speed, show_duration

from ..support.content import robots

MIDNIGHT = 20_000 * 86400


def pace_of(*lines):
    return RobotsTxt(robots(*lines)).for_agent("a").pace


@pytest.mark.parametrize("seed", range(12))
def test_it_is_within_a_fiftieth_of_a_crawl_that_keeps_the_sites_hours(seed):
    chance = random.Random(seed)
    lines = "Visit-time: 2200-0130", "Request-rate: 1/20s 0000-0600", "Crawl-delay: 3"
    pace = pace_of(*chance.sample(lines, chance.randint(1, 3)))
    start = now = MIDNIGHT + chance.uniform(0, 86400)
    pages = chance.choice([300, 9000])
    for _ in range(pages):
        now += pace.opens_in(now)
        now += pace.gap(now) + 0.5
    seconds = Speed(pace, overhead=0.5).seconds_for(pages, pace.gap(start), start, 300)
    assert seconds == pytest.approx(now - start, rel=0.02)


def served(speed, times, gap=1.0, has_more=True):
    for now in times:
        speed.served(now, 0.25, gap, has_more=has_more)
    return speed.seconds_for(100, gap, MIDNIGHT, 300)


def test_the_first_response_counts_and_then_what_requests_really_take():
    speed = Speed()
    assert served(speed, [0]) == 125
    # Another job takes every second turn.
    assert served(speed, [2.5, 5, 7.5]) == 250


def test_idle_time_and_long_pauses_do_not_count():
    assert served(Speed(), [0, 50, 100], has_more=False) == 125
    assert served(Speed(), [0, 1.5, 3000, 3001.5]) == 150


def test_a_learnt_limit_replaces_the_speed_before_it():
    speed = Speed()
    assert served(speed, [0, 0.01, 0.02], gap=0) == pytest.approx(1)
    speed.start_over()
    speed.limit_gap = 2.0
    assert served(speed, [30], gap=0) == 200


def test_the_share_that_is_refused_takes_no_time():
    speed = Speed()
    speed.count(is_sent=False)
    assert served(speed, [0]) == 62.5


def test_days_are_shown_as_hours():
    assert [show_duration(each) for each in (59.6, 90_061)] == ["0:01:00", "25:01:01"]
