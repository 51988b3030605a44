"""Bans that pass, of every kind at once, and beside sitemaps, a JOBDIR and other jobs."""

import shutil

import pytest

from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply
from .servers import haproxy

FORBIDDEN = Reply("forbidden", 403)
CHALLENGE = Reply(b"", 202, {"x-amzn-waf-action": "challenge"})
BAN_PAGE = Reply("<html><p>Unusual traffic</p></html>")
EIGHT = {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}


class Careful(Recorder):
    def robots_is_ban(self, response):
        return "Unusual traffic" in response.text

    def parse(self, response):
        yield {"url": response.url, "text": response.text}


def troubled(web, reply, *, after=10, seconds=1.0, rules=None, usual=lambda hit: "page"):
    """Return a site that serves so many requests, and then gives only this reply for a time."""
    site = web.site(rules)
    site.failed = []

    def respond(hit):
        if len(site.pages) <= after or (site.failed and hit.at > site.failed[0].at + seconds):
            return usual(hit)
        site.failed.append(hit)
        return reply

    site.default = respond
    return site


def got(result):
    return sorted(item["url"] for item in result.items if item["text"] == "page")


def test_no_kind_of_ban_or_outage_costs_a_page_or_a_retry(web):
    replies = [
        *(Reply("no", status) for status in (403, 430, 999, 502, 521)),
        Reply("no", 403, {"Retry-After": 1}),
        Reply(fault="reset"),
        CHALLENGE,
        Reply('<html><script id="anubis_challenge">1</script></html>'),
        BAN_PAGE,
    ]
    sites = [troubled(web, reply) for reply in replies]
    urls = [url for site in sites for url in site.urls(50)]
    result = crawl(urls, Careful, RETRY_TIMES=0, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert (got(result), len(result.items), result.reason) == (sorted(urls), 500, "finished")
    # Plain Scrapy sends all 40 that are left into the ban.
    assert max(len(site.failed) for site in sites) < 30


@pytest.mark.skipif(not shutil.which("haproxy"), reason="haproxy is not installed")
def test_haproxys_deny_costs_no_page():
    with haproxy(40, 1) as server:
        result = crawl(server.urls(80), **EIGHT)
    assert (len(result.items), result.reason) == (80, "finished")


def test_a_chain_of_pages_goes_on_after_an_outage(web):
    def link_to_next(hit):
        return f'<a href="/p{min(int(hit.path[2:]) + 1, 7)}">next</a>'

    site = troubled(web, Reply(status=502), after=3, usual=link_to_next)
    assert {item["url"] for item in crawl(site.urls(1)).items} == set(site.urls(8))


def test_jobs_that_share_a_store_lose_no_page_to_a_ban(web):
    site = troubled(web, FORBIDDEN, after=30)
    urls = [site.urls(40, f"/{job}") for job in "ab"]
    results = crawl_together(*[(each, Careful, (), {"CONCURRENT_REQUESTS": 2}) for each in urls])
    assert [got(result) for result in results] == [sorted(each) for each in urls]
