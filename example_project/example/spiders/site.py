from urllib.parse import urlsplit

import scrapy
from scrapy.linkextractors import LinkExtractor

from scrapy_robots_ext import SitemapSeedMixin


class SiteSpider(SitemapSeedMixin, scrapy.Spider):
    """Yields an item for each page of one site: `scrapy crawl site -a url=https://...`."""

    name = "site"
    links = LinkExtractor()

    def __init__(self, url="", **kwargs):
        super().__init__(**kwargs)
        if not url.startswith(("http://", "https://")):
            raise ValueError("Name the site to crawl: -a url=https://...")
        parts = urlsplit(url)
        self.url = parts._replace(path=parts.path or "/").geturl()
        self.allowed_domains = [parts.hostname.removeprefix("www.")]

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        is_html = isinstance(response, scrapy.http.HtmlResponse)
        yield {
            "url": response.url,
            "title": response.css("title::text").get() if is_html else None,
            "in_sitemap": "sitemap_entry" in response.meta,
        }
        if is_html:
            yield from response.follow_all(self.links.extract_links(response))
