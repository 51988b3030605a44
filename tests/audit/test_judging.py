"""The report judges each request again, and names whatever weakens the proof."""

import random
import time

import pytest

from scrapy_robots_ext.commands.output import CommandError

from .logs import NOON, SHOP, Job

WWW = "https://www.shop.example"
DAY = 86400


def paced(run, seconds=10, **settings):
    return Job(run, **settings).robots(f"Crawl-delay: {seconds}")


def test_a_lawful_crawl_passes(judge):
    done = judge(Job().robots("Disallow: /x", "Crawl-delay: 2").every(2.5, 5, took=0.5))
    assert (done.code, done.json["outcome"], done.faults) == (0, "kept", [])
    assert done.json["hosts"]["shop.example"]["smallest_gap"] == 2


def test_a_forbidden_url_is_found_although_its_record_claims_no_rule(judge, report, folder):
    done = judge(Job().robots("Disallow: /x").sent(0, "/a").sent(1, "/x/1"))
    assert (done.code, done.faults) == (1, [("forbidden", "x/1")])
    line = f"Forbidden: 2026-03-03 12:00:01 UTC  {SHOP}/x/1  Disallow: /x (line 2)  (run a)"
    assert line in report(folder).text


def test_each_request_is_judged_by_the_file_of_its_time(judge):
    job = Job().robots("Disallow: /old").sent(0, "/new")
    old = job.hashes[SHOP]
    job.robots("Disallow: /new", at=10).sent(10.1, "/new/just-cleared", sha256=old)
    job.sent(20, "/old").sent(30, "/new/late").sent(40, "/new/by-the-old-file", sha256=old)
    assert judge(job).faults == [("forbidden", "new/late"), ("forbidden", "new/by-the-old-file")]


def test_a_pace_that_the_site_has_eased_binds_no_longer(judge):
    job = paced("a").sent(0)
    old = job.hashes[SHOP]
    job.robots("Crawl-delay: 1", at=19.9).sent(20, sha256=old).every(1, 3, at=21)
    assert judge(job).code == 0


def test_rules_belong_to_an_origin_and_a_text_may_serve_several(judge):
    job = Job().robots("Disallow: /x", origin="https://other.example").robots(origin=WWW)
    job.robots("Disallow: /x", at=-40, text=None).sent(0, "/x/1").sent(1, "/x/2", WWW)
    assert judge(job, options=["--host", "shop.example"]).faults == [("forbidden", "x/1")]


def test_a_use_that_the_file_reserves_is_forbidden_to_a_crawl_with_that_purpose(judge):
    jobs = Job("a", ROBOTS_PURPOSE="ai-train"), Job("b", ROBOTS_PURPOSE="search")
    done = judge(
        *(job.robots("Content-Signal: ai-train=no").sent(0, f"/{job.run}") for job in jobs)
    )
    assert done.faults == [("forbidden", "a")]


@pytest.mark.parametrize(
    ("members", "faults"),
    [
        ({"token": "Other"}, []),
        ({"token": "MyBot", "user_agent": "Other/1"}, [("forbidden", "x")]),
        # Logs of the first release: the spider's own header, then a rotated one.
        ({"user_agent": "Other/1"}, []),
        ({"user_agent": "Mozilla/5.0"}, [("forbidden", "x")]),
    ],
)
def test_a_request_is_judged_for_the_agent_that_it_was_bound_by(judge, members, faults):
    job = Job().robots("Disallow: /x", "User-agent: Other", "Disallow:").sent(0, "/x", **members)
    assert judge(job).faults == faults


def test_two_jobs_that_are_each_polite_are_too_fast_together(judge, report, folder):
    first, second = paced("a").every(10, 3), paced("b").every(10, 3, at=4)
    assert judge(first).code == 0
    done = judge(first, second)
    assert (done.code, done.shop["early"]) == (1, 5)
    assert done.json["faults"][0].items() >= {"run": "b", "other_run": "a", "kept": 4}.items()
    assert "sent 4 seconds after another crawl's request" in report(folder).text


@pytest.mark.parametrize(
    ("run", "gap", "options", "is_early"),
    [
        ("a", 10, [], False),
        ("a", 9.9, [], True),
        ("a", 9.9, ["--clock-skew", "5"], True),
        ("b", 9.0, [], False),
        ("b", 8.9, [], True),
        ("b", 8.9, ["--clock-skew", "100ms"], True),
        ("b", 8.0, ["--clock-skew", "2"], False),
        ("b", 7.9, ["--clock-skew", "2"], True),
    ],
)
def test_only_clocks_of_different_jobs_may_differ(judge, run, gap, options, is_early):
    jobs = {"a": paced("a").sent(0, took=3), "b": paced("b")}
    jobs[run].sent(3 + gap)
    assert judge(*jobs.values(), options=options).shop["early"] == is_early


