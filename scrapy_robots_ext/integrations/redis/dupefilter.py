"""Has Redis apply scrapy-redis's duplicate filter as it queues a request, where that can be.

The scheduler stops the crawl for a round trip on each link. It keeps doing that where the filter
or the scheduler has code of its own, such as the seeder's, which needs the result at once.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import redis
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.scheduler import Scheduler

from .client import PendingPush
from .lanes import FROM_PLAIN, UNSEEN, Data, RedisLanes

_ENQUEUED = "scheduler/enqueued/redis"


class DupeFilterHooks:
    """Moves the duplicate check into the script that queues a request, where that can be."""

    def __init__(self, crawler: Crawler, scheduler: Any, lanes: RedisLanes) -> None:
        self._crawler = crawler
        self._scheduler = scheduler
        self._lanes = lanes
        self._encode = scheduler.server.get_encoder().encode
        # The fingerprint of the request that is being queued, if the filter has yet to see it.
        self._unchecked = b""
        self._is_down = False

    def hook_in(self) -> None:
        scheduler, df = self._scheduler, self._scheduler.df
        is_usual = type(df).request_seen is RFPDupeFilter.request_seen
        if is_usual and _is_same(scheduler.server, df.server):
            self._lanes.filter_key = df.key
            df.server.sadd = partial(self._add_or_postpone, df.server.sadd)
            if _runs(scheduler.enqueue_request, Scheduler.enqueue_request):
                scheduler.enqueue_request = self._enqueue

    def condition(self, request: Request, data: Data) -> bytes:
        """Return what the push of a request that has come from the scheduler depends on."""
        fingerprint, self._unchecked = self._unchecked, b""
        if request.dont_filter:
            return b""
        if fingerprint:
            return UNSEEN + fingerprint
        if not self._is_down:
            # The filter would stop it from now on, so a kill must not find it only in memory.
            with suppress(redis.RedisError):
                self._lanes.push_plain(data, -request.priority)
                return FROM_PLAIN
        self._is_down = True
        return b""

    def report_duplicates(self, sent: list[PendingPush], duplicates: list[int]) -> None:
        """Count, log and signal as the scheduler and the engine would have."""
        self._is_down, spider = False, self._crawler.spider
        for position in duplicates:
            head = sent[position].head
            assert head
            request = head.request
            self._scheduler.df.log(request, spider)
            self._crawler.signals.send_catch_log(
                signals.request_dropped, request=request, spider=spider
            )
        if duplicates:
            self._crawler.stats.inc_value(_ENQUEUED, -len(duplicates))

    def _enqueue(self, request: Request) -> bool:
        df = self._scheduler.df
        if request.dont_filter or not _runs(df.request_seen, RFPDupeFilter.request_seen):
            return bool(Scheduler.enqueue_request(self._scheduler, request))
        self._unchecked = self._encode(df.request_fingerprint(request))
        self._scheduler.queue.push(request)
        self._crawler.stats.inc_value(_ENQUEUED)
        return True

    def _add_or_postpone(self, add: Callable[..., int], key: str, *fingerprints: Data) -> int:
        """While Redis takes no writes, let the request pass: it is filtered at the queue."""
        if key != self._lanes.filter_key:
            return add(key, *fingerprints)
        self._unchecked = b""
        if not self._is_down:
            with suppress(redis.RedisError):
                return add(key, *fingerprints)
        self._is_down, self._unchecked = True, self._encode(fingerprints[0])
        return 1


def _runs(method: object, function: object) -> bool:
    return getattr(method, "__func__", None) is function


def _is_same(*servers: Any) -> bool:
    return len({_address(server.connection_pool) for server in servers}) == 1


def _address(pool: Any) -> tuple[object, ...]:
    # A pool of Sentinel's has a service name in place of a host.
    parts = map(pool.connection_kwargs.get, ("host", "port", "path", "db"))
    return getattr(pool, "service_name", None), *parts
