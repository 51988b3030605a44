"""The keys of a seeded crawl's requests, in Redis: a stored format.

Each is a member `robots1:KEY` of a set. With scrapy-redis's own `request_seen` that is the filter's
set, so whatever empties the filter forgets them too, and they are checked after an outage as its
own are. Another filter may keep anything under its key, so then the set is
QUEUE_KEY:robots:seen. With a history it is QUEUE_KEY:robots:run, which is deleted as a run ends.
"""

from contextlib import suppress
from typing import Any

from redis import RedisError
from scrapy_redis.dupefilter import RFPDupeFilter

from ...sitemaps.keys import END_OF_RUN, MemoryKeys


class RedisKeys:
    """The keys that all workers have seen."""

    def __init__(self, scheduler: Any, *, is_for_one_run: bool) -> None:
        self._scheduler = scheduler
        self._during_outage = MemoryKeys()
        self._is_for_one_run = is_for_one_run
        is_usual = type(scheduler.df).request_seen is RFPDupeFilter.request_seen
        self._is_in_filter = is_usual and not is_for_one_run
        if self._is_in_filter:
            self._server, self._set = scheduler.df.server, scheduler.df.key
        else:
            name = "run" if is_for_one_run else "seen"
            self._server, self._set = scheduler.server, f"{scheduler.queue.key}:robots:{name}"
            if scheduler.flush_on_start:
                self._server.unlink(self._set)

    def seen(self, key: str) -> bool:
        try:
            return not self._server.sadd(self._set, f"robots1:{key}")
        except RedisError:
            # A page that is fetched twice is better than one that is lost.
            return self._during_outage.seen(key)

    def close(self, reason: str) -> None:
        # The queue reports an outage.
        with suppress(RedisError):
            # A RedisSpider may never finish by itself, and is stopped when its queue is empty.
            is_over = self._is_for_one_run and (reason in END_OF_RUN or not len(self._scheduler))
            if is_over or not (self._is_in_filter or self._scheduler.persist):
                self._server.unlink(self._set)
