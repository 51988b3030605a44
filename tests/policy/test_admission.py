"""The admission's table, row by row, on a fake clock that starts at midnight UTC."""

import pytest
from msgspec.structs import astuple, replace

from scrapy_robots_ext.formats.rate_limits import Quota, Stated
from scrapy_robots_ext.limits.values import DownloadResult
from scrapy_robots_ext.policy.decisions import Cause, Go, Reason, Refuse, Wait

from ..support.content import robots
from ..support.core import Core, target_of

URL = "https://a.test/page"
TARGET = target_of(URL)
RESERVED = '[{"location": "/", "tdm-reservation": 1}]'


def outcome(core, target=TARGET, url=URL, **how):
    """Return "go", a Wait's cause or a refusal's reason, once the store has answered."""
    core.admission.ask(target, url, None, needs_turn=True)
    core.sync_store()
    decision = core.admission.admit(target, url, **how)
    return "go" if isinstance(decision, Go) else (type(decision), astuple(decision)[0])


def knowing(fake, *lines, **settings):
    core = Core(fake.clock, **settings)
    core.give_file(TARGET, robots(*lines))
    return core


def use_turn(core, target=TARGET):
    assert outcome(core, target) == "go"
    return core.pacer.take_turn(target, core.admission.admit(target, URL).pace)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], "go"),
        (["Disallow: /", "Crawl-delay: 999", "Visit-time: 0500-0600"], (Refuse, Reason.RULE)),
        (["Crawl-delay: 301", "Visit-time: 0500-0600"], (Refuse, Reason.MAX_DELAY)),
        (["Crawl-delay: 300"], "go"),
        (["Request-rate: 1/1h"], (Refuse, Reason.MAX_DELAY)),
        (
            ["Request-rate: 1/1h 0000-1200", "Request-rate: 1/2h 1200-2359"],
            (Refuse, Reason.MAX_DELAY),
        ),
        (["Request-rate: 1/1h 0400-0700", "Visit-time: 0500-0600"], (Refuse, Reason.MAX_DELAY)),
        (["Request-rate: 1/1h 2300-0030"], (Wait, Cause.VISIT_TIME)),
        (["Request-rate: 1/1h 0100-0200"], "go"),
        (["Visit-time: 0500-0600"], (Wait, Cause.VISIT_TIME)),
    ],
)
def test_the_first_row_that_matches_wins(fake, lines, expected):
    assert outcome(knowing(fake, *lines)) == expected


def test_a_slow_window_is_waited_out_and_leaves_the_other_gaps_in_force(fake):
    core = knowing(fake, "Crawl-delay: 5", "Request-rate: 1/1h 2300-0030", "Visit-time: 0000-0100")
    assert core.admission.admit(TARGET, URL).until == fake.now + 1800
    assert core.pacer.gap(TARGET.site) == 5
    fake.now += 1800
    assert use_turn(core).gap == 5


def test_admitting_changes_nothing(fake):
    core = Core(fake.clock)
    assert core.admission.admit(TARGET, URL).cause is Cause.FETCHING
    core.robots.succeed(TARGET.origin, knowing(fake, "Crawl-delay: 1").robots[TARGET.origin].copy)
    assert core.admission.admit(TARGET, URL).cause is core.admission.admit(TARGET, URL).cause
    assert (core.fetches, core.store_job.has_pending, core.pacer.gap(TARGET.site)) == ([], False, 0)


def test_a_stale_copy_is_usable_only_once_fetching_it_again_has_failed(fake):
    core = knowing(fake, "Disallow: /no")
    fake.now += 86400
    assert outcome(core) == (Wait, Cause.FETCHING)
    core.give_file(TARGET, None)
    assert (outcome(core), outcome(core, url="/no")) == ("go", (Refuse, Reason.RULE))


def test_no_file_is_fetched_during_a_pause(fake):
    core = Core(fake.clock)
    core.pacer.pause(TARGET.site, 10)
    assert (outcome(core), core.fetches) == ((Wait, Cause.RETRY_AFTER), [])


