"""The queue's keys and scripts in Redis: a stored format. Every call here blocks.

Beside scrapy-redis's own sorted set at KEY, which is drained, there are:

KEY:robots:state        A hash: `version`, `size`, `count` (numbers each change) and `epoch`.
KEY:robots:lane:NAME    Requests as scrapy-redis serialises them. The score is minus the
                        priority, as there, plus a fraction that keeps their order of arrival.
KEY:robots:changes      Each lane by its latest change, so that a worker reads only what is new.
KEY:robots:emptied      Those of them that are empty, of which only the latest are kept.
KEY:robots:working      The workers with pages under way, by when each is taken for dead.
KEY:robots:worker:ID    A worker's latest exchange, so that repeating it does nothing twice.

The keys for seeding are in `seeding.py`.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import floor
from typing import Any, NamedTuple

from ...policy.config import SettingError

VERSION = 1
# The most changed lanes, and requests of the plain queue, that one exchange brings.
_PAGE = 200

# Text where REDIS_DECODE_RESPONSES is set.
Data = bytes | str

# A push's condition is empty, or one of these.
# Only if the fingerprint that follows is new to the duplicate filter.
UNSEEN = b"u"
# Only if the request is still in scrapy-redis's plain queue, which it then leaves.
FROM_PLAIN = b"p"
# It was taken but not used, and gets its old place again.
GIVEN_BACK = b"b"

_NAMES = """
local plain = KEYS[1]
local prefix = plain .. ':robots:'
local state, changes, emptied = prefix .. 'state', prefix .. 'changes', prefix .. 'emptied'
local working = prefix .. 'working'
local function key_of(lane) return prefix .. 'lane:' .. lane end
"""
_SIZE = """
local known = redis.call('HMGET', state, 'version', 'size')
return {tonumber(known[1]) or 0, (tonumber(known[2]) or 0) + redis.call('ZCARD', plain)}
"""
_CLEAR = """
for _, lane in ipairs(redis.call('ZRANGE', changes, 0, -1)) do
  redis.call('UNLINK', key_of(lane))
end
for _, worker in ipairs(redis.call('ZRANGE', prefix .. 'seeders', 0, -1)) do
  redis.call('UNLINK', prefix .. 'seeds:' .. worker)
end
redis.call('UNLINK', plain, state, changes, emptied, working)
redis.call('UNLINK', prefix .. 'claims', prefix .. 'seeders')
"""
_LEAVE = """
redis.call('ZREM', working, ARGV[1])
redis.call('UNLINK', prefix .. 'worker:' .. ARGV[1])
"""
_EXCHANGE = """
local filter, worker, number = KEYS[2], ARGV[2], tonumber(ARGV[3])
local cursor, page, first_take = tonumber(ARGV[4]), tonumber(ARGV[5]), 8 + 4 * ARGV[7]
local known = redis.call('HMGET', state, 'epoch', 'count')
local epoch, count = known[1] or '', tonumber(known[2]) or 0
local last = redis.call('GET', prefix .. 'worker:' .. worker)
last = last and cmsgpack.unpack(last) or {number = 0, epoch = ''}

-- A full Redis refuses only a script's first write. So find out, then begin with one that it takes.
local is_full = type(redis.pcall('ZADD', working, 'XX', 0, worker)) == 'table'
redis.call('ZREM', working, worker)

local is_repeat = last.number == number
local done = is_repeat and last or {number = number, seen = {}, taken = {}}
done.has_lost = done.has_lost or last.number < number - 1
done.is_reset = done.is_reset or done.has_lost or last.epoch ~= epoch
if done.is_reset then cursor = 0 end
local was_current = cursor == count

