"""The manual's examples for scrapy-redis."""

import json

import pytest
import scrapy

from ...support.cluster import PLAIN_QUEUE
from ...support.content import closed_hours, robots, urlset
from ...support.crawling import crawl
from ...support.manual import run_examples


@pytest.fixture
def page_names(redis_server):
    return (
        run_examples("deployment.md")
        | run_examples("reference/jobs.md")
        | {"REDIS_URL": redis_server.url}
    )


def test_a_pushed_url_brings_its_sites_sitemap_pages(web, server, page_names):
    site = web.site(routes={"/sitemap.xml": urlset("/story")})
    server.rpush("sites:start_urls", json.dumps({"url": f"{site.url}/"}))
    settings = {name: value for name, value in page_names.items() if name.isupper()}
    settings |= {"CLOSESPIDER_ITEMCOUNT": 2, "WARN_ON_GENERATOR_RETURN_VALUE": False}
    result = crawl(spider=page_names["SitesSpider"], **settings)
    assert sorted(item["url"] for item in result.items) == [f"{site.url}/", f"{site.url}/story"]


def test_the_way_back_gives_plain_scrapy_redis_every_request(web, cluster, server, page_names):
    sites = [web.site(robots(closed_hours())) for _ in range(2)]
    urls = [url for pair in zip(*(site.urls(3) for site in sites), strict=True) for url in pair]
    crawl([scrapy.Request(url, priority=rank) for rank, url in enumerate(urls)], **cluster)
    page_names["move_back"](server, "recorder:requests")
    assert sorted(server.keys("recorder:*")) == [b"recorder:dupefilter", b"recorder:requests"]
    crawl(ADDONS={}, CONCURRENT_REQUESTS=1, **cluster, **PLAIN_QUEUE)
    hits = sorted((hit.at, site.url + hit.path) for site in sites for hit in site.pages)
    assert [url for _, url in hits] == urls[::-1]
