"""Goes through one site's sitemaps, as their pages are wanted."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from ..fetch.route import Route
from ..formats.text import printable
from ..formats.urls import Origin, origin_of
from ..logs import logger
from .discovery import Discovery, Sitemap
from .download import File
from .failures import BadStatus, cause_of, is_absent, is_passing
from .pending import Pending
from .reading import Reading, Taker
from .scope import Scope
from .seen import Met
from .tally import Tally
from .tools import Tools

MAX_DEPTH, MAX_INDEXES, MAX_SITEMAPS = 10, 1000, 100_000


class Consumer(Protocol):
    def wants(self, host: str, later: Callable[[], None]) -> bool:
        """Tell whether a host needs more pages. If not, call `later` when it does."""

    def taker(self, sitemap: Sitemap, file: File) -> Taker: ...

    async def ended(self) -> None:
        """Hear that nothing is left to try, but for what is postponed."""


class Walk:
    def __init__(self, tools: Tools, origin: Origin, route: Route, consumer: Consumer) -> None:
        self._tools = tools
        self._origin = origin
        self._route = route
        self._consumer = consumer
        self._scope = Scope(origin.host, tools.domains)
        self._discovery = Discovery(tools.site_rules, tools.options, self._scope, origin, route)
        self._pending = Pending(tools.spool, origin.url)
        self._steps = self._indexes = self._sitemaps = 0
        self.tally = Tally(tools.stats, origin.url)
        # What a passing cause kept from being read, with that cause.
        self.postponed: dict[Origin | Sitemap, str] = {}
        self.has_ended = False
        self._may_guess = True

    @property
    def has_answer(self) -> bool:
        return self._discovery.has_answer

    @property
    def is_whole(self) -> bool:
        return self.tally.is_whole and self.has_answer and not self.postponed

    def add_folder(self, folder: str) -> bool:
        """Look for sitemaps on behalf of a start page too, and tell whether that is new."""
        if is_new := self._discovery.add_folder(folder):
            self.has_ended = False
        return is_new

    def add_link(self, url: str) -> bool:
        """Try a sitemap that a start page links to, and tell whether that is new."""
        if is_new := self._discovery.add_link(url):
            self.has_ended = False
        return is_new

    def try_again(self) -> None:
        postponed, self.postponed, self.has_ended = self.postponed, {}, False
        self._may_guess = True
        for each in postponed:
            if isinstance(each, Origin):
                self._discovery.ask_again(each)
            else:
                self._pending.add([each])
        self.go_on()

    def explain_nothing(self) -> str | None:
        causes = "; ".join(list(self.postponed.values())[:5])
        return causes or self.tally.explain_nothing(has_named=self._discovery.has_named)

    def go_on(self) -> None:
        """Start whatever can start."""
        if self._tools.engine.is_closing or self.has_ended:
            return
        pending = self._pending
        while origin := self._discovery.next_origin():
            self._start(self._discover(origin))
        for origin in list(pending.sizes):
            while origin in pending.sizes and pending.has_room(origin) and self._wants(origin):
                self._start_visit(pending.pop(origin))
        if self._steps or pending.sizes:
            return
        if self._may_guess and (guess := self._discovery.next_guess()):
            self._start_visit(guess)
        else:
            self.has_ended = True
            self._tools.tasks.start(self._consumer.ended())

    def _wants(self, origin: Origin) -> bool:
        # A sitemap is taken to list pages of its own host, unless that is such as a CDN.
        host = origin.host if self._scope.has_pages_on(origin.host) else self._origin.host
        # Those of `sitemap_urls` may be of any site, and so wait for none.
        is_given = self._sitemaps < len(self._tools.options.urls_by_origin.get(origin, ()))
        return is_given or self._consumer.wants(host, self.go_on)

    def _start(self, step: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await step
            finally:
                self._steps -= 1
                self.go_on()

        self._steps += 1
        self._tools.tasks.start(run())

    def _start_visit(self, sitemap: Sitemap) -> None:
        origin = origin_of(sitemap.url)
        assert origin
        self._sitemaps += 1
        self._pending.under_way[origin] += 1
        self._start(self._visit(sitemap, origin))

    async def _discover(self, origin: Origin) -> None:
        try:
            async with self._tools.transfers.place():
                roots = await self._discovery.named(origin)
            for root in roots:
                if root_origin := origin_of(root.url):
                    self._scope.sitemap_hosts.add(root_origin.host)
                else:
                    self.tally.skip("not_http")
            self._pending.add([root for root in roots if origin_of(root.url)])
        except Exception as error:
            self._discovery.give_up(origin)
            if is_passing(error):
                self.postponed[origin] = cause_of(error)
            else:
                self.tally.fail(printable(cause_of(error)))

    async def _visit(self, sitemap: Sitemap, origin: Origin) -> None:
        claimed: list[str] = []
        is_alive = False
        try:
            if self._claim(sitemap, sitemap.url, claimed):
                with self._pending.watching(origin, self.go_on) as stalled:
                    file = await self._tools.downloads.get(sitemap.url, self._route, stalled)
                try:
                    is_new = file.url == sitemap.url or self._claim(sitemap, file.url, claimed)
                    is_alive = is_new and await self._read(sitemap, file)
                finally:
                    self._tools.spool.drop_body(file.body)
        except Exception as error:
            self._failed(sitemap, error)
        finally:
            self._pending.under_way[origin] -= 1
        for url in claimed:
            if sitemap in self.postponed:
                self._tools.seen.give_back(self._scope.site, url)
            elif not is_alive:
                self._tools.seen.note_dead(self._scope.site, url)
        self._keep_within_limits(sitemap)

    def _claim(self, sitemap: Sitemap, url: str, claimed: list[str]) -> bool:
        if (met := self._tools.seen.claim(self._scope.site, url)) is None:
            claimed.append(url)
        elif met is not Met.DEAD:
            self._answered(sitemap)
            self.tally.repeated(is_from_earlier_run=met is Met.DONE)
        if met is Met.ALIVE and sitemap.depth and self._tools.is_new(self._scope.site, "repeats"):
            logger.info("The sitemap %s is listed again. Each is read once.", printable(url))
        return met is None

    async def _read(self, sitemap: Sitemap, file: File) -> bool:
        self.tally.count("read")
        if final := origin_of(file.url):
            self._scope.sitemap_hosts.add(final.host)
        taker, is_done = self._consumer.taker(sitemap, file), False
        reading = Reading(
            self._tools, self._scope, self.tally, sitemap, file, taker, self._add_children
        )
        try:
            if is_sitemap := await reading.run():
                self._answered(sitemap)
            is_done = is_sitemap and reading.has_entries and not reading.is_index
        finally:
            taker.close(is_done=is_done)
        self._indexes += reading.is_index
        if not reading.has_entries:
            is_miss = sitemap.is_guess and not is_sitemap
            faults = self.tally.missed_guesses if is_miss else self.tally.faults
            faults.append(f"{printable(file.url)} gives no entries")
        return is_sitemap

    def _answered(self, sitemap: Sitemap) -> None:
        if not sitemap.depth:
            self._discovery.answered(sitemap)

    def _add_children(self, children: list[Sitemap]) -> None:
        if children and children[0].depth > MAX_DEPTH:
            explanation = f"nested more than {MAX_DEPTH} indexes deep"
            self.tally.skip_loudly("too_deep", children[0].url, explanation, len(children))
            self.tally.is_whole = False
        else:
            self._pending.add(children)

    def _keep_within_limits(self, last: Sitemap) -> None:
        is_past = self._indexes > MAX_INDEXES or self._sitemaps >= MAX_SITEMAPS
        if is_past and (dropped := self._pending.clear()):
            explanation = f"past the limit of {MAX_INDEXES} indexes or {MAX_SITEMAPS} sitemaps"
            self.tally.skip_loudly("too_many", f"those after {last.url}", explanation, dropped)
            self.tally.is_whole = False

    def _failed(self, sitemap: Sitemap, error: Exception) -> None:
        cause = cause_of(error)
        fault = printable(f"{sitemap.url[:300]} was not read ({cause})")
        if is_passing(error, is_in_index=sitemap.depth > 0) or self._tools.engine.is_closing:
            self.postponed[sitemap] = fault
            # A line that answers 502 may as well be dead.
            self._may_guess &= isinstance(error, BadStatus) and not sitemap.is_guess
        elif sitemap.is_guess:
            self.tally.missed_guesses.append(fault)
            self.tally.is_whole &= is_absent(error)
        else:
            self.tally.fail(fault)
            self.tally.count("failed")
            logger.warning("The sitemap %s.", fault)
