"""One settings line is enough."""

import random
import re

import pytest

from scrapy_robots_ext import Disallowed, RobotsTxt, SitemapSeedMixin

from ..support.content import page, robots, urlset
from ..support.crawling import Recorder, crawl


class Seeded(SitemapSeedMixin, Recorder):
    pass


@pytest.mark.parametrize(
    "settings",
    [{}, {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_MAX_DELAY": 0.2}],
    ids=["plain", "autothrottle"],
)
def test_rules_delay_and_sitemap_work_together(web, log, settings):
    site = web.site(
        robots(
            "Disallow: /shop",
            "Allow: /shop/open",
            "Disallow: /*.png$",
            "Disallow: /*?",
            "Crawl-delay: 0.5",
            "Sitemap: /map.xml",
        ),
        {
            "/": page("/shop/cart", "/shop/open", "/logo.png", "/find?q=1"),
            "/map.xml": urlset("/", "/hidden", "/shop/secret"),
        },
    )
    result = crawl([f"{site.url}/"], Seeded, **settings)
    assert len(site.fetches) == 1
    assert site.paths == ["/", "/hidden", "/map.xml", "/shop/open"]
    assert min(site.gaps) >= 0.5
    assert [type(error) for error in result.errors] == [Disallowed] * 3
    assert result.stats["robotstxt/forbidden"] == 4
    assert result.reason == "finished"
    assert log.warnings == []


def test_a_crawl_of_real_files_requests_nothing_that_they_disallow(web, corpus):
    with_rules = sorted(name for name, body in corpus.items() if b"\nDisallow: /" in body)
    sites, urls = [], []
    for name in random.Random(1).sample(with_rules, 50):
        body = re.sub(rb"(?i)(site-?map|request-rate|visit-time)[^\r\n]*", b"", corpus[name])
        body = re.sub(rb"(?i)(crawl-delay:)[^\r\n]*", rb"\1 0.01", body)
        site = web.site(body)
        paths = re.findall(r"(?m)^(?:Disa|A)llow: (/[\w/*-]*)", body.decode(errors="replace"))
        paths = {path.replace("*", "x") for path in paths[:8]} | {"/", "/about"}
        sites.append((site, paths, RobotsTxt(body).for_agent("MyBot")))
        urls += [site.url + path for path in paths]
    result = crawl(urls)
    assert len(result.errors) > 100
    for site, paths, rules in sites:
        assert site.paths == sorted(filter(rules.allows, paths))
