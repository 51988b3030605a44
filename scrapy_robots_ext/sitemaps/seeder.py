"""Decides which sites are seeded and when each begins, and tells the crawl what is left."""

from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from ..fetch.route import Route, restored_route
from ..formats.text import printable
from ..formats.urls import Origin, bare, origin_of
from ..logs import logger
from ..logs.forecast import Backlog
from ..logs.waits import Deferrals
from ..loop import Alarm
from ..meta_keys import START_KEY, START_ROUTE_KEY
from ..policy.config import SettingError
from ..policy.decisions import Reason, Refuse, Target
from .discovery import Sitemap, folder_of, linked_sitemaps
from .download import SitemapFile
from .duplicates import SeedDupeFilter
from .hooks import SeedingHooks
from .seeds import SeedScheduler, SeedSource
from .walk import SitemapWalk, WalkContext

# Before a site is said to have no sitemap, its start page gets this long to lead to one.
_WARNING_DELAY = 30.0
# Of postponed sitemaps, for a spider that stays open while it is idle, as scrapy-redis's do.
_RETRY_INTERVAL = 600.0

# Part of the JOBDIR format: the key in `spider.state`, and the version of its value.
_STATE_KEY, _VERSION = "sitemap_seeds", 2


class SeededSite:
    """One origin that is being seeded: the consumer of its walk.

    `key` is what workers claim: the origin's URL, and after it any linked sitemap to read alone.
    """

    def __init__(
        self,
        context: WalkContext,
        hooks: SeedingHooks,
        scheduler: SeedScheduler,
        key: str,
        origin: Origin,
        route: Route,
        on_seeded: Callable[["SeededSite"], None],
    ) -> None:
        self._seen = context.seen
        self._hooks = hooks
        self._scheduler = scheduler
        self._on_seeded = on_seeded
        self.key = key
        self.origin = origin
        self.route = route
        self.walk = SitemapWalk(context, origin, route, self)
        self.has_begun = False
        # When to try its postponed sitemaps again.
        self.next_try = 0.0
        self._open_sources = 0
        self._are_listeners_told = False

    def wants(self, host: str, later: Callable[[], None]) -> bool:
        site, feeder = self._scheduler.site_of(host), self._scheduler.feeder
        if self._hooks.reads_ahead or site not in feeder.waiting:
            return True
        feeder.when_empty(site, later)
        return False

    def open_sink(self, sitemap: Sitemap, file: SitemapFile) -> SeedSource:
        self._are_listeners_told = False
        self._open_sources += 1
        on_seeded = partial(self._source_seeded, sitemap.url)
        return SeedSource(
            self._scheduler,
            self._hooks,
            self.origin,
            self.route,
            self.walk.stats,
            sitemap.url,
            file,
            on_seeded,
        )

    async def ended(self) -> None:
        try:
            for listener in self._hooks.listeners:
                await listener.read(self.origin.url, self.walk.coverage)
        finally:
            self._are_listeners_told = True
            self._end_if_seeded()

    def _source_seeded(self, url: str, is_done: bool) -> None:
        if is_done:
            self._seen.done.add((bare(self.origin.host), url))
        self._open_sources -= 1
        self._end_if_seeded()

    def _end_if_seeded(self) -> None:
        if self._are_listeners_told and self.walk.has_ended and not self._open_sources:
            self._on_seeded(self)


