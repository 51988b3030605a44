"""The audit log, report-only mode, progress lines and signals."""

import hashlib
import json

import pytest
from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ext import signals

from ..support.content import closed_hours, delay, page, robots
from ..support.crawling import Recorder, crawl
from ..support.server import Reply

RULES = robots("Disallow: /p0", "Allow: /p1", "Crawl-delay: 0.2")


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "logs" / "audit.jsonl"


def records(path, event=None):
    found = [json.loads(line) for line in path.read_text().splitlines()]
    return [record for record in found if event in (None, record["event"])]


def test_the_audit_log_shows_why_each_request_was_lawful(web, audit):
    site = web.site(RULES)
    bypass = Request(f"{web.site().url}/p3", meta={"dont_obey_robotstxt": True})
    crawl([*site.urls(3), bypass], arguments={"_job": "j1"}, ROBOTS_AUDIT_LOG=audit)
    start, *_, end = records(audit)
    assert (start["spider"], start["job"], start["token"]) == ("recorder", "j1", "MyBot")
    assert (start["settings"]["ROBOTS_MAX_DELAY"], end["reason"]) == (300, "finished")
    (fetch,), (refusal,) = records(audit, "robots"), records(audit, "refused")
    assert (fetch["status"], fetch["text"]) == (200, RULES)
    assert (refusal["url"], refusal["rule"], refusal["line"]) == (
        site.urls(1)[0],
        "Disallow: /p0",
        2,
    )
    sent = {record["url"][-2:]: record for record in records(audit, "sent")}
    assert [sent[name]["basis"] for name in ("p1", "p2", "p3")] == ["rule", "no rule", "bypass"]
    assert sent["p2"]["sha256"] == fetch["sha256"] == hashlib.sha256(RULES.encode()).hexdigest()
    assert (sent["p2"]["user_agent"], sent["p2"]["delay"]) == ("MyBot/1.0", 0.2)
    assert sent["p2"]["gap"] >= 0.2


def test_each_request_of_an_unpaced_host_has_its_own_agent_and_rule_in_the_log(web, audit):
    site = web.site(robots("Allow: /p1"))
    agents = [{"User-Agent": "MyBot/1"}] * 3 + [{"User-Agent": "MyBot/2"}, {"User-Agent": None}]
    agents += [{"user-agent": "MyBot/3"}, {"user-agent": "MyBot/4"}]
    urls = site.urls(len(agents))
    requests = [Request(url, headers=agent) for url, agent in zip(urls, agents, strict=True)]
    crawl(requests, ROBOTS_AUDIT_LOG=audit, ROBOTSTXT_USER_AGENT="MyBot")
    sent = {each["url"]: (each["user_agent"], each["line"]) for each in records(audit, "sent")}
    assert sent == {
        site.url + hit.path: (hit.headers.get("user-agent", ""), 2 if hit.path == "/p1" else None)
        for hit in site.pages
    }
    assert len(sent) == len(urls)


def test_a_request_is_in_the_log_before_it_leaves(web, audit):
    def reply(hit):
        logged.append(f'"url":"{site.url}{hit.path}"' in audit.read_text())
        return Reply(delay=0.02)

    logged, site = [], web.site()
    site.default = reply
    crawl(site.urls(100), ROBOTS_AUDIT_LOG=audit)
    assert logged == [True] * 100


def test_a_request_is_in_the_log_before_another_handler_gets_it(web, audit):
    class Handler(BaseDownloadHandler):
        async def download_request(self, request):
            if not request.url.endswith("/robots.txt"):
                logged.append(f'"url":"{request.url}"' in audit.read_text())
            return Response(request.url)

    logged = []
    crawl(web.site().urls(20), ROBOTS_AUDIT_LOG=audit, DOWNLOAD_HANDLERS={"http": Handler})
    assert logged == [True] * 20


def test_the_path_takes_placeholders_and_the_file_is_appended_to(tmp_path):
    path = tmp_path / "recorder-j1.jsonl"
    path.write_text('{"half a line')
    template = f"{tmp_path}/%(name)s-%(_job)s.jsonl"
    crawl(arguments={"_job": "j1"}, ROBOTS_AUDIT_LOG=template, ROBOTSTXT_OBEY=False)
    events = [json.loads(line)["event"] for line in path.read_text().splitlines()[1:]]
    assert events == ["start", "end"]


@pytest.mark.parametrize("path", ["/dev/null/audit.jsonl", "%(unknown)s.jsonl"])
def test_a_path_that_cannot_be_written_stops_the_crawl(path):
    with pytest.raises(Exception, match="ROBOTS_AUDIT_LOG cannot be written"):
        crawl(ROBOTS_AUDIT_LOG=path)


