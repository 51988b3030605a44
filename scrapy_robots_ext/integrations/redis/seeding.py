"""Has one worker seed each origin, and another go on where that one stopped or died.

The claims are a stored format:

KEY:robots:claims       Origins by when they may be seeded again: never, while one is under way.
KEY:robots:seeds:ID     The origins that a worker is seeding, each with what another would need.
KEY:robots:seeders      Those workers, by the time at which each is taken for dead.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from scrapy import Spider, signals
from scrapy_redis.spiders import RedisMixin

from ...compat.engine import Engine
from ...fetch.route import Route
from ...loop import Alarm, Worker, sleep
from ...sitemaps.hooks import SeedingHooks, SeedingListener
from .client import QueueClient
from .lanes import Data

# The seconds for which a worker may be silent, and for which an origin stays seeded.
DEAD_AFTER = 15
_SEEDED_FOR = 86400
_HEARTBEAT_INTERVAL = 1.0

_CLAIM_KEYS = """
local prefix, worker = KEYS[1] .. ':robots:', ARGV[1]
local claims, seeders, own = prefix .. 'claims', prefix .. 'seeders', prefix .. 'seeds:' .. worker
local now = tonumber(redis.call('TIME')[1])
local alive_until = now + ARGV[2]
"""
_CLAIM = """
if redis.call('HEXISTS', own, ARGV[3]) == 1 then return 1 end
redis.call('ZREMRANGEBYSCORE', claims, '-inf', now)
if redis.call('ZADD', claims, 'NX', '+inf', ARGV[3]) == 0 then return 0 end
redis.call('HSET', own, ARGV[3], ARGV[4])
redis.call('ZADD', seeders, alive_until, worker)
return 1
"""
_HEARTBEAT = """
local is_leaving, lists_own = ARGV[2] == '0', ARGV[4] == '1'
for at = 5, #ARGV do
  redis.call('HDEL', own, ARGV[at])
  redis.call('ZADD', claims, 'XX', now + ARGV[3], ARGV[at])
end
redis.call('ZREM', seeders, worker)
local gone = redis.call('ZRANGEBYSCORE', seeders, '-inf', now, 'LIMIT', 0, 1)[1]
if gone and not is_leaving then
  local left = redis.call('HGETALL', prefix .. 'seeds:' .. gone)
  for at = 1, #left, 2 do redis.call('HSET', own, left[at], left[at + 1]) end
  redis.call('UNLINK', prefix .. 'seeds:' .. gone)
  redis.call('ZREM', seeders, gone)
  lists_own = true
end
local others = redis.call('ZCARD', seeders)
if redis.call('EXISTS', own) == 1 then redis.call('ZADD', seeders, alive_until, worker) end
return {others, lists_own and redis.call('HGETALL', own) or {}}
"""


class HeartbeatResult(NamedTuple):
    """What a heartbeat has found."""

    are_others_seeding: bool
    # Origins that are this worker's, with their routes. All that it has taken over are here.
    own: dict[str, Data]


class SeedingClaims:
    """One worker's access to the claims. Every call blocks."""

    def __init__(self, server: Any, key: str, worker: str) -> None:
        self._server = server
        self._key = key
        self._worker = worker
        self._claim = server.register_script(_CLAIM_KEYS + _CLAIM)
        self._heartbeat = server.register_script(_CLAIM_KEYS + _HEARTBEAT)
        self._has_missed_result = False

    def claim(self, origin: str, route: Data) -> bool:
        """Tell whether the origin is this worker's to seed. Asking again gives the same."""
        return bool(self._claim([self._key], [self._worker, DEAD_AFTER, origin, route]))

    def heartbeat(self, seeded: Sequence[str], *, is_leaving: bool = False) -> HeartbeatResult:
        """Show that this worker lives, and take over the origins of one that has gone."""
        lists_own, self._has_missed_result = self._has_missed_result, True
        arguments = self._worker, 0 if is_leaving else DEAD_AFTER, _SEEDED_FOR, int(lists_own)
        others, own = self._heartbeat([self._key], [*arguments, *seeded])
        self._has_missed_result = False
        origins = (self._server.get_encoder().decode(each, force=True) for each in own[::2])
        return HeartbeatResult(others > 0, dict(zip(origins, own[1::2], strict=True)))

    def forget_seeded(self) -> None:
        self._server.zremrangebyscore(f"{self._key}:robots:claims", "-inf", "(+inf")


class SharedSeeding(SeedingListener):
    """Claims each origin before it is seeded, and takes over those of workers that have gone.

    It then reads their sitemaps again, and the duplicate filter stops what was seeded.
    """

    def __init__(
        self,
        spider: Spider,
        seeding: SeedingHooks,
        claims: SeedingClaims,
        serializer: Any,
        client: QueueClient,
        engine: Engine,
        now: Callable[[], float],
    ) -> None:
        self._takes_pushed_urls = isinstance(spider, RedisMixin)
        self._seeding = seeding
        self._claims = claims
        self._serializer = serializer
        self._client = client
        self._engine = engine
        self._now = now
        self._thread = Worker("robots-claims")
        self._alarm = Alarm(now, self._heartbeat)
        self._own: set[str] = set()
        # Each with how many requests must have reached Redis for its seeds to be among them.
        self._seeded: dict[str, int] = {}
        self._may_others_seed = True
        seeding.claim = self._claim
        seeding.listeners.append(self)
        spider.crawler.signals.connect(self._started, signals.engine_started)

    def seeded(self, origin: str) -> None:
        self._own.discard(origin)
        self._seeded[origin] = self._client.submitted

    def continue_work(self) -> bool:
        # Two workers that both have origins which cannot be read must not wait for each other.
        return self._may_others_seed and not self._own

    def finish(self) -> bool:
        return False

    def close(self) -> None:
        self._alarm.cancel()

    async def leave(self, reason: str) -> None:
        """Hand over what is unfinished. If that fails, it passes on as after a kill."""
        with suppress(Exception):
            await self._thread.result(
                partial(self._claims.heartbeat, self._stored(), is_leaving=True)
            )
            # As with a JOBDIR, the next run of a finished job reads the sitemaps afresh. With a
            # history, every run does.
            if (reason == "finished" and not self._takes_pushed_urls) or self._seeding.is_listed:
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
            await sleep(_HEARTBEAT_INTERVAL)
        return False

    def _started(self) -> None:
        self._alarm.set(0)

    def _stored(self) -> list[str]:
        return [
            origin
            for origin, submitted in self._seeded.items()
            if self._client.has_stored(submitted)
        ]

    def _heartbeat(self) -> None:
        if not self._engine.is_closing:
            stored = self._stored()
            self._thread.run(
                partial(self._claims.heartbeat, stored), partial(self._on_heartbeat, stored)
            )

    def _on_heartbeat(self, stored: list[str], heartbeat: HeartbeatResult | Exception) -> None:
        if self._engine.is_closing:
            return
        self._alarm.set(self._now() + _HEARTBEAT_INTERVAL)
        if isinstance(heartbeat, Exception):
            return
        for origin in stored:
            self._seeded.pop(origin, None)
        for origin, route in heartbeat.own.items():
            if origin not in self._own and origin not in self._seeded:
                self._seeding.resume(origin, self._serializer.loads(route))
        if self._may_others_seed != heartbeat.are_others_seeding:
            self._may_others_seed = heartbeat.are_others_seeding
            self._engine.wake()