class Seeder:
    """Follows the start requests, and seeds each of their origins once the crawl reaches it."""

    def __init__(
        self,
        context: WalkContext,
        hooks: SeedingHooks,
        scheduler: SeedScheduler,
        duplicates: SeedDupeFilter,
        deferrals: Deferrals,
    ) -> None:
        self._context = context
        self._hooks = hooks
        self._scheduler = scheduler
        self._duplicates = duplicates
        self._progress = JobProgress({})
        self._deferrals = deferrals
        self._sites: dict[str, SeededSite] = {}
        # By host.
        self._not_begun: dict[str, list[SeededSite]] = {}
        # Those that gave no page, and have had no warning yet.
        self._unseeded: dict[SeededSite, None] = {}
        self._login_meta: dict[str, object] = {}
        self._is_finished = False
        self._alarm = Alarm(monotonic, self._warn_of_unseeded)

    def restore(self, progress: "JobProgress") -> None:
        if self._hooks.is_listed:
            # A history must see every page, and itself knows which have been fetched.
            progress.done.clear()
        progress.unfinished.update(self._progress.unfinished)
        self._progress, self._context.seen.done = progress, progress.done
        self._duplicates.has_plain_seeds = progress.has_plain_seeds

    def add_start_request(self, request: Request) -> None:
        if origin := origin_of(request.url):
            request.meta[START_KEY] = origin.url
            request.meta[START_ROUTE_KEY] = self._context.routes.of(request)
            site = self._sites.get(origin.url) or self._add(
                origin, self._context.routes.of(request)
            )
            self._add_folder(site, folder_of(request.url))

    def follow_start(self, request: Request) -> None:
        """If a scheduled request is a start page's redirect, look for sitemaps there too."""
        began_at = request.meta.get(START_KEY)
        if not (
            began_at and "redirect_urls" in request.meta and (origin := origin_of(request.url))
        ):
            return
        if site := self._sites.get(began_at):
            self._add_folder(site, folder_of(request.url))
        elif (first := origin_of(began_at)) and bare(first.host) == bare(origin.host):
            # Another worker, or an earlier run, had the start request.
            route = request.meta.get(START_ROUTE_KEY) or self._context.routes.of(request)
            site = self._sites.get(origin.url) or self._add(origin, route)
            self._add_folder(site, folder_of(request.url))
            self._begin(origin.host)

    def read_start_page(self, response: Response, request: Request) -> None:
        """If a response is a start page, try the sitemaps that it links to."""
        if not (START_KEY in request.meta and isinstance(response, HtmlResponse)):
            return
        origin, final = origin_of(request.meta[START_KEY]), origin_of(response.url)
        # A start page may lead to a login service.
        if not (origin and final and bare(origin.host) == bare(final.host)):
            return
        route = request.meta.get(START_ROUTE_KEY) or self._context.routes.of(request)
        for url in linked_sitemaps(response):
            site = self._sites.get(origin.url)
            if site and (site.has_begun or not self._hooks.claim):
                self._add_link(site, url)
            elif self._hooks.claim:
                # Another worker has the origin, or its seeding has ended.
                self.resume(f"{origin.url} {url}", route)
            else:
                # An earlier run had the start request.
                self.resume(origin.url, route)
                self._add_link(self._sites[origin.url], url)
                self._begin(origin.host)

    def resume(self, key: str, route: Route) -> None:
        """Take up an origin that an earlier run, or another worker, has left unfinished."""
        origin_url, _, link = key.partition(" ")
        origin = origin_of(origin_url)
        if origin and link:
            if key not in self._sites:
                self._add(origin, restored_route(route, origin.host), link)
        elif origin:
            usual = [] if origin in self._context.options.urls_by_origin else [f"{origin.url}/"]
            folders = list(self._progress.folders.get(origin.url, usual))
            site = self._sites.get(origin.url) or self._add(
                origin, restored_route(route, origin.host)
            )
            for folder in folders:
                self._add_folder(site, folder)
            for url in list(self._progress.links.get(key, ())):
                self._add_link(site, url)

    def add_remaining_sites(self) -> None:
        """Add those of an interrupted run and of `sitemap_urls`, which have no start request."""
        for url, route in list(self._progress.unfinished.items()):
            self.resume(url, route)
        for origin, urls in self._context.options.urls_by_origin.items():
            if origin.url not in self._sites:
                self._add(origin, self._context.routes.of(Request(urls[0])))
        # No queued request is going to begin these.
        for host in list(self._not_begun):
            if not self._scheduler.queued(self._scheduler.site_of(host)):
                self._begin(host)

    def release(self, meta: dict[str, object]) -> None:
        """End the wait for `sitemap_after`. Sitemaps and seeds get this meta besides."""
        self._hooks.is_held = False
        self._progress.release()
        self._login_meta = meta
        self._begin_all()

    def dequeued(self, target: Target) -> None:
        # A site begins when the crawl reaches it, so a broad crawl opens few sitemaps at once.
        self._begin(target.origin.host)
        self._scheduler.feeder.wake(target.site)

    def backlog(self) -> dict[str, Backlog]:
        waiting, site_of = self._scheduler.feeder.waiting, self._scheduler.site_of
        sites = self._sites.values()
        unread = {site_of(each.origin.host) for each in sites if not each.walk.has_ended}
        return {name: Backlog(waiting.get(name, 0), name in unread) for name in {*waiting, *unread}}

    def continue_work(self) -> bool:
        if self._hooks.is_held and self._progress.was_released:
            # The duplicate filter remembers the login of an earlier run.
            self.release({})
        self._begin_all()
        self._scheduler.enqueued.clear()
        if self._scheduler.feeder.wake_all() or self._context.tasks.running:
            return True
        for site in self._sites.values():
            if site.walk.postponed:
                self._try_again_or_report(site)
        if self._duplicates.retry_failed() or self._context.tasks.running:
            return True
        return any(listener.idle() for listener in self._hooks.listeners)

    def finish(self) -> bool:
        if self._hooks.is_held and self._sites and self._context.is_new("", "held"):
            logger.error(
                "No sitemap was read, as the callback %s, which sitemap_after names, never "
                "finished. The login may have failed.",
                self._context.options.after,
            )
        self._is_finished = not self._progress.unfinished
        return not self._is_finished

    def close(self) -> None:
        if self._is_finished and not self._progress.unfinished:
            self._progress.forget()
        self._warn_of_unseeded()
        self._scheduler.feeder.close()
        self._context.budget.close()
        for listener in self._hooks.listeners:
            listener.closing()

    def _try_again_or_report(self, site: SeededSite) -> None:
        # The cause may have passed by the time that all else is done.
        if monotonic() >= site.next_try:
            site.next_try = inf
            site.walk.try_again()
        elif site.next_try == inf:
            site.next_try = monotonic() + _RETRY_INTERVAL
            cause = Refuse(Reason.UNREACHABLE, site.walk.explain_nothing() or "", is_passing=True)
            name = self._scheduler.site_of(site.origin.host)
            self._deferrals.note(name, cause, "were not made, as sitemaps were left unread")

    def _add(self, origin: Origin, route: Route, only_link: str = "") -> SeededSite:
        key = f"{origin.url} {only_link}" if only_link else origin.url
        site = self._sites[key] = SeededSite(
            self._context, self._hooks, self._scheduler, key, origin, route, self._seeded
        )
        if only_link:
            site.walk.add_link(only_link)
        self._progress.unfinished[key] = route
        self._not_begun.setdefault(origin.host, []).append(site)
        if self._hooks.claim:
            # Any worker may get its start request.
            self._begin(origin.host)
        else:
            self._announce(site)
        return site

    def _announce(self, site: SeededSite) -> None:
        for listener in self._hooks.listeners:
            listener.began(site.origin.url, site.route)

    def _add_folder(self, site: SeededSite, folder: str) -> None:
        if site.walk.add_folder(folder):
            self._search_more(site, folder, self._progress.folders)

    def _add_link(self, site: SeededSite, url: str) -> None:
        if site.walk.add_link(url):
            self._search_more(site, url, self._progress.links)

    def _search_more(self, site: SeededSite, url: str, kept: dict[str, list[str]]) -> None:
        self._progress.unfinished[site.key] = site.route
        if url not in (saved := kept.setdefault(site.key, [])):
            saved.append(url)
        if site.has_begun:
            self._unseeded.pop(site, None)
            site.walk.advance()

    def _begin_all(self) -> None:
        for host in list(self._not_begun):
            self._begin(host)

    def _begin(self, host: str) -> None:
        if host in self._not_begun and not (self._hooks.is_held or self._context.engine.is_closing):
            for site in self._not_begun.pop(host):
                self._context.tasks.start(self._claim(site))

    async def _claim(self, site: SeededSite) -> None:
        site.route["meta"] |= self._login_meta
        if self._hooks.claim is None or await self._hooks.claim(site.key, site.route):
            if self._hooks.claim:
                self._announce(site)
            site.has_begun = True
            site.walk.advance()
        else:
            del self._sites[site.key]
            self._progress.finish(site.key)

    def _seeded(self, site: SeededSite) -> None:
        if site.walk.postponed:
            return
        self._progress.finish(site.key)
        for listener in self._hooks.listeners:
            listener.seeded(site.key)
        if self._hooks.claim and self._sites.pop(site.key, None):
            # The claim decides whether it is seeded again: a cluster runs for weeks.
            self._context.seen.forget(bare(site.origin.host))
        if site.key != site.origin.url:
            if site.walk.stats.has_pages:
                self._unseeded = {
                    each: None for each in self._unseeded if each.origin != site.origin
                }
        elif not site.walk.stats.has_pages:
            self._unseeded[site] = None
            self._alarm.set(monotonic() + _WARNING_DELAY)

    def _warn_of_unseeded(self) -> None:
        self._alarm.cancel()
        unseeded, self._unseeded = self._unseeded, {}
        for site in unseeded:
            url = site.origin.url
            if (why := site.walk.explain_nothing()) and self._context.is_new(url, "no seeds"):
                logger.warning("No sitemap seeds from %s: %s.", printable(url), why)