-- Push, then take. An exchange that is repeated only reports what it did the first time.
local touched, changed, growth = {}, {}, 0
for at = 8, first_take - 1, 4 do
  local lane, score, data, condition = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]
  local kind = condition:sub(1, 1)
  if is_repeat then
    touched[lane] = true
  elseif kind == 'u' and redis.call('SADD', filter, condition:sub(2)) == 0 then
    done.seen[#done.seen + 1] = (at - 8) / 4
  elseif kind ~= 'p' or redis.call('ZREM', plain, data) == 1 then
    count = count + 1
    if kind ~= 'b' then score = score + count / 2 ^ 42 end
    growth = growth + redis.call('ZADD', key_of(lane), 'NX', score, data)
    touched[lane], changed[lane] = true, true
  end
end
for at = first_take, #ARGV, 2 do
  local lane = ARGV[at]
  local popped = is_repeat and {} or redis.call('ZPOPMIN', key_of(lane), ARGV[at + 1])
  touched[lane] = true
  for each = 1, #popped, 2 do
    done.taken[#done.taken + 1] = {lane, popped[each + 1], popped[each]}
    growth, changed[lane] = growth - 1, true
  end
end

-- Find the lanes that have changed since this worker last read.
local recent = {}
if page > 0 then
  recent = redis.call('ZRANGEBYSCORE', changes, cursor + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, page)
  for at = 1, #recent, 2 do touched[recent[at]], cursor = true, tonumber(recent[at + 1]) end
  was_current = #recent < 2 * page
end

-- Describe each lane, and record our changes for the other workers.
local summaries = {}
for lane in pairs(touched) do
  local first = redis.call('ZRANGE', key_of(lane), 0, 0, 'WITHSCORES')
  local size = redis.call('ZCARD', key_of(lane))
  summaries[#summaries + 1] = {lane, size, first[2] or 0, first[1] or ''}
  if changed[lane] then
    count = count + 1
    redis.call('ZADD', changes, count, lane)
    if first[1] then
      redis.call('ZREM', emptied, lane)
    else
      redis.call('ZADD', emptied, count, lane)
    end
  end
end
if next(changed) then
  for _, lane in ipairs(redis.call('ZRANGE', emptied, 0, -5001)) do
    redis.call('ZREM', emptied, lane)
    redis.call('ZREM', changes, lane)
  end
  if epoch == '' then epoch = worker .. ' ' .. number end
  redis.call('HSET', state, 'version', ARGV[1], 'epoch', epoch, 'count', count)
  redis.call('HINCRBY', state, 'size', growth)
end
done.epoch = epoch
redis.call('SET', prefix .. 'worker:' .. worker, cmsgpack.pack(done), 'EX', 86400)

-- Count the other workers that may still bring requests.
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', working, '-inf', now)
local others = redis.call('ZCARD', working)
if ARGV[6] == '1' then redis.call('ZADD', working, now + 5, worker) end

return {
  was_current and count or cursor, was_current and 0 or 1, others, is_full and 1 or 0,
  done.is_reset and 1 or 0, done.has_lost and 1 or 0, done.seen, done.taken, summaries,
  page > 0 and redis.call('ZRANGE', plain, 0, page - 1) or {},
}
"""


class Push(NamedTuple):
    """A serialised request on its way into a lane."""

    lane: str
    score: float
    data: Data
    condition: bytes = b""


class LaneSummary(NamedTuple):
    """A lane as it stands. Its priority is the first request's, and the lowest goes first."""

    lane: str
    size: int
    priority: int
    first: Data


class ExchangeResult(NamedTuple):
    """What one exchange has brought back."""

    # Lanes have changed that are not among the summaries.
    is_behind: bool
    are_others_working: bool
    # Redis is past its `maxmemory`. It has taken the pushes all the same.
    is_full: bool
    # What the worker knew of the lanes no longer holds: they were flushed, or lost.
    is_reset: bool
    # Redis has forgotten an exchange that it had carried out.
    has_lost: bool
    # The positions of the pushes that the duplicate filter stopped.
    duplicates: list[int]
    # Each as the push that would give it back.
    taken: list[Push]
    summaries: list[LaneSummary]
    # The first requests of the plain queue. They stay there until they are pushed FROM_PLAIN.
    plain: list[Data]


class RedisLanes:
    """One worker's access to the lanes, through a redis-py client and scrapy-redis's key."""

    def __init__(self, server: Any, key: str) -> None:
        self._server = server
        self._key = key
        self._encoder = server.get_encoder()
        self._exchange = server.register_script(_NAMES + _EXCHANGE)
        self._number, self._cursor = 1, 0
        self.worker = uuid.uuid4().hex
        # The set of fingerprints that an UNSEEN push is checked against.
        self.filter_key = key

    def size(self) -> int:
        """Count the queued requests. Raises if a later release has written them."""
        version, size = self._server.eval(_NAMES + _SIZE, 1, self._key)
        if version > VERSION:
            raise SettingError(
                f"The queue {self._key} in Redis was written by a later release of "
                "scrapy-robots-ext. Upgrade this worker, or set another SCHEDULER_QUEUE_KEY."
            )
        return int(size)

    def exchange(
        self, pushes: Sequence[Push], takes: Mapping[str, int], reads: bool, is_working: bool
    ) -> ExchangeResult:
        """Push, then take so many from each lane, then read what else is new, all at once.

        `reads` asks for the lanes that other workers have changed, and for the plain queue.
        `is_working` tells those workers that this one may still bring requests.
        After a failure, call it again with the same arguments: it takes effect once.
        """
        arguments = [VERSION, self.worker, self._number, self._cursor, _PAGE * reads]
        arguments += [int(is_working), len(pushes), *chain(*pushes, *takes.items())]
        cursor, *flags, duplicates, taken, summaries, plain = self._exchange(
            [self._key, self.filter_key], arguments
        )
        self._number, self._cursor = self._number + 1, cursor
        is_behind, others, is_full, is_reset, has_lost = flags
        return ExchangeResult(
            bool(is_behind),
            bool(others),
            bool(is_full),
            bool(is_reset),
            bool(has_lost),
            duplicates,
            [Push(self._text(lane), float(score), data, GIVEN_BACK) for lane, score, data in taken],
            list(self._summaries(summaries)),
            plain,
        )

    def push_plain(self, data: Data, score: float) -> None:
        self._server.zadd(self._key, {data: score})

    def clear(self) -> None:
        self._server.eval(_NAMES + _CLEAR, 1, self._key)

    def leave(self) -> None:
        self._server.eval(_NAMES + _LEAVE, 1, self._key, self.worker)

    def _summaries(self, summaries: list[list[Any]]) -> Iterator[LaneSummary]:
        for lane, size, score, first in summaries:
            yield LaneSummary(self._text(lane), size, floor(float(score)), first)

    def _text(self, value: Data) -> str:
        return str(self._encoder.decode(value, force=True))
