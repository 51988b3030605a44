"""Decides which sites are seeded and when each begins, and tells the crawl what is left."""

from math import inf
from time import monotonic

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from ..fetch.route import Route, restored_route, route_of
from ..formats.text import printable
from ..formats.urls import Origin, bare, origin_of
from ..logs import logger
from ..logs.deferrals import Deferrals
from ..logs.forecast import Backlog
from ..loop import Alarm
from ..meta_keys import START_KEY, START_ROUTE_KEY
from ..policy.decisions import Reason, Refuse, Target
from .discovery import folder_of, linked_sitemaps
from .duplicates import Duplicates
from .progress import Progress
from .seeds import SeededSite, Seeds

# Before a site is said to have no sitemap, its start page gets this long to lead to one.
_GRACE = 30.0
# For a spider that stays open while it is idle, as scrapy-redis's do.
_BETWEEN_TRIES = 600.0


class Seeder:
    def __init__(self, seeds: Seeds, duplicates: Duplicates, deferrals: Deferrals) -> None:
        self._seeds = seeds
        self._tools, self._hooks = seeds.tools, seeds.hooks
        self._duplicates = duplicates
        self._progress = Progress({})
        self._deferrals = deferrals
        self._sites: dict[str, SeededSite] = {}
        self._unbegun: dict[str, list[SeededSite]] = {}
        self._silent: dict[SeededSite, None] = {}
        self._login_meta: dict[str, object] = {}
        self._is_finished = False
        self._alarm = Alarm(monotonic, self._explain_silent)

    def restore(self, progress: Progress) -> None:
        progress.unfinished.update(self._progress.unfinished)
        self._progress, self._tools.seen.done = progress, progress.done
        self._duplicates.has_plain_seeds = progress.has_plain_seeds

    def add_start_request(self, request: Request) -> None:
        if origin := origin_of(request.url):
            request.meta[START_KEY] = origin.url
            request.meta[START_ROUTE_KEY] = route_of(request)
            site = self._sites.get(origin.url) or self._add(origin, route_of(request))
            self._add_folder(site, folder_of(request.url))

    def follow_start(self, request: Request) -> None:
        """Hear of a scheduled request, which may be where a start page has redirected to."""
        began_at = request.meta.get(START_KEY)
        if not (
            began_at and "redirect_urls" in request.meta and (origin := origin_of(request.url))
        ):
            return
        if site := self._sites.get(began_at):
            self._add_folder(site, folder_of(request.url))
        elif (first := origin_of(began_at)) and bare(first.host) == bare(origin.host):
            # Another worker, or an earlier run, had the start request.
            route = request.meta.get(START_ROUTE_KEY) or route_of(request)
            site = self._sites.get(origin.url) or self._add(origin, route)
            self._add_folder(site, folder_of(request.url))
            self._begin(origin.host)

    def read_start_page(self, response: Response, request: Request) -> None:
        """Hear of a response, which may be a start page that links to a sitemap."""
        if not (START_KEY in request.meta and isinstance(response, HtmlResponse)):
            return
        origin, final = origin_of(request.meta[START_KEY]), origin_of(response.url)
        # A start page may lead to a login service.
        if not (origin and final and bare(origin.host) == bare(final.host)):
            return
        route = request.meta.get(START_ROUTE_KEY) or route_of(request)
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
            usual = [] if origin in self._tools.options.urls_by_origin else [f"{origin.url}/"]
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
        for origin, urls in self._tools.options.urls_by_origin.items():
            if origin.url not in self._sites:
                self._add(origin, route_of(Request(urls[0])))
        # No queued request is going to begin these.
        for host in list(self._unbegun):
            if not self._seeds.queued(self._seeds.site_of(host)):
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
        self._seeds.feeder.look_at(target.site)

    def backlog(self) -> dict[str, Backlog]:
        waiting, site_of = self._seeds.feeder.waiting, self._seeds.site_of
        sites = self._sites.values()
        unread = {site_of(each.origin.host) for each in sites if not each.walk.has_ended}
        return {name: Backlog(waiting.get(name, 0), name in unread) for name in {*waiting, *unread}}

    def go_on(self) -> bool:
        if self._hooks.is_held and self._progress.was_released:
            # The duplicate filter remembers the login of an earlier run.
            self.release({})
        self._begin_all()
        self._seeds.scheduling.queued.clear()
        if self._seeds.feeder.go_on() or self._tools.tasks.running:
            return True
        for site in self._sites.values():
            if site.walk.postponed:
                self._try_again_or_report(site)
        return self._duplicates.ask_again_for_failed() or self._tools.tasks.running > 0

    def finish(self) -> bool:
        if self._hooks.is_held and self._sites and self._tools.is_new("", "held"):
            logger.error(
                "No sitemap was read, as the callback %s, which sitemap_after names, never "
                "finished. The login may have failed.",
                self._tools.options.after,
            )
        self._is_finished = not self._progress.unfinished
        return not self._is_finished

    def close(self) -> None:
        if self._is_finished and not self._progress.unfinished:
            self._progress.forget()
        self._explain_silent()
        self._seeds.feeder.close()
        self._tools.transfers.close()

    def _try_again_or_report(self, site: SeededSite) -> None:
        # The cause may have passed by the time that all else is done.
        if monotonic() >= site.next_try:
            site.next_try = inf
            site.walk.try_again()
        elif site.next_try == inf:
            site.next_try = monotonic() + _BETWEEN_TRIES
            cause = Refuse(Reason.UNREACHABLE, site.walk.explain_nothing() or "", is_passing=True)
            name = self._seeds.site_of(site.origin.host)
            self._deferrals.note(name, cause, "were not made, as sitemaps were left unread")

    def _add(self, origin: Origin, route: Route, only_link: str = "") -> SeededSite:
        key = f"{origin.url} {only_link}" if only_link else origin.url
        site = self._sites[key] = SeededSite(self._seeds, origin, route, self._seeded, key)
        if only_link:
            site.walk.add_link(only_link)
        self._progress.unfinished[key] = route
        self._unbegun.setdefault(origin.host, []).append(site)
        for watcher in self._hooks.watchers:
            watcher.began(origin.url)
        if self._hooks.claim:
            # Any worker may get its start request.
            self._begin(origin.host)
        return site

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
            self._silent.pop(site, None)
            site.walk.go_on()

    def _begin_all(self) -> None:
        for host in list(self._unbegun):
            self._begin(host)

    def _begin(self, host: str) -> None:
        if host in self._unbegun and not (self._hooks.is_held or self._tools.engine.is_closing):
            for site in self._unbegun.pop(host):
                self._tools.tasks.start(self._claim(site))

    async def _claim(self, site: SeededSite) -> None:
        site.route["meta"] |= self._login_meta
        if self._hooks.claim is None or await self._hooks.claim(site.key, site.route):
            site.has_begun = True
            site.walk.go_on()
        else:
            del self._sites[site.key]
            self._progress.finish(site.key)

    def _seeded(self, site: SeededSite) -> None:
        if site.walk.postponed:
            return
        self._progress.finish(site.key)
        for watcher in self._hooks.watchers:
            watcher.seeded(site.key)
        if self._hooks.claim and self._sites.pop(site.key, None):
            # The claim decides whether it is seeded again: a cluster runs for weeks.
            self._tools.seen.forget(bare(site.origin.host))
        if site.key != site.origin.url:
            if site.has_pages:
                self._silent = {each: None for each in self._silent if each.origin != site.origin}
        elif not site.has_pages:
            self._silent[site] = None
            self._alarm.set(monotonic() + _GRACE)

    def _explain_silent(self) -> None:
        self._alarm.cancel()
        silent, self._silent = self._silent, {}
        for site in silent:
            url = site.origin.url
            if (why := site.walk.explain_nothing()) and self._tools.is_new(url, "no seeds"):
                logger.warning("No sitemap seeds from %s: %s.", printable(url), why)
