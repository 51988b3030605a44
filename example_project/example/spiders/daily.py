from . import site


class DailySpider(site.SiteSpider):
    """Yields only the pages that changed since its last run: `scrapy crawl daily -a url=...`."""

    name = "daily"
    sitemap_history = ".scrapy/history.sqlite"

    def closed(self, reason):
        for url in self.sitemap_gone:
            self.logger.info("No longer on the site: %r", url)
