"""Feeds the pages of sitemaps to the scheduler, no faster than the crawl takes them."""

import logging
from collections.abc import Callable
from itertools import islice
from typing import Any

from scrapy import Request, Spider
from scrapy.utils.asyncio import call_later

from ...decisions.answers import Target
from ...decisions.config import SettingError
from ...decisions.ready import Waiting
from ...decisions.sites import Sites
from ...formats.sitemap.entry import SitemapEntry
from ...formats.text import printable
from ...formats.urls import Origin, origin_of
from ..fetching.route import Route, route_of
from ..loop import sleep, spawn, wait_for
from .options import Options
from .reach import Reach
from .walk import Walk

logger = logging.getLogger(__name__)

# How many requests may be queued, for one host or, without our queue, in all.
_HOST_BACKLOG, _TOTAL_BACKLOG = 64, 512
_SEEDS_AT_ONCE = 64
_SITES_AT_ONCE = 64
# Part of the JOBDIR format: the key in `spider.state`, and the version of its value.
_STATE_KEY, _STATE_VERSION = "sitemap_seeds", 1
_WHOLE_SCHEDULER, _IDLE = "*", ""


class Seeder:
    """Runs one task for each site. A task that cannot go on is parked until a request of its
    host leaves the scheduler, or the spider is idle."""

    def __init__(
        self, reach: Reach, waiting: Waiting, sites: Sites, spider: Spider, options: Options
    ) -> None:
        self._reach = reach
        self._waiting = waiting
        self._site_of = sites.key
        self._is_kept = bool(spider.settings.get("JOBDIR"))
        self._options = options
        self._max_url_length = spider.settings.getint("URLLENGTH_LIMIT")
        self._spider_state: dict[str, Any] = getattr(spider, "state", {}) if self._is_kept else {}
        progress = self._spider_state.setdefault(
            _STATE_KEY, {"version": _STATE_VERSION, "sites": {}, "done": set()}
        )
        if progress["version"] != _STATE_VERSION:
            raise SettingError("The JOBDIR's sitemap progress was written by a later release")
        self._unfinished: dict[str, Route] = progress["sites"]
        self._done: set[tuple[str, str]] = progress["done"]
        self._seen: set[tuple[str, str]] = set()
        self._origins: set[Origin] = set()
        self._unfiltered_starts: set[tuple[str, object]] = set()
        self._unbegun: dict[str, list[tuple[Origin, Route, bool]]] = {}
        self._parked: dict[str, list[Callable[[None], None]]] = {}
        self._running = 0

    def add_start_request(self, request: Request) -> None:
        if origin := origin_of(request.url):
            if request.dont_filter and request.method == "GET":
                # The duplicate filter never learns of it, and sitemaps list the home page.
                self._unfiltered_starts.add((request.url, request.callback))
            self._add_site(origin, route_of(request), is_start_site=True)

    def add_remaining_sites(self) -> None:
        """Add those of an interrupted run and of `sitemap_urls`, which have no start request."""
        for url, route in list(self._unfinished.items()):
            if origin := origin_of(url):
                is_listed = any(origin_of(each) == origin for each in self._options.urls)
                self._add_site(origin, route, is_start_site=not is_listed)
        for url in self._options.urls:
            if origin := origin_of(url):
                self._add_site(origin, Route(meta={}, headers={}), is_start_site=False)
        self._begin_some(
            [host for host in self._unbegun if not self._waiting.queued(self._site_of(host))]
        )

    def dequeued(self, target: Target) -> None:
        host = target.origin.host
        # A site begins when the crawl reaches it, so a broad crawl opens few sitemaps at once.
        if host in self._unbegun:
            self._begin(host)
        key = self._backlog_key(host)
        if key in self._parked and self._fullness(key) <= 0.5:
            self._wake(key)

    def go_on(self) -> bool:
        """Wake whatever can go on in an idle crawl, and tell whether anything runs."""
        for key in [key for key in self._parked if key != _IDLE and self._fullness(key) < 1]:
            self._wake(key)
        self._begin_some(list(self._unbegun))
        if not self._running and _IDLE in self._parked:
            self._wake(_IDLE)
        return self._running > 0

    def finish(self) -> bool:
        if not (self._is_kept and self._unfinished):
            # The next run of a finished job reads the sitemaps afresh.
            self._spider_state.pop(_STATE_KEY, None)
        return bool(self._unfinished)

    def close(self) -> None:
        for key in list(self._parked):
            self._wake(key)

    def _add_site(self, origin: Origin, route: Route, *, is_start_site: bool) -> None:
        if origin not in self._origins:
            self._origins.add(origin)
            self._unfinished[origin.url] = route
            self._unbegun.setdefault(origin.host, []).append((origin, route, is_start_site))

    def _begin_some(self, hosts: list[str]) -> None:
        for host in islice(hosts, max(0, _SITES_AT_ONCE - self._running)):
            self._begin(host)

    def _begin(self, host: str) -> None:
        for origin, route, is_start_site in self._unbegun.pop(host):
            walk = Walk(
                self._reach,
                self._options,
                origin,
                route,
                self._seen,
                self._done,
                is_start_site=is_start_site,
            )
            self._running += 1
            spawn(self._run(origin, route, walk))

    async def _run(self, origin: Origin, route: Route, walk: Walk) -> None:
        engine = self._reach.engine
        try:
            seeds = await self._feed(route, walk)
            if walk.is_unfinished and not engine.is_closing:
                # The cause may have passed by the time that all else is done.
                await self._park(_IDLE)
                seeds += await self._feed(route, walk)
            if engine.is_closing:
                return
            if not walk.is_unfinished:
                del self._unfinished[origin.url]
            if not seeds and (why := walk.explain_nothing()):
                logger.warning("No sitemap seeds from %s: %s.", printable(origin.url), why)
        finally:
            self._running -= 1
            engine.wake()

    async def _feed(self, route: Route, walk: Walk) -> int:
        engine, seeds = self._reach.engine, 0
        async for pages in walk.pages():
            for url, entry in pages:
                request = self._request(url, entry, route, walk)
                if request is None:
                    continue
                origin = origin_of(url)
                assert origin
                key = self._backlog_key(origin.host)
                if (seeds := seeds + 1) % _SEEDS_AT_ONCE == 0:
                    await sleep()
                while not engine.is_closing and self._fullness(key) >= 1:
                    await self._park(key)
                if engine.is_closing:
                    return seeds
                if (request.url, request.callback) not in self._unfiltered_starts:
                    self._reach.stats.inc_value("robots/sitemap/seeds")
                    engine.crawl(request)
        return seeds

    def _request(self, url: str, entry: SitemapEntry, route: Route, walk: Walk) -> Request | None:
        rule = next((rule for rule in self._options.rules if rule[0].search(url)), None)
        if rule is None or 0 < self._max_url_length < len(url):
            walk.skip("no_rule" if rule is None else "too_long")
            return None
        meta = route["meta"] | {"sitemap_entry": entry}
        if walk.is_offsite(url):
            # It is the site's own, under a name that `allowed_domains` lacks.
            meta["allow_offsite"] = True
        try:
            return Request(url, rule[1], headers=route["headers"], meta=meta)
        except ValueError:
            walk.skip("malformed")
            return None

    def _backlog_key(self, host: str) -> str:
        return self._site_of(host) if self._waiting.queues else _WHOLE_SCHEDULER

    def _fullness(self, key: str) -> float:
        if key == _WHOLE_SCHEDULER:
            return self._reach.engine.scheduled_count() / _TOTAL_BACKLOG
        return self._waiting.queued(key) / _HOST_BACKLOG

    async def _park(self, key: str) -> None:
        self._running -= 1
        self._reach.engine.wake()
        await wait_for(self._parked.setdefault(key, []).append)

    def _wake(self, key: str) -> None:
        for resume in self._parked.pop(key):
            self._running += 1
            call_later(0, resume, None)
