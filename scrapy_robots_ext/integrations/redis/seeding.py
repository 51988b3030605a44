"""Has one worker seed each origin, and another go on where that one stopped or died."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from scrapy import Spider, signals
from scrapy_redis.spiders import RedisMixin

from ...compat.engine import Engine
from ...fetch.route import Route
from ...loop import Alarm, Worker, sleep
from ...sitemaps.hooks import SeedingHooks, SeedingListener
from .claims import Claims, Visit
from .link import Link

_VISIT_EVERY = 1.0


class SharedSeeding(SeedingListener):
    """The heir reads the sitemaps again, and the duplicate filter stops what was seeded."""

    def __init__(
        self,
        spider: Spider,
        seeding: SeedingHooks,
        claims: Claims,
        serializer: Any,
        link: Link,
        engine: Engine,
        now: Callable[[], float],
    ) -> None:
        self._takes_pushed_urls = isinstance(spider, RedisMixin)
        self._seeding = seeding
        self._claims = claims
        self._serializer = serializer
        self._link = link
        self._engine = engine
        self._now = now
        self._thread = Worker("robots-claims")
        self._alarm = Alarm(now, self._visit)
        self._own: set[str] = set()
        # Each with how many requests must have reached Redis for its seeds to be among them.
        self._seeded: dict[str, int] = {}
        self._may_others_seed = True
        seeding.claim = self._claim
        seeding.listeners.append(self)
        spider.crawler.signals.connect(self._started, signals.engine_started)

    def seeded(self, origin: str) -> None:
        self._own.discard(origin)
        self._seeded[origin] = self._link.posted

    def go_on(self) -> bool:
        # Two workers that both have origins which cannot be read must not wait for each other.
        return self._may_others_seed and not self._own

    def finish(self) -> bool:
        return False

    def close(self) -> None:
        self._alarm.cancel()

    async def leave(self, reason: str) -> None:
        """Hand over what is unfinished. If that fails, it passes on as after a kill."""
        with suppress(Exception):
            await self._thread.result(partial(self._claims.visit, self._stored(), is_leaving=True))
            if reason == "finished" and not self._takes_pushed_urls:
                # As with a JOBDIR, the next run of a finished job reads the sitemaps afresh.
                await self._thread.result(self._claims.forget_seeded)
        self._thread.close()

    async def _claim(self, origin: str, route: Route) -> bool:
        claim = partial(self._claims.claim, origin, self._serializer.dumps(route))
        while origin not in self._seeded:
            # The queue reports an outage.
            with suppress(Exception):
                if await self._thread.result(claim):
                    self._own.add(origin)
                    return True
                self._may_others_seed = True
                return False
            if self._engine.is_closing:
                break
            await sleep(_VISIT_EVERY)
        return False

    def _started(self) -> None:
        self._alarm.set(0)

    def _stored(self) -> list[str]:
        return [origin for origin, posted in self._seeded.items() if self._link.has_stored(posted)]

    def _visit(self) -> None:
        if not self._engine.is_closing:
            stored = self._stored()
            self._thread.run(partial(self._claims.visit, stored), partial(self._visited, stored))

    def _visited(self, stored: list[str], visit: Visit | Exception) -> None:
        if self._engine.is_closing:
            return
        self._alarm.set(self._now() + _VISIT_EVERY)
        if isinstance(visit, Exception):
            return
        for origin in stored:
            self._seeded.pop(origin, None)
        for origin, route in visit.own.items():
            if origin not in self._own and origin not in self._seeded:
                self._seeding.resume(origin, self._serializer.loads(route))
        if self._may_others_seed != visit.are_others_seeding:
            self._may_others_seed = visit.are_others_seeding
            self._engine.wake()
