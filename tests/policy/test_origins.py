"""Origin states and their transitions, on a fake clock."""

import pytest
from msgspec.structs import astuple

from scrapy_robots_ext.formats.urls import origin_of
from scrapy_robots_ext.policy import recent
from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.policy.decisions import Cause, Refuse, Wait
from scrapy_robots_ext.policy.files import ROBOTS_TXT, FetchFailure, FileResponse, Source
from scrapy_robots_ext.policy.origins import Origins

SITE = origin_of("https://a.test")
COPY = ROBOTS_TXT.copy_of(FileResponse(Source.FILE, 200, "https://a.test/robots.txt"))
DOWN = FetchFailure("HTTP 503")


@pytest.fixture
def origins(fake):
    return Origins(ROBOTS_TXT, Config(), fake.clock, lambda host: host == "busy.test")


def status(origins):
    hold = origins.wait(origins[SITE])
    return hold and astuple(hold)[0], origins.needs_fetch(origins[SITE])


def test_unknown_to_fetching_to_known_to_expired(origins, fake):
    assert status(origins) == (Cause.FETCHING, True)
    origins.start_fetch(SITE)
    assert status(origins) == (Cause.FETCHING, False)
    origins.succeed(SITE, COPY, age=400)
    fake.now += 85_999
    assert status(origins) == (None, False)
    fake.now += 1
    assert status(origins) == (Cause.FETCHING, True)


def test_a_stale_copy_stays_in_force_while_it_is_retried(origins, fake):
    origins.succeed(SITE, COPY)
    fake.now += 86_400
    origins.start_fetch(SITE)
    origins.fail(SITE, DOWN)
    assert status(origins) == (None, False)
    fake.now += 1
    assert status(origins) == (None, True)
    origins.start_fetch(SITE)
    assert (status(origins), origins[SITE].copy) == ((None, False), COPY)


def test_an_outage_backs_off_and_is_tried_once_more_before_its_deadline(origins, fake):
    attempts, hold = [], None
    while not (hold and hold.is_overdue):
        origins.start_fetch(SITE)
        attempts.append(fake.now - 1000)
        origins.fail(SITE, DOWN)
        hold = origins.wait(origins[SITE])
        fake.now = hold.wake_at
    assert attempts == [0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 59]
    origins.start_fetch(SITE)
    assert origins.wait(origins[SITE]).is_overdue
    origins.succeed(SITE, COPY)
    assert status(origins) == (None, False)


def test_a_retry_time_beyond_the_limit_is_overdue_at_once(origins, fake):
    origins.fail(SITE, DOWN, not_before=fake.now + 61)
    assert origins.wait(origins[SITE]).is_overdue


@pytest.mark.parametrize("failure", [DOWN, FetchFailure("no such name", is_final=True)])
def test_a_request_that_comes_much_later_waits_for_a_new_attempt(origins, fake, failure):
    origins.fail(SITE, failure)
    assert status(origins) == (Cause.UNREACHABLE, False)
    assert isinstance(origins.wait(origins[SITE]), Refuse if failure.is_final else Wait)
    fake.now += 600
    origins.start_fetch(SITE)
    assert status(origins) == (Cause.FETCHING, False)


def test_idle_origins_are_evicted_and_those_with_requests_kept(origins, fake, monkeypatch):
    monkeypatch.setattr(recent, "CAPACITY", 50)
    busy = origin_of("https://busy.test")
    for origin in [busy, SITE, *(origin_of(f"https://{n}.test") for n in range(500))]:
        origins.start_fetch(origin)
        origins.succeed(origin, COPY)
        fake.now += 1
    assert len(origins) <= 50
    assert (origins[busy].copy, origins[SITE].copy) == (COPY, None)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTP://User:pw@A.Test:80/x", "http://a.test"),
        ("https://a.test:80", "https://a.test:80"),
        ("https://Bücher.test:443?x", "https://xn--bcher-kva.test"),
        ("http://[::1]:81/", "http://[::1]:81"),
        ("http://[::1]/", "http://[::1]"),
    ],
)
def test_origins_are_normalised(url, expected):
    assert origin_of(url).url == expected
