"""A store for jobs on many machines, on the Redis server's clock."""

import json
from collections.abc import Collection, Mapping
from math import ceil
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .backends import SCHEMA_VERSION, Row, Snapshot, StoreError, check_version

_PREFIX = "scrapy-robots-ext:"
_TIMEOUT = 2.0
# The notes: a counter, and by name each one's number, time of expiry and value.
_NOTE_KEYS = [f"{_PREFIX}notes {part}" for part in ("counter", "order", "expiry", "values")]
_NAMES = """
local counter, order, expiry, values = unpack(KEYS, 1, 4)
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
"""
_READ = f"""{_NAMES}
local rows, notes = {{}}, {{}}
for i = 5, #KEYS do rows[i - 4] = redis.call('GET', KEYS[i]) or '' end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', order, '(' .. ARGV[1], '+inf')) do
  if tonumber(redis.call('ZSCORE', expiry, name) or 0) > now then
    notes[#notes + 1] = redis.call('HGET', values, name) or ''
  end
end
return cjson.encode({{rows, notes, redis.call('GET', counter) or '0', time[1], time[2]}})
"""
# A full Redis refuses only a script's first write. Turns are small and expire, and without them
# no queued request of a paced site could leave it.
_EVEN_IF_FULL = "redis.call('ZREM', order, '')"
_SET_VERSION = f"{_NAMES}{_EVEN_IF_FULL} redis.call('SET', KEYS[5], ARGV[1], 'NX')"
_WRITE = f"""{_NAMES}{_EVEN_IF_FULL}
local conflicts, notes = {{}}, cjson.decode(ARGV[2])
for i, row in ipairs(cjson.decode(ARGV[1])) do
  if (redis.call('GET', KEYS[i + 4]) or '') == row[1] then
    redis.call('SET', KEYS[i + 4], row[2], 'PX', row[3])
  else
    conflicts[#conflicts + 1] = i - 1
  end
end
for _, note in ipairs(notes) do
  redis.call('ZADD', order, redis.call('INCR', counter), note[1])
  redis.call('ZADD', expiry, now + note[3], note[1])
  redis.call('HSET', values, note[1], note[2])
end
if #notes > 0 then
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', expiry, 0, now, 'LIMIT', 0, #notes + 100)) do
    redis.call('ZREM', order, name)
    redis.call('ZREM', expiry, name)
    redis.call('HDEL', values, name)
  end
  local last = redis.call('ZRANGE', expiry, -1, -1, 'WITHSCORES')[2] or now
  for i = 2, 4 do redis.call('EXPIREAT', KEYS[i], math.ceil(last)) end
end
return conflicts
"""


class RedisStore:
    """Makes one connection of its own, to wherever the pool's connections go."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        # No retries: a restart may lose turns, so it must be seen.
        options = pool.connection_kwargs | {
            "socket_timeout": _TIMEOUT,
            "socket_connect_timeout": _TIMEOUT,
            "retry": Retry(NoBackoff(), 0),
            "health_check_interval": 0,
            "decode_responses": True,
            "encoding": "utf-8",
            "encoding_errors": "replace",
        }
        self._connection: Any = pool.connection_class(**options)
        try:
            if version := self._command("GET", f"{_PREFIX}version"):
                check_version(version)
            else:
                self._run(_SET_VERSION, ["version"], SCHEMA_VERSION)
        except StoreError:
            self.close()
            raise

    @classmethod
    def from_url(cls, address: str) -> Self:
        try:
            return cls(redis.ConnectionPool.from_url(address))
        except (TypeError, ValueError):
            # redis-py's own message may quote a part of the password.
            raise StoreError("the address is not a valid Redis URL") from None

    def read(self, keys: Collection[str], cursor: int) -> Snapshot:
        rows, notes, last, seconds, microseconds = json.loads(self._run(_READ, keys, cursor))
        values = {key: value for key, value in zip(keys, rows, strict=True) if value}
        return Snapshot(values, int(seconds) + int(microseconds) / 1e6, list(notes), int(last))

    def write(
        self, rows: Mapping[str, Row], seen: Mapping[str, str], notes: Mapping[str, Row]
    ) -> set[str]:
        keys = list(rows)
        swaps = [
            (seen.get(key, ""), value, str(ceil(ttl * 1000))) for key, (value, ttl) in rows.items()
        ]
        posts = [(name, *note) for name, note in notes.items()]
        return {keys[i] for i in self._run(_WRITE, keys, json.dumps(swaps), json.dumps(posts))}

    def keys(self, prefix: str) -> list[str]:
        found: list[str] = []
        cursor = None
        while cursor != "0":
            pattern = f"{_PREFIX}{prefix}*"
            cursor, keys = self._command("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 10_000)
            found += (key.removeprefix(_PREFIX) for key in keys)
        return found

    def close(self) -> None:
        self._connection.disconnect()

    def _run(self, script: str, keys: Collection[str], *arguments: object) -> Any:
        names = [*_NOTE_KEYS, *(_PREFIX + key for key in keys)]
        return self._command("EVAL", script, len(names), *names, *arguments)

    def _command(self, *words: object) -> Any:
        try:
            # Only this asks Sentinel for the address. Sending would dial an old one, or localhost.
            self._connection.connect()
            self._connection.send_command(*words)
            return self._connection.read_response()
        except redis.RedisError as error:
            # Also after a refusal: the name may lead to a new primary by now.
            self._connection.disconnect()
            raise StoreError(str(error).partition(" script: ")[0]) from None
