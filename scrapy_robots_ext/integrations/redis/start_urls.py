"""Has a `RedisSpider` take start URLs while all that is queued waits, and seed their sites."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

from scrapy import Request, Spider
from scrapy_redis.spiders import RedisMixin

from ...batches import RunInThread
from ...sitemaps.hooks import SeedingHooks

# The seconds until the next poll, after one that found start URLs and one that found none.
_AFTER_SOME, _AFTER_NONE = 0.05, 0.5


class StartUrlPoller:
    """scrapy-redis takes start URLs only when the spider is idle, which a slow site prevents."""

    def __init__(
        self,
        spider: Spider,
        seeding: SeedingHooks,
        run: RunInThread,
        now: Callable[[], float],
    ) -> None:
        self._spider: Any = spider
        self._seeding = seeding
        self._run = run
        self._now = now
        self._poll_at = inf
        if isinstance(spider, RedisMixin) and spider.server is not None:
            self._poll_at = -inf
            spider.next_requests = partial(self._seed, spider.next_requests)

    def poll(self) -> None:
        if self._now() >= self._poll_at:
            self._poll_at = inf
            self._run(partial(self._spider.count_size, self._spider.redis_key), self._counted)

    def _counted(self, count: int | Exception) -> None:
        has_some = not isinstance(count, Exception) and count > 0
        self._poll_at = self._now() + (_AFTER_SOME if has_some else _AFTER_NONE)
        if has_some and not self._spider.crawler.engine.needs_backout():
            # MAX_IDLE_TIME_BEFORE_CLOSE counts from here.
            self._spider.spider_idle_start_time = int(time.time())
            self._spider.schedule_next_requests()

    def _seed(self, next_requests: Callable[[], Iterator[Request]]) -> Iterator[Request]:
        for request in next_requests():
            self._seeding.add_start_request(request)
            yield request
