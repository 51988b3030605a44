"""The report on the logs of real crawls agrees with what the servers saw."""

import json
import subprocess
import time

import pytest
from scrapy import Request

from scrapy_robots_ext.audit.log import AuditLog

from ..support.content import delay, robots
from ..support.crawling import LOOP_SETTINGS, Recorder, crawl, crawl_together
from ..support.programs import SCRAPY, as_options
from ..support.server import Reply, in_turn
from .logs import Job

GAP = 0.2


def two_jobs(site, folder, stores):
    def job(name, store):
        settings = {"ROBOTS_AUDIT_LOG": f"{folder}/%(_job)s.jsonl", "ROBOTS_STORE": store}
        return site.urls(4, f"/{name}"), Recorder, {"_job": name}, settings

    crawl_together(*map(job, ("one", "two"), stores))


def test_two_jobs_that_share_no_store_are_each_polite_and_together_too_fast(web, report, folder):
    site = web.site(delay(GAP), latency=0.02)
    two_jobs(site, folder, [f"sqlite://{folder.parent}/{name}.db" for name in "ab"])
    assert [report(path).code for path in folder.iterdir()] == [0, 0]
    done = report(folder, "--host", site.host)
    assert min(site.gaps) < 0.9 * GAP
    assert (done.code, "Early: " in done.text, "ROBOTS_STORE" in done.text) == (1, True, True)
    assert ("job one, machine" in done.text, "job two, machine" in done.text) == (True, True)


def test_two_jobs_that_share_a_store_pass(web, report, folder):
    site = web.site(delay(GAP), latency=0.02)
    two_jobs(site, folder, [f"sqlite://{folder.parent}/shared.db"] * 2)
    done = report(folder, "--json")
    assert (done.code, done.json["runs"], done.json["hosts"][site.host]["pages"]) == (0, 2, 8)
    assert GAP <= done.json["hosts"][site.host]["smallest_gap"] <= min(site.gaps)


def test_the_pause_that_was_kept_is_shown_although_its_record_is_late(
    web, report, folder, monkeypatch
):
    def late(*args):
        time.sleep(0.2)
        paused(*args)

    paused = AuditLog.paused
    monkeypatch.setattr(AuditLog, "paused", late)
    site = web.site(routes={"/p0": in_turn(Reply(status=429, headers={"Retry-After": 1}), Reply())})
    crawl(site.urls(3), ROBOTS_AUDIT_LOG=folder / "a.jsonl")
    done = report(folder, "--json")
    found = done.json["sites"][site.host]
    assert (done.code, found["requests"], found["answers"]) == (0, len(site.pages), {"429": 1})
    assert (found["pauses"], found["paused_seconds"] < 1.5) == (1, True)


@pytest.mark.parametrize(
    ("settings", "doubt", "forbidden"),
    [
        ({"ROBOTS_REPORT_ONLY": True}, "report_only", 1),
        ({"ROBOTSTXT_OBEY": False, "ROBOTS_PACE": True}, "bypass", 1),
        ({"ROBOTSTXT_OBEY": False}, "bypass", 0),
    ],
)
def test_a_crawl_that_did_not_obey_is_no_pass(web, report, folder, settings, doubt, forbidden):
    site = web.site(robots("Disallow: /p0"))
    crawl(site.urls(2), ROBOTS_AUDIT_LOG=folder / "a.jsonl", **settings)
    done = report(folder, "--json")
    found = done.json["sites"][site.host]
    assert (done.code, found["doubts"], found["forbidden"]) == (1, {doubt: 2}, forbidden)


def test_twins_groups_and_agents_are_judged_as_the_crawl_kept_them(web, report, folder):
    proxy = web.site(robots("Disallow: /x", "Crawl-delay: 0.05", "User-agent: Other", "Allow: /"))
    names = "shop.test", "www.shop.test", "a.shops.test", "b.shops.test"
    requests = [Request(f"http://{name}/", meta={"proxy": proxy.url}) for name in names]
    requests.append(requests[0].replace(url="http://shop.test/x", headers={"User-Agent": "Other"}))
    groups = {"Shops": ["*.shops.test"]}
    crawl(requests, ROBOTS_AUDIT_LOG=folder / "a.jsonl", ROBOTS_PACE_GROUPS=groups)
    done = report(folder, "--json")
    sites = {name: site["requests"] for name, site in done.json["sites"].items()}
    assert (done.code, sites) == (0, {"shop.test": 3, "Shops": 2})
    assert report(folder, "--json", "--host", "Shops").json["sites"].keys() == {"Shops"}


@pytest.mark.parametrize(("report_only", "faults"), [(False, []), (True, [("forbidden", "p0")])])
def test_a_page_that_tdmrep_json_reserves_is_forbidden(web, report, folder, report_only, faults):
    reserved = '[{"location": "/p0", "tdm-reservation": 1}]'
    rules = robots("Content-Usage: /.well-known train-ai=n")
    site = web.site(rules, {"/.well-known/tdmrep.json": reserved})
    settings = {"ROBOTS_PURPOSE": "ai-train", "ROBOTS_REPORT_ONLY": report_only}
    crawl(site.urls(2), ROBOTS_AUDIT_LOG=folder / "a.jsonl", **settings)
    done = report(folder, "--json")
    assert (done.code, done.faults) == (report_only, faults)


def test_the_command_writes_its_page_and_exits_1_although_its_reader_leaves(folder, tmp_path):
    Job().robots("Disallow: /").every(1, 3000).write(folder)
    command = [*SCRAPY, "robots", "report", folder, "--host", "shop.example", "--html", "a.html"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout.readline().startswith("Forbidden: 2026-03-03 12:00:00 UTC")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)
    assert "3,000 asked for a page that the site forbids" in (tmp_path / "a.html").read_text()


def test_a_run_of_the_shell_has_an_end(web, report, folder):
    site = web.site()
    settings = {
        "ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}),
        "ROBOTS_AUDIT_LOG": folder / "a.jsonl",
        "TELNETCONSOLE_ENABLED": 0,
    }
    command = [*SCRAPY, "shell", site.url, "-c", "1", *as_options(settings | LOOP_SETTINGS)]
    subprocess.run(command, cwd=folder.parent, check=True, capture_output=True)
    done = report(folder)
    assert (done.code, "Not counted here: 1 request for robots.txt" in done.text) == (0, True)
