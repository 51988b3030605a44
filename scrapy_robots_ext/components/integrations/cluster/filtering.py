"""Has Redis apply scrapy-redis's duplicate filter as it queues a request.

The scheduler would stop the crawl for a round trip on each link. It keeps doing that where the
filter or the scheduler has code of its own, which may need the answer at once.
"""

from collections.abc import Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.scheduler import Scheduler

from ....decisions.cluster.layout import RedisLanes
from ....decisions.cluster.link import Parcel


class Filtering:
    def __init__(
        self,
        crawler: Crawler,
        scheduler: Any,
        lanes: RedisLanes,
        push: Callable[[Request, bytes], None],
    ) -> None:
        self._crawler = crawler
        self._scheduler = scheduler
        self._lanes = lanes
        self._push = push
        self._encode = scheduler.server.get_encoder().encode

    def hook_in(self) -> None:
        scheduler = self._scheduler
        is_plain = _runs(scheduler.enqueue_request, Scheduler.enqueue_request)
        if is_plain and self._is_filter_plain() and _is_same(scheduler.server, scheduler.df.server):
            self._lanes.filter_key = scheduler.df.key
            scheduler.enqueue_request = self._enqueue

    def settle(self, sent: list[Parcel], duplicates: list[int]) -> None:
        """Count, log and signal as the scheduler and the engine would have."""
        spider = self._crawler.spider
        for position in duplicates:
            request = sent[position][1].request
            self._scheduler.df.log(request, spider)
            self._crawler.signals.send_catch_log(
                signals.request_dropped, request=request, spider=spider
            )
        if queued := sum(head is not None and bool(push.condition) for push, head in sent):
            self._crawler.stats.inc_value("scheduler/enqueued/redis", queued - len(duplicates))

    def _enqueue(self, request: Request) -> bool:
        # The seeder wraps the filter, once it has begun.
        if request.dont_filter or not self._is_filter_plain():
            return bool(Scheduler.enqueue_request(self._scheduler, request))
        self._push(request, self._encode(self._scheduler.df.request_fingerprint(request)))
        return True

    def _is_filter_plain(self) -> bool:
        return _runs(self._scheduler.df.request_seen, RFPDupeFilter.request_seen)


def _runs(method: object, function: object) -> bool:
    return getattr(method, "__func__", None) is function


def _is_same(*servers: Any) -> bool:
    settings = (server.connection_pool.connection_kwargs for server in servers)
    return len({tuple(map(each.get, ("host", "port", "path", "db"))) for each in settings}) == 1
