"""Gets each origin's robots.txt: from an override, the store, the site or the HTTP cache."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import TextResponse

from ...decisions.board import StoredFile
from ...decisions.holds import Hold
from ...decisions.outcomes import Answer, Copy, Failure, Source
from ...decisions.policy import Target
from ...formats.text import printable
from ...formats.urls import Origin
from ..internals import ROBOTS_PARSED
from ..loop import spawn
from ..parser import RobotsParser
from .http import RobotsHttp
from .identity import Route, route_of
from .shared_files import SharedFiles

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

_AT_ONCE = 64
# A fetch that is pending for longer stops counting, so hung servers block no others.
_COUNTS_FOR = 2.0
# Larger files are parsed off the event loop.
_LARGE = 128 * 1024


class Fetcher:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self.http = RobotsHttp(state.crawler, state.engine, state.config.timeout)
        self._shared = SharedFiles(state)
        self._at_once = max(_AT_ONCE, state.crawler.settings.getint("CONCURRENT_REQUESTS"))
        # A copy keeps only its records, and `scrapy robots lint` needs every line.
        self.on_body: Callable[[bytes], None] | None = None
        self._counted_until: dict[Origin, float] = {}

    def has_room(self) -> bool:
        while self._counted_until and self.room_at() <= self._state.clock.now():
            del self._counted_until[next(iter(self._counted_until))]
        return len(self._counted_until) < self._at_once

    def room_at(self) -> float:
        return next(iter(self._counted_until.values()), 0.0)

    def start(self, target: Target, trigger: Request) -> Hold | None:
        """Start a fetch, and return what holds the target meanwhile."""
        state = self._state
        state.origins.start_fetch(target.origin)
        if not state.engine.is_closing:
            self._counted_until[target.origin] = state.clock.now() + _COUNTS_FOR
            spawn(self._run(target, trigger, route_of(trigger)))
        return state.policy.file_hold(target)[0]

    async def _run(self, target: Target, trigger: Request, route: Route) -> None:
        state, origin = self._state, target.origin
        try:
            await self._update(target, trigger, route)
        except Exception as error:
            # Whatever went wrong, the origin must not be left fetching for ever.
            logger.exception("Could not get the robots.txt of %s", printable(origin.url))
            state.origins.fail(origin, Failure(printable(repr(error))))
        self._counted_until.pop(origin, None)
        state.changed(origin.host)

    async def _update(self, target: Target, trigger: Request, route: Route) -> None:
        state, origin = self._state, target.origin
        url = f"{origin.url}/robots.txt"
        via, outcome, stored = await self._get(origin, url, route)
        if state.engine.is_closing:
            return
        if isinstance(outcome, Answer):
            outcome = state.origins.screen(origin, outcome, is_stored=stored is not None)
        if isinstance(outcome, Answer):
            copy = await self._adopt(target, trigger, outcome, via)
            state.origins.succeed(origin, copy, stored.age if stored and via == "store" else 0.0)
            return
        old = None
        if not state.origins[origin].copy:
            if stored:
                old = await self._adopt(target, trigger, stored.answer, "store")
            elif state.engine.cache and via == "site":
                cached = await self.http.get(url, route, replay=True)
                if isinstance(cached, Answer) and cached.is_good:
                    old = await self._adopt(target, trigger, cached, "cache")
        is_first = state.origins[origin].failure is None
        state.origins.fail(origin, outcome, state.pacer.paused_until(origin.host), old)
        state.reporter.fetch_failed(origin, outcome, is_first=is_first)

    async def _get(
        self, origin: Origin, url: str, route: Route
    ) -> tuple[str, Answer | Failure, StoredFile | None]:
        """Return where the outcome came from, the outcome, and the store's file of any age."""
        state = self._state
        if (text := state.config.overrides.get(origin.host)) is not None:
            return "override", Answer(Source.OVERRIDE, 200, url, text.encode()), None
        if state.engine.cache and state.engine.cache.is_offline:
            return "cache", await self.http.get(url, route, replay=True), None
        stored = await self._shared.load_or_claim(url)
        if stored and self._shared.is_fresh(stored):
            return "store", stored.answer, stored
        outcome = await self.http.get(url, route)
        self._shared.end_claim(url, outcome)
        return "site", outcome, stored

    async def _adopt(self, target: Target, trigger: Request, answer: Answer, via: str) -> Copy:
        def parse() -> Copy:
            copy = Copy.of(answer)
            copy.robots.for_agent(target.token)
            return copy

        state = self._state
        copy = await state.parser_thread.result(parse) if len(answer.body) > _LARGE else parse()
        state.reporter.fetched(target.origin, copy, answer.body, via)
        if self.on_body:
            self.on_body(answer.body)
        if ROBOTS_PARSED:
            await state.crawler.signals.send_catch_log_async(
                ROBOTS_PARSED,
                robotparser=RobotsParser(copy.robots),
                request=trigger,
                response=TextResponse(
                    answer.url, answer.status, body=answer.body, encoding="utf-8"
                ),
            )
        return copy