def test_requests_during_a_slow_response_are_early(judge):
    done = judge(paced("a", 1).sent(0, took=30), paced("b", 1).every(10, 4, at=5))
    assert done.faults == [("gap", "p0"), ("gap", "p1"), ("gap", "p2")]


def test_a_jobs_own_figures_count_against_it_and_never_for_it(judge):
    job = paced("a").sent(0).sent(1, "/claims", gap=99).sent(20, "/admits", gap=3)
    assert judge(job).faults == [("gap", "claims"), ("gap", "admits")]


def test_hours_bind_as_they_stood_at_each_request(judge):
    job = Job().robots("Visit-time: 1100-1300", "Request-rate: 1/10s 1200-1230")
    job.sent(-9).sent(-8).sent(60).sent(61, "/fast").sent(2000).sent(2001).sent(3700, "/late")
    assert judge(job).faults == [("gap", "fast"), ("visit_time", "late")]


def test_the_slowest_pace_that_a_job_has_met_binds_all_names_of_the_site(judge):
    job = paced("a").robots(origin=WWW).sent(0).sent(1, "/twin", WWW)
    done = judge(job, options=["--host", "HTTPS://WWW.Shop.example:8443/x"])
    assert (done.faults, done.shop["requests"]) == ([("gap", "twin")], 2)


def test_a_twin_that_drops_its_pace_binds_the_other_no_longer(judge):
    job = paced("a").robots(origin=WWW).sent(0).robots(at=20).every(1, 3, at=30, origin=WWW)
    assert judge(job).code == 0


@pytest.mark.parametrize(
    ("host", "faults"),
    [("a.shops.example", []), ("b.shops.example", [("gap", "b")]), ("shops", [("gap", "b")])],
)
def test_a_group_that_any_job_named_counts_for_what_was_early(judge, host, faults):
    one, two = "https://a.shops.example", "https://b.shops.example"
    first = Job("a", ROBOTS_PACE_GROUPS={"shops": ["*.shops.example"]})
    first.robots("Crawl-delay: 5", origin=one).sent(0, origin=one)
    second = Job("b").robots("Crawl-delay: 5", origin=two).sent(1, "/b", two).robots().sent(2)
    done = judge(first, second, options=["--host", host])
    assert (list(done.json["sites"]), done.faults) == ([host], faults)


def test_what_the_site_answered_is_shown_and_its_pause_binds_every_job(judge, report, folder):
    first = Job("a").robots().sent(0, took=0.1, status=429).sent(1000, took=1, status=503)
    first.add("pause", 0.1, url=SHOP, seconds=60, cause="retry_after").sent(0.5, "/own")
    first.add("pause", 1001, url=SHOP, seconds=60, cause="probe").sent(1002)
    first.add("limit", 1003, url=SHOP, rate=2.5, source="learnt")
    second = Job("b").robots().sent(1, "/not-yet-told").sent(30, "/told").sent(61)
    done = judge(first, second)
    assert done.faults == [("pause", "own"), ("pause", "told")]
    assert (done.shop["answers"], done.shop["paused_seconds"]) == ({"429": 1, "503": 1}, 1.4)
    assert "for shop.example is 2.5 requests a second" in report(folder).text


def test_the_latest_reset_of_a_stated_limit_binds_to_within_a_second(judge):
    job = Job().robots().add("pause", 0, url=SHOP, seconds=60, cause="rate_limit")
    job.add("pause", 1, url=SHOP, seconds=9, cause="rate_limit").sent(8, "/soon").sent(9.5)
    assert judge(job).faults == [("pause", "soon")]


@pytest.mark.parametrize(
    ("doubt", "words", "job"),
    [
        ("override", "Override", Job().robots(outcome="override", via="override").sent(0)),
        ("bypass", f"Bypass: {SHOP}/page", Job().sent(0, basis="bypass")),
        ("report_only", "Report-only", Job(ROBOTS_REPORT_ONLY=True).robots().sent(0)),
        ("stale_copy", "Stale copy", Job().robots().sent(0, basis="stale copy")),
        ("stale_copy", "Stale copy", Job().robots().robots(outcome="unreachable").sent(0)),
        ("stale_copy", "Stale copy", Job().robots().sent(2 * DAY)),
        ("missing_text", "Missing text", Job().robots(text=None).sent(0)),
        ("missing_text", "Missing text", Job().robots().sent(0, sha256="lost")),
        ("missing_text", "Missing text", Job().sent(0, basis="no file")),
        ("missing_text", "Missing text", Job().sent(0, basis="robots.txt")),
    ],
)
def test_what_weakens_the_proof_is_named_and_is_no_pass(judge, report, folder, doubt, words, job):
    done = judge(job)
    assert (done.code, done.json["outcome"], done.shop["doubts"]) == (1, "unproven", {doubt: 1})
    assert words in report(folder).text


