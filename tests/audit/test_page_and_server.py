"""Every count, time and pause on the page agrees with the server's own log."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import lxml.html
import pytest
from scrapy import Request

from scrapy_robots_ext import SitemapSeedMixin

from ..integrations.playwright.rendering import needs_browser, render, rendered
from ..support.content import closed_hours, delay, robots, urlset
from ..support.crawling import Recorder, crawl
from ..support.handlers import handler_settings
from ..support.programs import ROOT, SCRAPY, as_options, free_port
from ..support.released import released_package
from ..support.server import Reply, in_turn, redirect

ONE_AT_A_TIME = {"CONCURRENT_REQUESTS": 1}


class Page:
    def __init__(self, path):
        self.html = path.read_text()
        self._tree = lxml.html.fromstring(self.html)
        (self.finding,), (self.text,) = self.texts(".finding"), self.texts("article")
        self.figures = dict(zip(self.texts(".figures dt"), self.texts(".figures dd"), strict=True))

    def texts(self, selector):
        return [" ".join(each.text_content().split()) for each in self._tree.cssselect(selector)]


@pytest.fixture
def logged(folder):
    return lambda *args, **settings: crawl(*args, ROBOTS_AUDIT_LOG=folder / "a.jsonl", **settings)


@pytest.fixture
def page_for(report, folder, tmp_path):
    def page_for(host):
        report(folder, "--host", host, "--html", tmp_path / "reply.html")
        return Page(tmp_path / "reply.html")

    return page_for


@pytest.fixture
def serve(web):
    """Makes sites whose hits also keep the reply and the time of day."""

    def serve(*args, **kwargs):
        def reply_to(hit):
            hit.wall, hit.reply = time.time(), usual(hit)
            return hit.reply

        site = web.site(*args, **kwargs)
        usual, site.reply_to = site.reply_to, reply_to
        return site

    return serve


def assert_agrees(page, hits):
    fetches = sum("robots" in hit.path for hit in hits)
    statuses = Counter(hit.reply.status for hit in hits if not hit.reply.fault)
    assert f"Our crawler MyBot made {len(hits)} request" in page.finding
    assert re.search(f"({fetches} of them|all|,) for robots.txt", page.finding)
    assert page.figures["Requests"] == str(len(hits))
    assert page.figures["Turned away"] == str(sum(statuses[each] for each in (202, 403, 429, 503)))
    told = re.findall(r"\(code (\d+)\) to (\d+) request", page.text)
    errors = {status: n for status, n in statuses.items() if status not in (200, 302, 404)}
    assert {int(status): int(n) for status, n in told} == errors

    # A request is logged before the server sees it, and long before only on a very busy machine.
    clocks = re.findall(r"\d\d:\d\d:\d\d", page.texts(".figures + p")[0])
    for clock, hit in ((clocks[0], hits[0]), (clocks[-1], hits[-1])):
        moments = (datetime.fromtimestamp(hit.wall - lag, UTC) for lag in range(10))
        assert clock in [f"{each:%H:%M:%S}" for each in moments]

    # Each pause has a silence of its own, in the same order.
    silences = (after.at - before.at for before, after in pairwise(hits))
    for amount, milli in re.findall(r"We sent nothing for ([\d.]+) (milli)?second", page.text):
        seconds = float(amount) / (1000 if milli else 1)
        assert any(silence > seconds - 0.011 for silence in silences)


def test_a_lawful_crawl_whose_robots_txt_fails_once_and_redirects(serve, logged, page_for):
    first = in_turn(Reply(status=503), redirect("/moved-robots"))
    site = serve(first, {"/moved-robots": delay(0.05), "/p1": Reply(status=410)})
    logged(site.urls(3))
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert "6 requests" in page.finding
    assert "every one kept to the site's rules" in page.finding


def test_sitemaps_tdmrep_json_and_redirects_are_requests_too(serve, logged, page_for):
    class Seeded(SitemapSeedMixin, Recorder):
        pass

    site = serve(routes={"/sitemap.xml": urlset("/a", "/b"), "/a": redirect("/c")})
    logged(site.urls(1), Seeded, ROBOTS_PURPOSE="ai-train")
    assert {"/sitemap.xml", "/.well-known/tdmrep.json", "/c"} < set(site.paths)
    assert_agrees(page_for(site.host), site.hits)


@needs_browser
def test_the_page_says_that_a_browser_may_have_asked_for_more(serve, folder, page_for):
    site = serve(routes={"/": "<img src='/picture'>"})
    render([rendered(f"{site.url}/")], ROBOTS_AUDIT_LOG=folder / "a.jsonl")
    page = page_for(site.host)
    assert ("/picture" in site.paths, page.figures["Requests"]) == (True, "at least 2")
    assert "1 request went through a browser" in page.text


def test_a_pause_that_the_site_asked_for(serve, logged, page_for):
    site = serve(routes={"/p1": in_turn(Reply(status=429, headers={"Retry-After": 1}), Reply())})
    logged(site.urls(3), **ONE_AT_A_TIME)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    (row,) = page.texts(".pauses tbody tr")
    assert "The site asked for a pause of 1 second. We sent nothing for" in row


def test_bare_429s_ask_for_no_pause(serve, logged, page_for):
    site = serve()
    site.default = in_turn(Reply(), Reply(), *[Reply(status=429)] * 3, Reply())
    logged(site.urls(6), **ONE_AT_A_TIME)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert "The site asked for a pause" not in page.text


@pytest.mark.parametrize(
    "failure",
    [
        Reply(status=403),
        Reply(status=500),
        Reply(status=202, headers={"cf-mitigated": "challenge"}),
    ],
    ids=["ban", "outage", "challenge"],
)
def test_probes_controls_and_our_own_pause(serve, logged, page_for, monkeypatch, failure):
    def reply(hit):
        """Fail from the fourth page on, until the first control has failed too."""
        before = site.pages[:-1]
        served = [each.path for each in before[:3]]
        has_control_failed = any(each.path in served for each in before[3:])
        return failure if len(before) >= 3 and not has_control_failed else Reply()

    monkeypatch.setattr("scrapy_robots_ext.audit.report.pauses._SHORTEST_OWN", 0.0)
    site = serve()
    site.default = reply
    result = logged(site.urls(12), **ONE_AT_A_TIME)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert result.stats["robots/controls"]
    assert ("A pause of our own" in page.text, "The site asked for a pause" in page.text) == (
        True,
        False,
    )


def test_only_pages_that_were_never_requested_were_left_alone(serve, logged, page_for):
    site = serve(robots("Disallow: /no"))
    site.default = Reply(status=429, headers={"Retry-After": 600})
    for _ in range(2):
        urls = [*site.urls(4), *site.urls(2, "/no")]
        logged(urls, ROBOTS_MAX_WAIT=1, ROBOTS_STORE="memory://", **ONE_AT_A_TIME)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    left_alone = sum(map(int, page.texts(".left-alone td.number")))
    assert left_alone == 6 - len(set(site.paths)) < 6


def test_in_report_only_mode_each_request_counts_once(serve, logged, page_for):
    site = serve(robots("Disallow: /p", "Crawl-delay: 60"))
    logged(site.urls(30), ROBOTS_REPORT_ONLY=True)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert (page.figures["For forbidden pages"], page.figures["Too early"]) == ("30", "29")
    rows = len(page.texts(".broke tbody tr"))
    assert f"which leaves out {30 - rows} requests" in page.text


def test_a_site_that_saw_only_requests_for_robots_txt(serve, logged, page_for):
    site = serve(in_turn(Reply(status=503), robots("Disallow: /")))
    logged(site.urls(2))
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert ("asked for no page" in page.finding, "MyBot/1.0" in page.text) == (True, True)


def test_a_site_that_refused_every_connection_saw_nothing(logged, page_for):
    logged([f"http://127.0.0.1:{free_port()}/"], ROBOTS_REPORT_ONLY=True, RETRY_ENABLED=False)
    assert "no request" in page_for("127.0.0.1").finding


def test_every_403_is_counted(serve, logged, page_for):
    site = serve()
    site.default = Reply(status=403)
    logged(site.urls(50))
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert int(page.figures["Turned away"]) >= 50


@pytest.mark.parametrize("handler", ["twisted", "aiohttp"])
def test_resends_after_dropped_connections_are_counted(serve, logged, page_for, handler):
    site = serve(routes={f"/p{n}": in_turn(Reply(fault="reset"), Reply()) for n in range(4)})
    result = logged(site.urls(4), **ONE_AT_A_TIME, **handler_settings(handler))
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert result.stats["downloader/request_count"] < len(site.hits) == 9
    assert "4 requests got no response" in page.text


@pytest.mark.parametrize("handler", ["twisted", "aiohttp"])
def test_a_request_counts_although_its_resend_finds_no_server(
    web, serve, logged, page_for, handler
):
    def die(hit):
        web._servers[site].close()
        return Reply(fault="reset")

    site = serve(routes={"/p0": die})
    logged([Request(f"{site.url}/p0", meta={"dont_retry": True})], **handler_settings(handler))
    assert_agrees(page_for(site.host), site.hits)


def test_our_own_rules_are_called_ours(serve, logged, page_for):
    site = serve()
    overrides = {site.host: robots("Disallow: /p0", "Crawl-delay: 0.05")}
    logged(site.urls(3), ROBOTS_OVERRIDES=overrides)
    text = page_for(site.host).text
    assert f"made {len(site.hits)} requests to {site.host}, and none" in text
    assert "Our own pace is one request every 50 milliseconds" in text
    assert "Disallow: /p0, a rule of our own" in text
    assert not re.search("site's pace|site allows|site asks|To slow it down", text)


def test_a_visit_outside_the_hours_is_called_that(serve, logged, page_for):
    site = serve(robots(closed_hours()))
    logged(site.urls(2), ROBOTS_REPORT_ONLY=True)
    page = page_for(site.host)
    assert_agrees(page, site.hits)
    assert (page.figures["Outside visiting hours"], page.figures["Too early"]) == ("2", "0")
    assert re.search(r"the site welcomes visits only from \d\d:00 to \d\d:00", page.text)


def test_a_host_in_a_group_is_told_of_no_other(serve, logged, page_for):
    proxy = serve(lambda hit: robots("Disallow: /bobs") if "bob" in hit.target else robots())
    urls = [
        "alice.shops.test/a",
        "www.alice.shops.test/b",
        *[f"bob.shops.test/bobs{n}" for n in "12"],
    ]
    requests = [Request(f"http://{url}", meta={"proxy": proxy.url}) for url in urls]
    logged(requests, ROBOTS_PACE_GROUPS={"bobs-group": ["*.shops.test"]}, ROBOTS_REPORT_ONLY=True)
    page = page_for("alice.shops.test")
    assert_agrees(page, [hit for hit in proxy.hits if "alice" in hit.target])
    assert ("bob" in page.html, page.figures["For forbidden pages"]) == (False, "0")


def test_no_secret_in_a_url_is_printed(serve, logged, report, folder, page_for):
    site = serve(robots("Disallow: /"))
    paths = "a?api_key=SECRET", "b?password=SECRET", "c;jsessionid=SECRET", "d#access_token=SECRET"
    logged([f"{site.url}/{path}" for path in paths], ROBOTS_REPORT_ONLY=True)
    for output in (page_for(site.host).html, report(folder).text, report(folder, "--json").text):
        assert ("SECRET" in output, "/c;jsessionid=" in output) == (False, True)


@pytest.mark.parametrize("release", ["04bc9b5", "b9988ee"])
def test_a_log_of_an_earlier_release_gives_a_true_page(serve, page_for, folder, tmp_path, release):
    site = serve(redirect("/moved-robots"), {"/moved-robots": robots(), "/p0": Reply(status=403)})
    old = released_package(tmp_path / "old", release)
    settings = {
        "ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}),
        "ROBOTS_AUDIT_LOG": folder / "a.jsonl",
        "TELNETCONSOLE_ENABLED": 0,
        "REMOTE_CONTROL_ENABLED": 0,
    }
    spider, urls = ROOT / "tests" / "support" / "spider.py", " ".join(site.urls(3))
    command = [*SCRAPY, "runspider", spider, "-a", f"urls={urls}", *as_options(settings)]
    environment = os.environ | {"PYTHONPATH": str(old)}
    subprocess.run(command, cwd=old, env=environment, check=True, capture_output=True)
    page = page_for(site.host)
    assert (len(site.hits), page.figures["Requests"]) == (5, "at least 4")
    assert ("Turned away" in page.figures, "An older version" in page.text) == (False, True)