class JobProgress:
    """How far seeding has come, as a JOBDIR keeps it in `spider.state`."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        saved = state.setdefault(_STATE_KEY, {"version": _VERSION, "sites": {}, "done": set()})
        if saved["version"] > _VERSION:
            raise SettingError("The JOBDIR's sitemap progress was written by a later release")
        if saved["version"] == 1:
            saved |= {"version": _VERSION, "has_plain_seeds": True}
        self._saved = saved
        # By origin: those that are not yet seeded to the end, and their start pages' folders.
        self.unfinished: dict[str, Route] = saved["sites"]
        self.folders: dict[str, list[str]] = saved.setdefault("folders", {})
        # By origin: the sitemaps that its start pages link to.
        self.links: dict[str, list[str]] = saved.setdefault("links", {})
        # The (site, URL) of each sitemap whose every page is with the scheduler.
        self.done: set[tuple[str, str]] = saved["done"]
        # Version 1 left its seeds in the duplicate filter as if they were the spider's own.
        self.has_plain_seeds: bool = saved.get("has_plain_seeds", False)
        # An earlier run got past `sitemap_after`.
        self.was_released: bool = saved.get("is_released", False)

    def release(self) -> None:
        self._saved["is_released"] = True

    def finish(self, origin_url: str) -> None:
        self.unfinished.pop(origin_url, None)
        self.folders.pop(origin_url, None)
        self.links.pop(origin_url, None)

    def forget(self) -> None:
        """Have the next run of a finished job read the sitemaps afresh."""
        if not self.has_plain_seeds:
            self._state.pop(_STATE_KEY, None)
        self.done.clear()
