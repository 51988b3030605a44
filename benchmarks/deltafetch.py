"""scrapy-deltafetch, with the asynchronous method without which current Scrapy refuses it."""

import scrapy_deltafetch


class DeltaFetch(scrapy_deltafetch.DeltaFetch):
    async def process_spider_output(self, response, result):
        async for output in result:
            for kept in super().process_spider_output(response, [output], None):
                yield kept
