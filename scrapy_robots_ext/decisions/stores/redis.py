"""A store for jobs on many machines, on the Redis server's clock."""

import time
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .base import SCHEMA_VERSION, Change, StoreError, T, check_version

_PREFIX = "scrapy-robots-ext:"
_TIMEOUT = 2.0
_READ = """
local time = redis.call('TIME')
return {redis.call('GET', KEYS[1]) or '', time[1], time[2]}
"""
_SET_IF_UNCHANGED = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1
"""


class RedisStore:
    def __init__(self, address: str) -> None:
        try:
            # One connection and no retries: a restart may lose turns, so it must be seen.
            pool = redis.ConnectionPool.from_url(
                address,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
                retry=Retry(NoBackoff(), 0),
                decode_responses=True,
            )
            self._connection: Any = pool.make_connection()
        except (TypeError, ValueError):
            # redis-py's own message may quote a part of the password.
            raise StoreError("the address is not a valid Redis URL") from None
        self._failed_at = float("-inf")
        self._error = ""
        self._command("SET", f"{_PREFIX}version", SCHEMA_VERSION, "NX")
        check_version(self.read("version")[0])

    def read(self, key: str) -> tuple[str | None, float]:
        value, seconds, microseconds = self._command("EVAL", _READ, 1, _PREFIX + key)
        return value or None, int(seconds) + int(microseconds) / 1e6

    def update(self, key: str, change: Change[T]) -> T:
        while True:
            value, now = self.read(key)
            row, result = change(value, now)
            arguments = value or "", row.value, max(1, round(row.life * 1000))
            if self._command("EVAL", _SET_IF_UNCHANGED, 1, _PREFIX + key, *arguments):
                return result

    def close(self) -> None:
        self._connection.disconnect()

    def _command(self, *words: object) -> Any:
        # Calls queued behind a time-out fail with it, rather than each in its own time.
        if time.monotonic() < self._failed_at + 0.1:
            raise StoreError(self._error)
        try:
            self._connection.send_command(*words)
            return self._connection.read_response()
        except redis.RedisError as error:
            self._connection.disconnect()
            self._failed_at, self._error = time.monotonic(), str(error)
            raise StoreError(self._error) from None
