"""The progress line and `scrapy robots show` say when a crawl will end."""

import json
import re
import subprocess

import pytest

from scrapy_robots_ext import SitemapSeedMixin

from ..limits.limiters import Bucket
from ..limits.serving import limit
from ..support.content import closed_hours, delay, index, page, robots, urlset
from ..support.crawling import LOOP_SETTINGS, Recorder, crawl
from ..support.programs import SCRAPY, as_options
from ..support.server import Reply


def forecasts(log):
    """Return each line's requests and seconds, and whether it says "at least"."""
    pattern = r"with ([\d,]+) request.* done in about (\d+):(\d\d):(\d\d)( at least)?"
    found = filter(None, (re.search(pattern, line) for line in log.lines()))
    return [
        (
            int(each[1].replace(",", "")),
            int(each[2]) * 3600 + int(each[3]) * 60 + int(each[4]),
            bool(each[5]),
        )
        for each in found
    ]


def test_the_progress_line_counts_the_response_time(web, log):
    links = page(*(f"/p{number}" for number in range(300)))
    site = web.site(delay(0.05), {"/": links}, latency=0.1)
    crawl([f"{site.url}/"], LOGSTATS_INTERVAL=0.3, CLOSESPIDER_PAGECOUNT=12)
    requests, seconds, is_at_least = forecasts(log)[-1]
    assert (requests > 280, is_at_least) == (True, False)
    assert seconds >= round(requests * 0.15)


class Seeded(SitemapSeedMixin, Recorder):
    pass


@pytest.mark.parametrize("is_whole", [True, False])
def test_it_counts_entries_not_yet_seeded_and_says_at_least_while_sitemaps_are_unread(
    web, log, is_whole
):
    routes = {
        "/sitemap.xml": index("/1.xml", *["/2.xml"] * (not is_whole)),
        "/1.xml": urlset(*(f"/p{number}" for number in range(7200))),
        "/2.xml": Reply(fault="hang"),
    }
    site = web.site(delay(0.05), routes)
    crawl([site.url], Seeded, LOGSTATS_INTERVAL=0.1, CLOSESPIDER_PAGECOUNT=20, DOWNLOAD_TIMEOUT=1)
    requests, seconds, is_at_least = forecasts(log)[-1]
    assert (7150 < requests <= 7200, is_at_least) == (True, not is_whole)
    assert seconds >= requests * 0.05 - 1


def test_the_line_says_when_the_slowest_site_is_closed(web, log):
    closed, busy = web.site(robots(closed_hours())), web.site(latency=0.5)
    crawl([closed.url, busy.url], LOGSTATS_INTERVAL=0.1)
    assert log.count(f"{closed.host}, with 1 request and no delay, closed for another ") > 0


def test_a_learnt_limit_is_in_the_forecast_and_in_the_report(web, log, tmp_path):
    links = page(*(f"/p{number}" for number in range(1000)))
    site, audit = web.site(routes={"/": links}), tmp_path / "audit.jsonl"
    # Even a busy machine goes faster.
    limit(site, Bucket(8, 5))
    settings = {"LOGSTATS_INTERVAL": 0.2, "CLOSESPIDER_ITEMCOUNT": 30, "ROBOTS_AUDIT_LOG": audit}
    crawl([f"{site.url}/"], **settings)
    requests, seconds, _ = forecasts(log)[-1]
    assert (seconds >= requests / 20, log.count("a rate limit of") > 0) == (True, True)
    done = subprocess.run([*SCRAPY, "robots", "report", audit, "--json"], capture_output=True)
    found = json.loads(done.stdout)["sites"][site.host]
    assert (done.returncode, found["answers"]) == (0, {"429": len(site.refused)})
    assert found["limits"][-1]["source"] == "learnt"


@pytest.mark.parametrize("is_whole", [True, False])
def test_show_counts_the_allowed_pages_and_fetches_none(web, tmp_path, is_whole):
    routes = {
        "/sitemap.xml": index("/1.xml", "/2.xml" if is_whole else "/no.xml"),
        "/1.xml": urlset(*(f"/p{number}" for number in range(1000)), "/no/1"),
        "/2.xml": urlset("/p0", "/no/1"),
    }
    site = web.site(delay(0.1) + "Disallow: /no", routes, latency=0.1)
    options = ["--count-sitemaps", *["--json"] * is_whole, *as_options(LOOP_SETTINGS)]
    command = [*SCRAPY, "robots", "show", site.url, *options]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert all(path.endswith(".xml") for path in site.paths)
    if is_whole:
        found = json.loads(output)["forecast"]
        assert (found["pages"], found["refused"], found["at_least"]) == (1000, 1, False)
        assert found["response_time"] >= 0.1
        assert found["seconds"] == pytest.approx(1000 * (0.1 + found["response_time"]), abs=1)
    else:
        assert re.search(r"done in about 0:\d\d:\d\d at least", output)
