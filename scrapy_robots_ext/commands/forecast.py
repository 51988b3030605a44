"""For `scrapy robots show`: how long the pages in a site's sitemaps would take to crawl."""

import time
from math import inf
from statistics import median
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from ..formats.pace import Pace
from ..formats.text import count
from ..formats.urls import Origin, origin_of
from ..logs.forecast import Speed, show_duration
from ..policy.decisions import Go, Target
from ..sitemaps.hooks import Page
from ..sitemaps.listing import Listing
from ..sitemaps.options import Options, read_since
from ..sitemaps.reach import Reach
from .output import CommandError
from .source import SiteReader


class Forecaster:
    def __init__(self, crawler: Crawler, reader: SiteReader, reach: Reach, max_delay: float):
        self._settings = crawler.settings
        self._reader = reader
        self._reach = reach
        self._max_delay = max_delay
        self._latencies: list[float] = []
        crawler.signals.connect(self._downloaded, signals.response_downloaded)

    async def forecast(self, site: str, pace: Pace, since: str | None) -> dict[str, Any]:
        # Hashes take a fraction of the URLs' memory.
        seen: set[int] = set()
        targets: dict[Origin, Target] = {}
        allowed = 0

        async def take(pages: list[Page]) -> None:
            nonlocal allowed
            for url, _ in pages:
                if hash(url) not in seen:
                    seen.add(hash(url))
                    is_allowed = await self._allows(url, site, targets)
                    allowed += is_allowed

        listing = Listing(self._reach, site, Options(since=read_since(since, "--since")), take)
        await listing.run()
        if not seen and listing.has_faults:
            raise CommandError(f"no URLs from {site}: {listing.explain_nothing()}")
        response_time = median(self._latencies or [0.0])
        seconds = self._seconds_for(allowed, pace, response_time)
        return {
            "pages": allowed,
            "refused": len(seen) - allowed,
            "response_time": round(response_time, 3),
            "seconds": None if seconds == inf else round(seconds, 3),
            "at_least": listing.has_faults,
        }

    def _downloaded(self, request: Request) -> None:
        if (latency := request.meta.get("download_latency")) is not None:
            self._latencies.append(latency)

    async def _allows(self, url: str, site: str, targets: dict[Origin, Target]) -> bool:
        origin = origin_of(url)
        assert origin
        if origin not in targets:
            targets[origin] = await self._reader.load(origin, asked=site)
        return isinstance(await self._reader.judge(targets[origin], url), Go)

    def _seconds_for(self, pages: int, pace: Pace, response_time: float) -> float:
        settings, wall = self._settings, time.time()
        gap = pace.gap(wall)
        limits = map(settings.getint, ("CONCURRENT_REQUESTS", "CONCURRENT_REQUESTS_PER_DOMAIN"))
        at_once = 1 if gap else min(filter(None, limits), default=1)
        delay = settings.getfloat("DOWNLOAD_DELAY")
        if settings.getbool("AUTOTHROTTLE_ENABLED"):
            delay = max(delay, response_time / settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"))
        speed = Speed(pace, overhead=response_time / at_once, limit_gap=delay)
        return speed.seconds_for(pages, gap, wall, self._max_delay)


def in_words(forecast: dict[str, Any]) -> list[str]:
    pages, seconds = forecast["pages"], forecast["seconds"]
    lines = [f"{count(pages, 'page')} in the sitemaps allowed, and {forecast['refused']:,} refused"]
    if pages and seconds is not None:
        unread = " at least, as some sitemaps could not be read" if forecast["at_least"] else ""
        lines += [
            f"done in about {show_duration(seconds)}{unread}",
            f"if a page takes {forecast['response_time']:g} s, as robots.txt and the sitemaps did",
        ]
    return lines
