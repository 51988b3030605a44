"""Crawls with the mixin."""

from scrapy_robots_ext import SitemapSeedMixin

from .content import robots
from .crawling import Recorder, crawl

MAP = robots("Sitemap: /map.xml")


class Seeded(SitemapSeedMixin, Recorder):
    pass


def with_mixin(spider):
    return type("Seeded", (SitemapSeedMixin, spider), {})


def seeds_of(result):
    return sorted(url for url, meta in result.spider.metas.items() if "sitemap_entry" in meta)


def seed(site, spider=Seeded, settings=(), *, start="/", **arguments):
    """Return the paths of the pages that came from sitemaps."""
    result = crawl([site.url + start], spider, arguments, **dict(settings))
    return [url.removeprefix(site.url) for url in seeds_of(result)]
