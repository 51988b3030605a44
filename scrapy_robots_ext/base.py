"""What the middlewares and the extension have in common."""

from typing import Self

from scrapy.crawler import Crawler


class Component:
    def __init__(self, crawler: Crawler) -> None:
        raise NotImplementedError

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
