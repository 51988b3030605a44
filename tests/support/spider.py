"""A spider for `scrapy runspider`, so that a test can run jobs as real processes."""

import scrapy


class Pages(scrapy.Spider):
    name = "pages"

    async def start(self):
        for url in self.urls.split():
            yield scrapy.Request(url)

    def parse(self, response):
        pass
