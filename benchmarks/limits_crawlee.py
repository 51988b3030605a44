"""Fetches the URLs on its command line with Crawlee and its throttling manager."""

import asyncio
import sys

from crawlee import service_locator
from crawlee.crawlers import HttpCrawler
from crawlee.request_loaders import ThrottlingRequestManager
from crawlee.storage_clients import MemoryStorageClient
from crawlee.storages import RequestQueue


async def main(urls):
    service_locator.set_storage_client(MemoryStorageClient())
    manager = ThrottlingRequestManager(
        await RequestQueue.open(), domains=urls[:1], request_manager_opener=RequestQueue.open
    )
    crawler = HttpCrawler(request_manager=manager, configure_logging=False)

    @crawler.router.default_handler
    async def page(context):
        pass

    await crawler.run(urls)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
