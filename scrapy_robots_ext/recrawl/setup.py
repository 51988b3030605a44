"""Reads a spider's `sitemap_history` and `sitemap_max_age`, and installs what they need."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler

from ..policy.config import SettingError, read_period_seconds
from ..sitemaps.hooks import SeedingHooks
from ..sitemaps.options import SitemapOptions
from ..wiring import Wiring
from .middlewares import CallbackMiddleware, ConditionalMiddleware, LinksMiddleware
from .recrawl import Recrawl


class History:
    def __init__(self, crawler: Crawler, spider: Any, options: SitemapOptions) -> None:
        self._crawler = crawler
        self._spider = spider
        self._options = options
        self._path = Path(os.fsdecode(spider.sitemap_history)).expanduser()
        self._max_age = _read_max_age(spider.sitemap_max_age)
        self._recrawl: Recrawl | None = None
        add = crawler.settings.setdefault_in_component_priority_dict
        # Outermost, to see links as the scheduler would; and next to the callback.
        add("SPIDER_MIDDLEWARES", LinksMiddleware, 1)
        add("SPIDER_MIDDLEWARES", CallbackMiddleware, 10_001)
        # Inside the HTTP cache (900), which has validators of its own.
        add("DOWNLOADER_MIDDLEWARES", ConditionalMiddleware, 940)

    @property
    def gone(self) -> list[str]:
        return self._recrawl.listings.gone if self._recrawl else []

    def recrawl(self) -> Recrawl | None:
        """Open the history, while the crawler is built so that a bad file can stop it."""
        if self._recrawl is None and (wiring := Wiring.find(self._crawler)):
            self._recrawl = Recrawl(
                self._crawler,
                self._spider,
                self._options,
                self._path,
                self._max_age,
                wiring.engine,
                SeedingHooks.of(self._crawler),
            )
            wiring.closing.sources.append(self._recrawl)
        return self._recrawl


def _read_max_age(value: timedelta | float | str) -> float:
    try:
        return read_period_seconds(value.total_seconds() if isinstance(value, timedelta) else value)
    except ValueError:
        message = f"sitemap_max_age must be an age such as 30d or 12h, not {value!r}"
        raise SettingError(message) from None
