"""Gets each origin's robots.txt: from an override, the store, the site or the HTTP cache."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from scrapy import Request
from scrapy.http import TextResponse

from ...decisions.board import StoredFile
from ...decisions.outcomes import Copy, Failure, Source
from ...decisions.policy import Target
from ...formats.text import printable
from ...formats.urls import Origin
from ..internals import ROBOTS_PARSED
from ..loop import sleep, spawn, wait_for
from ..parser import RobotsParser
from .http import Answer, RobotsHttp
from .identity import Route, route_of

if TYPE_CHECKING:
    from .state import CrawlState

logger = logging.getLogger(__name__)

T = TypeVar("T")

_AT_ONCE = 64
# A fetch that is pending for longer stops counting, so hung servers block no others.
_COUNTS_FOR = 2.0
# Larger files are parsed off the event loop.
_LARGE = 128 * 1024


class Fetcher:
    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        self.http = RobotsHttp(state.crawler, state.engine, state.config.timeout)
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

    def start(self, target: Target, trigger: Request) -> None:
        self._state.origins.start_fetch(target.origin)
        self._counted_until[target.origin] = self._state.clock.now() + _COUNTS_FOR
        spawn(self._run(target, trigger, route_of(trigger)))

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
        url, cache = f"{origin.url}/robots.txt", state.engine.cache
        stored, age = None, 0.0
        outcome: Answer | Failure
        if (text := state.config.overrides.get(origin.host)) is not None:
            via, outcome = "override", Answer(Source.OVERRIDE, 200, url, text.encode())
        elif cache and cache.is_offline:
            via, outcome = "cache", await self.http.get(url, route, replay=True)
        elif self._is_fresh(stored := await self._load_or_claim(url)):
            assert stored
            via, outcome, age = "store", Answer(*stored[:4]), stored.age
        else:
            via, outcome = "site", await self.http.get(url, route)
            self._share(url, outcome)
        if state.engine.is_closing:
            return
        has_good_copy = stored or state.origins.has_good_copy(origin)
        if isinstance(outcome, Answer) and outcome.source is Source.FORBIDDEN and has_good_copy:
            outcome = Failure(f"HTTP {outcome.status}", outcome.status)
        if isinstance(outcome, Answer):
            state.origins.succeed(origin, await self._adopt(target, trigger, outcome, via), age)
            return
        old = None
        if not state.origins[origin].copy:
            if stored:
                old = await self._adopt(target, trigger, Answer(*stored[:4]), "store")
            elif cache and via == "site":
                cached = await self.http.get(url, route, replay=True)
                if isinstance(cached, Answer) and cached.source is not Source.FORBIDDEN:
                    old = await self._adopt(target, trigger, cached, "cache")
        is_first = state.origins[origin].failure is None
        state.origins.fail(origin, outcome, state.pacer.paused_until(origin.host), old)
        state.reporter.fetch_failed(origin, outcome, is_first=is_first)

    async def _adopt(self, target: Target, trigger: Request, answer: Answer, via: str) -> Copy:
        def parse() -> Copy:
            copy = Copy.of(*answer)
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

    def _is_fresh(self, stored: StoredFile | None) -> bool:
        return stored is not None and stored.age < self._state.config.cache_ttl

    async def _load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once it is this job's turn to fetch it."""
        state = self._state
        if not state.shares_files:
            return None
        deadline = state.clock.now() + state.config.timeout
        load = partial(state.board.load_file, url)
        while not self._is_fresh(stored := await self._ask_store(load)):
            wait = await self._ask_store(partial(state.board.take, url, 0.0))
            if not wait or state.clock.now() > deadline:
                # Another job may have finished between the two calls.
                if self._is_fresh(stored := await self._ask_store(load)):
                    self._share(url, None)
                break
            await sleep(max(wait, 0.05))
        return stored

    def _share(self, url: str, outcome: Answer | Failure | None) -> None:
        state = self._state
        if state.shares_files and not state.leases.is_down:
            if isinstance(outcome, Answer) and outcome.source is not Source.FORBIDDEN:
                state.leases.call(partial(state.board.save_file, url, *outcome))
            state.leases.call(partial(state.board.give_back, url, None))

    async def _ask_store(self, work: Callable[[], T]) -> T | None:
        if self._state.leases.is_down or self._state.engine.is_closing:
            return None
        result: T | None = await wait_for(partial(self._state.leases.call, work))
        return result
