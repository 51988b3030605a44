import scrapy


class CatalogueSpider(scrapy.Spider):
    """Fetches numbered pages: `scrapy crawl catalogue -a url=https://.../item/ -a count=100`."""

    name = "catalogue"

    async def start(self):
        for number in range(int(self.count)):
            yield scrapy.Request(f"{self.url}{number}")

    def parse(self, response):
        yield {"url": response.url}