def test_a_www_twin_shares_the_pace_but_not_the_rules(fake):
    core, twin = knowing(fake, "Crawl-delay: 5"), target_of("https://www.a.test")
    core.give_file(twin, robots("Disallow: /no"))
    core.pacer.give_back(use_turn(core), was_sent=True)
    assert outcome(core, twin) == (Wait, Cause.DELAY)
    fake.now += 5
    assert (outcome(core, url="/no"), outcome(core, twin, "/no")) == ("go", (Refuse, Reason.RULE))


def test_a_turn_is_of_no_use_after_a_slower_file_or_a_pause(fake):
    core = knowing(fake)
    turn = use_turn(core)
    assert outcome(core, turn=turn) == "go"
    core.give_file(TARGET, robots("Crawl-delay: 1"))
    assert outcome(core, turn=turn) == (Wait, Cause.DELAY)
    core.pacer.pause(TARGET.site, 5)
    assert outcome(core, turn=turn) == (Wait, Cause.RETRY_AFTER)


def test_a_request_that_is_only_judged_waits_for_no_turn(fake):
    core = knowing(fake, "Visit-time: 0500-0600")
    assert outcome(core, needs_turn=False) == "go"


def test_requests_wait_while_the_audit_log_cannot_be_written(fake):
    core = knowing(fake)
    core.audit_wait = Wait(Cause.AUDIT_LOG)
    assert outcome(core) == outcome(core, replace(TARGET, is_exempt=True)) == (Wait, "audit_log")


@pytest.mark.parametrize(
    ("settings", "forbidden", "paused", "unreachable"),
    [
        ({}, True, True, True),
        ({"pace": False}, True, False, True),
        ({"obey": False, "pace": True}, False, True, False),
        ({"obey": False}, False, False, False),
        ({"report_only": True}, True, False, False),
        ({"report_only": True, "obey": False, "pace": True}, False, False, False),
    ],
)
def test_the_settings_say_what_is_enforced(fake, settings, forbidden, paused, unreachable):
    core, down = knowing(fake, "Disallow: /no", **settings), target_of("https://down.test")
    core.give_file(down, None)
    assert (outcome(core, url="/no") != "go") == forbidden
    assert (outcome(core, down) != "go") == unreachable
    core.pacer.pause(TARGET.site, 10)
    assert (outcome(core) != "go") == paused


def test_an_exempt_request_keeps_the_pace_unless_the_wait_is_past_its_limit(fake):
    core, exempt = knowing(fake, "Disallow: /", "Crawl-delay: 5"), replace(TARGET, is_exempt=True)
    core.pacer.give_back(use_turn(core, exempt), was_sent=True)
    core.pacer.pause(TARGET.site, 7200)
    assert outcome(core, exempt) == (Wait, Cause.DELAY)
    fake.now += 5
    assert outcome(core, exempt) == "go"
    fake.now += 3600
    assert outcome(core, exempt) == (Wait, Cause.RETRY_AFTER)


@pytest.mark.parametrize("purpose", [None, "search", "ai-train"])
def test_tdmrep_is_awaited_only_for_a_purpose_that_it_speaks_of(fake, purpose):
    core = knowing(fake, purpose=purpose)
    if purpose != "ai-train":
        assert (outcome(core), core.fetches) == ("go", [])
        return
    assert outcome(core) == (Wait, Cause.FETCHING)
    assert core.fetches == [(core.reservations, TARGET)]
    core.give_file(TARGET, RESERVED, core.reservations)
    assert outcome(core) == (Refuse, Reason.PURPOSE)
    assert outcome(core, replace(TARGET, is_content=False)) == "go"


def test_an_agent_that_is_new_to_a_site_keeps_its_own_hours(fake):
    core = knowing(fake, "Allow: /", "", "User-agent: Other", "Visit-time: 0500-0600")
    assert outcome(core) == "go"
    assert outcome(core, replace(TARGET, token="Other")) == (Wait, Cause.VISIT_TIME)


def test_a_quota_that_an_earlier_run_used_up_binds_the_first_request(fake):
    earlier, core = knowing(fake), knowing(fake)
    earlier.limits.learn_stated(
        TARGET.site, DownloadResult(200, None, Stated(None, (Quota("", 0, 30),)))
    )
    core.pacer.restore(earlier.pacer.snapshot(), str)
    assert outcome(core) == (Wait, Cause.RATE_LIMIT)