def test_a_copy_is_stale_where_another_job_has_read_a_stricter_file(judge):
    first = Job("a").robots().sent(0, "/x").sent(20, "/x").sent(21, "/open")
    done = judge(first, Job("b").robots("Disallow: /x", at=10))
    assert (done.faults, done.shop["doubts"]) == ([], {"stale_copy": 1})


def test_a_bypass_is_judged_by_the_file_that_another_job_read(judge):
    done = judge(Job("a").robots("Disallow: /x"), Job("b").sent(0, "/x", basis="bypass"))
    assert done.faults == [("forbidden", "x")]


def test_the_spiders_own_request_for_robots_txt_needs_no_file_and_no_turn(judge):
    done = judge(Job("a").sent(0, "/robots.txt", basis="robots.txt"), paced("b").sent(1))
    assert (done.code, done.shop["requests"]) == (0, 2)


def test_a_run_that_lacks_its_start_or_end_is_named(report, folder):
    (folder / "a.jsonl").write_bytes(b"".join(Job().robots().sent(0).lines(ends=False)[1:]))
    done = report(folder)
    assert (done.code, "No start" in done.text, "No end" in done.text) == (1, True, True)


def test_the_period_takes_its_first_moment_and_what_led_up_to_it(judge):
    job = Job(at=-9 * DAY).robots("Crawl-delay: 10", "Disallow: /x", at=-DAY / 2 - 99)
    job.sent(-DAY / 2 - 50, "/x").sent(-DAY / 2 - 1).sent(-DAY / 2, "/first").sent(DAY / 2, "/x")
    done = judge(job, options=["--since", "2026-03-03", "--until", "2026-03-04"])
    assert (done.faults, done.shop["requests"]) == ([("gap", "first")], 1)


def test_times_may_be_ages(judge):
    now = time.time() - NOON
    job = Job(at=now - 20_000).robots(at=now - 19_000).every(3600, 5, at=now - 16_200)
    assert judge(job, options=["--since", "3h", "--until", "60m"]).shop["requests"] == 2


def test_other_sites_times_and_agents_do_not_weaken_the_proof(report, folder):
    Job("ours").robots().sent(0).write(folder)
    Job("site").sent(0, origin="https://other.example", basis="bypass").write(folder, ends=False)
    Job("time", -9 * DAY).sent(-8 * DAY, basis="bypass").write(folder, ends=False)
    Job("agent", token="Other").sent(0, basis="bypass").write(folder, ends=False)
    options = "--host", "shop.example", "--since", "2026-03-03", "--agent", "mybot/2"
    done = report(folder, *options)
    assert done.code == 0
    assert done.text.endswith("from 1 run: none was forbidden or early.\n")


def test_a_day_without_requests_says_so(judge, report, folder):
    options = "--since", "2026-03-05", "--until", "2026-03-06"
    assert judge(paced("a").sent(0), options=options).json["outcome"] == "no requests"
    assert report(folder, *options).text.startswith("No request on Thursday 5 March 2026. The logs")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "shop.exmaple"], "no visit to shop.exmaple. Did you mean shop.example?"),
        (["--host", ""], "--host must be"),
        (["--agent", "Nobody"], "no crawl for nobody, only for: mybot"),
        (["--since", "2026-03-03", "--until", "2026-03-03"], "give the day after"),
        (["--clock-skew", "nan"], "--clock-skew must be"),
    ],
)
def test_a_mistaken_option_is_an_error_and_no_pass(judge, options, message):
    with pytest.raises(CommandError, match=message):
        judge(paced("a").sent(0), options=options)


@pytest.mark.parametrize("seed", range(5))
def test_random_jobs_get_the_verdicts_of_a_plain_count(judge, seed):
    chance = random.Random(seed)
    jobs = [paced(name, 1) for name in "abc"]
    requests, at = [], 0
    for number in range(200):
        at += chance.choice([0.31, 0.97, 1.13, 1.51, 2.93])
        job, took = chance.choice(jobs), chance.choice([0.02, 0.2, 1.7])
        job.sent(at, f"/{number}", took=took)
        requests.append((job, at, at + took))
    early = [
        ("gap", str(number))
        for number, (job, start, _) in enumerate(requests)
        if any(start - end < (1 if it is job else 0.9) for it, _, end in requests[:number])
    ]
    assert 20 < len(early) < 180
    assert judge(*jobs).faults == early
