"""What the middlewares and the extension have in common."""

from typing import Self

from scrapy.crawler import Crawler

from .crawl.state import CrawlState


class Component:
    def __init__(self, crawler: Crawler) -> None:
        self._state = CrawlState.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
