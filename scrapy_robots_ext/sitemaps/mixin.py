"""The spider mixin that seeds a crawl from sitemaps."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Self

from scrapy import Spider
from scrapy.crawler import Crawler

from ..recrawl.setup import History
from .options import Options
from .setup import Setup


class SitemapSeedMixin:
    """Adds the pages in each start site's sitemaps to whatever the spider already does."""

    sitemap_urls: Sequence[str] | str = ()
    sitemap_rules: Sequence[tuple[re.Pattern[str] | str, Callable[..., Any] | str]] = ()
    sitemap_follow: Sequence[re.Pattern[str] | str] | str = ("",)
    sitemap_alternate_links: bool | str = False
    sitemap_since: date | timedelta | str | None = None
    sitemap_trust_index_dates: bool | str = False
    sitemap_after: str | None = None
    sitemap_history: PathLike[str] | str | None = None
    sitemap_max_age: timedelta | float | str = timedelta(days=30)
    _history: History | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if Spider in cls.__mro__[: cls.__mro__.index(SitemapSeedMixin)]:
            raise TypeError(f"{cls.__name__} must list SitemapSeedMixin before its spider class")

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider: Any = super().from_crawler(crawler, *args, **kwargs)  # type: ignore[misc]
        has_filter = getattr(spider.sitemap_filter, "__func__", None) is not _KEEP_ALL
        options = Options.of(spider, spider.sitemap_filter if has_filter else None)
        # `scrapy fetch`, `parse` and `check` put in a `start` of their own, for single pages.
        if not str(spider.start.__module__).startswith(("scrapy.commands", "scrapy.contracts")):
            # Wrapped on the instance, so that a subclass may define `start` freely.
            spider.start = Setup(crawler, spider, options).start
            if spider.sitemap_history:
                spider._history = History(crawler, spider, options)
        return spider  # type: ignore[no-any-return]

    @property
    def sitemap_gone(self) -> list[str]:
        """With a history, the URLs that have left the sitemaps. Complete once the crawl closes."""
        return self._history.gone if self._history else []

    def sitemap_filter(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Yield the entries to use, as in `SitemapSpider`."""
        yield from entries


_KEEP_ALL = SitemapSeedMixin.sitemap_filter
