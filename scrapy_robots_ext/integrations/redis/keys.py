"""The keys of a seeded crawl's requests, in Redis: a stored format.

Each is a member `robots1:KEY` of a set. With scrapy-redis's own `request_seen` that is the filter's
set, so whatever empties the filter forgets them too, and they are checked after an outage as its
own are. Another filter may keep anything under its key, so then the set is
QUEUE_KEY:robots:seen.
"""

from contextlib import suppress
from typing import Any

from redis import RedisError
from scrapy_redis.dupefilter import RFPDupeFilter

from ...sitemaps.keys import MemoryKeys


class RedisKeys:
    """The keys that all workers have seen."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._during_outage = MemoryKeys()
        self._is_in_filter = type(scheduler.df).request_seen is RFPDupeFilter.request_seen
        if self._is_in_filter:
            self._server, self._set = scheduler.df.server, scheduler.df.key
        else:
            self._server, self._set = scheduler.server, f"{scheduler.queue.key}:robots:seen"
            if scheduler.flush_on_start:
                self._server.unlink(self._set)

    def seen(self, key: str) -> bool:
        try:
            return not self._server.sadd(self._set, f"robots1:{key}")
        except RedisError:
            # A page that is fetched twice is better than one that is lost.
            return self._during_outage.seen(key)

    def close(self) -> None:
        if not (self._is_in_filter or self._scheduler.persist):
            # The queue reports an outage.
            with suppress(RedisError):
                self._server.unlink(self._set)
