"""Which worker seeds which origin: a stored format. Every call here blocks.

KEY:robots:claims       Origins by when they may be seeded again: never, while one is under way.
KEY:robots:seeds:ID     The origins that a worker is seeding, each with what another would need.
KEY:robots:seeders      Those workers, by the time at which each is taken for dead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .layout import Data

# The seconds for which a worker may be silent, and for which an origin stays seeded.
SILENCE = 15
_SEEDED_FOR = 86400

_NAMES = """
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
_VISIT = """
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


class Visit(NamedTuple):
    are_others_seeding: bool
    # Origins that are this worker's, with their routes. All that it has taken over are here.
    own: dict[str, Data]


class Claims:
    def __init__(self, server: Any, key: str, worker: str) -> None:
        self._server = server
        self._key = key
        self._worker = worker
        self._claim = server.register_script(_NAMES + _CLAIM)
        self._visit = server.register_script(_NAMES + _VISIT)
        self._has_missed_answer = False

    def claim(self, origin: str, route: Data) -> bool:
        """Tell whether the origin is this worker's to seed. Asking again gives the same."""
        return bool(self._claim([self._key], [self._worker, SILENCE, origin, route]))

    def visit(self, seeded: Sequence[str], *, is_leaving: bool = False) -> Visit:
        """Show that this worker lives, and take over the origins of one that has gone."""
        lists_own, self._has_missed_answer = self._has_missed_answer, True
        arguments = self._worker, 0 if is_leaving else SILENCE, _SEEDED_FOR, int(lists_own)
        others, own = self._visit([self._key], [*arguments, *seeded])
        self._has_missed_answer = False
        origins = (self._server.get_encoder().decode(each, force=True) for each in own[::2])
        return Visit(others > 0, dict(zip(origins, own[1::2], strict=True)))

    def forget_seeded(self) -> None:
        self._server.zremrangebyscore(f"{self._key}:robots:claims", "-inf", "(+inf")