def test_no_password_or_control_character_reaches_a_log_or_an_error(web, log, audit):
    proxy = web.site(robots("Disallow: /p0\x1b[2J\x85"))
    meta = {"proxy": proxy.url.replace("//", "//user:secret@")}
    urls = ["http://user:secret@a.test/p0%1B[2J%C2%85", "http://user:secret@a.test/p3"]
    requests = [Request(url, meta=meta) for url in urls]
    dead = Request("http://b.test/", meta={"proxy": "http://user:secret@127.0.0.1:1"})
    result = crawl([*requests, dead], ROBOTS_AUDIT_LOG=audit, ROBOTS_UNREACHABLE_WAIT=0)
    texts = [*log.lines(), *map(str, result.errors), *audit.read_text().split("\n")]
    assert len(result.errors) == 2
    assert [text for text in texts if "secret" in text or not text.isprintable()] == []


def test_report_only_counts_what_obeying_would_cost(web, log, audit):
    slow = web.site(robots("Disallow: /p0", "Crawl-delay: 200"))
    slow.routes["/p1"] = Reply(page("/x"), headers={"X-Robots-Tag": "MyBot: nofollow"})
    closed, down = web.site(robots(closed_hours())), web.site(Reply(status=503))
    result = crawl(
        [*slow.urls(2), closed.url, down.url], ROBOTS_REPORT_ONLY=1, ROBOTS_AUDIT_LOG=audit
    )
    assert (len(result.items), result.errors) == (5, [])
    assert result.stats["robots/would_refuse/rule"] == 1
    assert result.stats["robots/would_refuse/unreachable"] == 1
    assert result.stats["robots/would_drop/nofollow"] == 1
    assert result.stats["robots/would_delay/visit_time"] == 1
    assert result.stats["robots/would_wait_seconds/delay"] == 400
    assert [record["enforced"] for record in records(audit, "refused")] == [False, False]
    assert log.count("ROBOTS_REPORT_ONLY") == 1


@pytest.mark.parametrize(("obey", "paths"), [(True, ["/p1"]), (False, ["/p0", "/p1"])])
def test_report_only_never_obeys_less_than_before_and_takes_no_shared_turn(
    web, tmp_path, obey, paths
):
    site, store = web.site(RULES), tmp_path / "store.db"
    settings = {"ROBOTSTXT_OBEY": obey, "ROBOTS_STORE": f"sqlite://{store}"}
    stats = crawl(site.urls(2), ROBOTS_REPORT_ONLY=True, **settings).stats
    assert site.paths == paths
    assert stats["robots/refused/rule" if obey else "robots/would_refuse/rule"] == 1
    assert not store.exists()


def test_progress_and_summary_name_the_slowest_host_and_the_top_rule(web, log):
    slow, quick = web.site(delay(0.4) + "Disallow: /p0"), web.site(delay(0.01))
    result = crawl(slow.urls(6) + quick.urls(3), LOGSTATS_INTERVAL=0.2)
    assert log.count(f"waiting for 1 site. Slowest: {slow.host}") >= 1
    assert log.count(f"Most refusals: 1 by Disallow: /p0 (line 3) on {slow.host}") == 1
    assert log.count("Longest waits") == 1
    assert result.stats["robots/wait_seconds/delay"] > 0


@pytest.mark.parametrize("has_real_wait", [True, False])
def test_the_summary_leaves_out_waits_that_round_to_nothing(web, log, has_real_wait):
    brief, slow = web.site(delay(0.01)), web.site(delay(2))
    # Report-only mode counts each wait as exactly one delay, however busy the machine is.
    crawl(brief.urls(2) + slow.urls(2 * has_real_wait), ROBOTS_REPORT_ONLY=True)
    lines = [line for line in log.lines() if line.startswith("Longest waits")]
    assert lines == [f"Longest waits (report only): 2.0 s for {slow.host}"] * has_real_wait


@pytest.mark.parametrize(
    ("obey", "has_outage", "title"),
    [
        (False, False, "Most refusals (report only): "),
        (True, False, "Most refusals: "),
        (True, True, "Most refusals (2 enforced, 1 report only): "),
    ],
)
def test_the_summary_calls_no_enforced_refusal_report_only(web, log, obey, has_outage, title):
    urls = web.site(robots("Disallow: /")).urls(2) + web.site(Reply(status=503)).urls(has_outage)
    crawl(urls, ROBOTS_REPORT_ONLY=True, ROBOTSTXT_OBEY=obey)
    assert log.count(title) == 1


def test_a_long_wait_is_logged_once_and_signals_tell_of_waits_and_refusals(web, log):
    class Spider(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.refused, signals.request_refused)
            self.crawler.signals.connect(self.waiting, signals.host_waiting)
            async for request in super().start():
                yield request

        def refused(self, request, error):
            heard.append((request.url, error.reason))

        def waiting(self, host, cause):
            heard.append((host, cause))
            deferred_from_coro(self.crawler.engine.close_spider_async())

    site, heard = web.site(delay(100) + "Disallow: /p0"), []
    crawl(site.urls(3), Spider)
    assert heard == [(site.urls(1)[0], "rule"), (site.host, "delay")]
    assert log.count("100 s between requests") == 1
