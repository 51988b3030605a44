"""A bot challenge is never a sitemap, nor a sign that there is none."""

import logging

import pytest

from ..support.crawling import crawl
from ..support.seeding import MAP, Seeded, seeds_of
from ..support.server import Reply

HTML = {"Content-Type": "text/html"}
LINK = '<a href="/help">Why?</a>'


@pytest.mark.parametrize("rules", [MAP, None], ids=["named", "guessed"])
@pytest.mark.parametrize(
    "challenge",
    [
        Reply(b"", 202, {"x-amzn-waf-action": "challenge"}),
        Reply(LINK, 403, HTML | {"cf-mitigated": "challenge"}),
        Reply(f'<script id="anubis_challenge">{{}}</script>{LINK}', 200, HTML),
        Reply(f"<html>{LINK}</html>", 202, HTML),
    ],
    ids=["empty", "403", "200", "202"],
)
def test_a_challenge_in_place_of_a_sitemap_defers_the_crawl(web, log, rules, challenge):
    site = web.site(rules, {"/map.xml": challenge, "/sitemap.xml": challenge})
    result = crawl([f"{site.url}/"], Seeded, ROBOTS_LEARN_LIMITS=False)
    assert (result.reason, seeds_of(result)) == ("robots_deferred", [])
    assert log.count("a bot challenge", logging.ERROR) == 1
