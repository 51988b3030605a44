"""The spider middleware that the mixin adds, to see what the spider itself made of a request."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ..meta_keys import CHOICES_KEY, PAGE_KEY, SEED_KEY, START_KEY, START_ROUTE_KEY, TWIN_KEY
from ..wiring import Component, Wiring
from .hooks import SeedingHooks
from .signatures import note_choices

# Next to the spider.
PRIORITY = 10_000


class SeedLinksMiddleware(Component):
    """Notes on each link which page it is from, and tells the seeder when callbacks run."""

    def __init__(self, crawler: Crawler) -> None:
        if Wiring.find(crawler) is None:
            raise NotConfigured
        self._hooks = SeedingHooks.of(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            if isinstance(output, Request):
                note_choices(output)
            yield output

    def process_spider_input(self, response: Response) -> None:
        if response.request:
            self._hooks.entered_callback(response.request)

    def process_spider_output(
        self, response: Response | None, result: Iterable[Any]
    ) -> Iterable[Any]:
        source = response.request if response else None
        for output in result:
            yield _with_source(output, source)
        if source:
            self._hooks.left_callback(source)

    async def process_spider_output_async(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        source = response.request if response else None
        async for output in result:
            yield _with_source(output, source)
        if source:
            self._hooks.left_callback(source)


def _with_source(output: Any, source: Request | None) -> Any:
    if not isinstance(output, Request):
        return output
    meta, page = output.meta, source.meta.get(PAGE_KEY) if source else None
    # The spider may have copied its response's meta.
    if meta.pop(TWIN_KEY, False):
        meta.pop("allow_offsite", None)
    for key in (SEED_KEY, PAGE_KEY, CHOICES_KEY, START_KEY, START_ROUTE_KEY):
        meta.pop(key, None)
    note_choices(output)
    if page:
        meta[PAGE_KEY] = page
    return output
