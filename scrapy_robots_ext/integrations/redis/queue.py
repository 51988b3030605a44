"""The queue class that scrapy-redis's scheduler builds. No call of the engine waits for Redis."""

from collections import Counter
from typing import Any

from scrapy import Request, Spider, signals
from scrapy_redis.queue import Base
from scrapy_redis.spiders import RedisMixin

from ...formats.text import count, printable
from ...logs import logger
from ...loop import Alarm, Worker, sleep
from ...sitemaps.hooks import SeedingHooks
from ...sitemaps.mixin import SitemapSeedMixin
from ...wiring import Wiring
from .client import PendingPush, QueueClient
from .dupefilter import DupeFilterHooks
from .lanes import FROM_PLAIN, Data, ExchangeResult, Push, RedisLanes
from .prefetch import Prefetcher, lane_name
from .seeding import SeedingClaims, SharedSeeding
from .start_urls import StartUrlPoller

# How often a worker reads what the others have changed.
_POLL_INTERVAL = 0.1
_CLOSING_WAIT = 5.0
# With fewer queued, taking them would not make room in a full Redis.
_FEW = 100


class RedisReadyQueue(Base):  # type: ignore[misc]
    """Keeps requests in Redis, in a lane for each origin, and takes those whose site is ready.

    `push` and `pop` only touch memory. An exchange, which is one script on a thread, then delivers
    the pushes, pops what is ready, and reads which lanes other workers have changed.
    """

    def __init__(self, server: Any, spider: Spider, key: str, serializer: Any = None) -> None:
        super().__init__(server, spider, key, serializer)
        crawler = spider.crawler
        self._lanes = RedisLanes(server, self.key)
        # A later release's queue must be refused before it is flushed.
        self._lanes.size()
        wiring = Wiring.of(crawler)
        hooks = SeedingHooks.of(crawler)
        wiring.guard.attach()
        self._engine, self._dispatch, self._now = wiring.engine, wiring.dispatch, wiring.clock.now
        self._thread = Worker("robots-queue")
        self._client = QueueClient(self._lanes, self._thread.run, self._exchanged)
        self._prefetcher = Prefetcher(
            wiring.dispatch,
            wiring.sites.key,
            self._decode_request,
            self._client.submit,
            is_persistent=wiring.unfinished.is_kept,
        )
        self._dupefilter = DupeFilterHooks(crawler, self._engine.scheduler, self._lanes)
        self._start_urls = StartUrlPoller(spider, hooks, self._thread.run, self._now)
        # A RedisSpider stays open for as long as MAX_IDLE_TIME_BEFORE_CLOSE says.
        self._others = OtherWorkers(self.key, waits_for_others=not isinstance(spider, RedisMixin))
        wiring.closing.sources.append(self._others)
        self._shared_queue_has_work = wiring.failures.redirects.shared_queue_has_work
        self._seeding = None
        if isinstance(spider, SitemapSeedMixin):
            claims = SeedingClaims(server, self.key, self._lanes.worker)
            self._seeding = SharedSeeding(
                spider, hooks, claims, self.serializer, self._client, self._engine, self._now
            )
            wiring.closing.sources.append(self._seeding)
            queued = wiring.waiting.queued
            hooks.queued = lambda site: queued(site) + self._arriving[site]
        self._exchange_timer = Alarm(self._now, self._exchange)
        self._poll_timer = Alarm(self._now, self._poll)
        # By site, the requests that are on their way to Redis.
        self._arriving: Counter[str] = Counter()
        self._is_open = self._is_flushed = False
        # Whether the next exchange, and the one under way, read the other workers' changes.
        self._must_read = self._is_reading = False
        # The same for the read that confirms an empty queue, and whether the last one did.
        self._must_confirm = self._is_confirming = self._is_confirmed = False
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    def __len__(self) -> int:
        if not self._is_open:
            return self._lanes.size()
        ready, own = self._prefetcher.ready, self._client.pending + len(self._prefetcher)
        if own or not ready.is_all_overdue or self._engine.is_closing:
            return own + ready.size
        if self._is_confirmed:
            # Requests that are not worth waiting for must not keep the spider from going idle.
            return 0
        # Before the spider goes idle, ask Redis whether another worker has added any.
        self._must_confirm = self._must_read = True
        self._exchange_timer.set(0)
        return 1

    def push(self, request: Request) -> None:
        data, head = self._encode_request(request), self._dispatch.head(request)
        condition = self._dupefilter.condition(request, data)
        self._client.submit(Push(lane_name(head), -request.priority, data, condition), head)
        self._arriving[head.site] += 1
        self._exchange_timer.set(0)

    def pop(self, timeout: float = 0) -> Request | None:
        """Like scrapy-redis's default queue, it takes no notice of `timeout`."""
        request = self._prefetcher.pop()
        if request is None:
            self._exchange()
        return request

    def clear(self) -> None:
        self._prefetcher.return_all()
        self._note_arrived(self._client.discard())
        self._lanes.clear()
        self._is_flushed = self._engine.is_closing

    def _opened(self) -> None:
        self._is_open = True
        self._dupefilter.hook_in()
        self._poll()

    def _poll(self) -> None:
        self._poll_timer.set(self._now() + _POLL_INTERVAL)
        if not self._engine.room():
            self._prefetcher.return_all()
        self._must_read = not self._engine.is_closing
        # An idle RedisSpider would close on the error of a Redis that has stopped answering.
        self._is_confirmed &= self._client.is_idle
        self._client.retry()
        self._exchange()

    def _exchange(self) -> None:
        if not (self._is_open and self._client.is_idle) or self._is_flushed:
            return
        room = self._engine.room()
        takes = self._prefetcher.choose(room)
        if len(self._prefetcher) < room and not (self._client.pending or self._client.is_full):
            self._start_urls.poll()
        ready = self._prefetcher.ready
        must_push = self._engine.is_closing or ready.size < _FEW or ready.is_all_overdue
        if self._client.fill_batch(even_if_full=must_push) or takes or self._must_read:
            self._is_reading, self._is_confirming = self._must_read, self._must_confirm
            self._must_read = self._must_confirm = False
            is_working = self._engine.has_pages_under_way() or self._is_busy()
            self._client.send(takes, reads=self._is_reading, is_working=is_working)

    def _exchanged(self, sent: list[PendingPush], result: ExchangeResult) -> None:
        if result.has_lost and (self._prefetcher.ready.size or len(self._prefetcher)):
            self._others.report_data_loss()
        self._note_arrived(sent)
        self._prefetcher.receive(result)
        self._dupefilter.report_duplicates(sent, result.duplicates)
        for data in result.plain:
            self._move_from_plain_queue(data)
        has_more = bool(result.plain) or result.is_reset or (self._is_reading and result.is_behind)
        if has_more and len(self._prefetcher) < self._engine.room():
            self._must_read = True
        self._is_confirmed = self._is_confirming and not has_more
        have_others_ended = self._others.are_others_working and not result.are_others_working
        self._others.are_others_working = result.are_others_working
        if result.are_others_working or not self._prefetcher.ready.is_all_overdue:
            self._shared_queue_has_work()
        if sent or result.summaries or has_more or self._is_confirming or have_others_ended:
            self._engine.wake()
        self._exchange()

    def _is_busy(self) -> bool:
        return bool(len(self._prefetcher) or self._client.pending)

    def _move_from_plain_queue(self, data: Data) -> None:
        head = self._prefetcher.read(data)
        lane, priority = (lane_name(head), head.request.priority) if head else (" ", 0)
        self._client.submit(Push(lane, -priority, data, FROM_PLAIN))

    def _note_arrived(self, pushes: list[PendingPush]) -> None:
        for push, head in pushes:
            self._prefetcher.push_finished(push)
            if head:
                self._arriving[head.site] -= 1
                if not self._arriving[head.site]:
                    del self._arriving[head.site]

    async def _closed(self, reason: str) -> None:
        self._is_open = True
        await self._finish_pushes()
        self._poll_timer.cancel()
        if self._client.is_idle:
            await self._leave(reason)
        else:
            unsent = self._client.pending + len(self._prefetcher)
            self._others.report_unsent(unsent, self._client.error)
        self._is_open = False
        self._thread.close()

    async def _finish_pushes(self) -> None:
        """Put every request that this worker has in Redis, for as long as that makes progress."""
        client, finished, deadline = self._client, -1, 0.0
        while not client.is_idle or (self._is_busy() and not self._is_flushed):
            if finished < client.finished:
                finished, deadline = client.finished, self._now() + _CLOSING_WAIT
            elif self._now() > deadline:
                break
            self._prefetcher.return_all()
            self._exchange()
            await sleep(0.005)

    async def _leave(self, reason: str) -> None:
        if self._is_flushed:
            # An exchange that was under way may have come after the scheduler's flush.
            await self._thread.result(self._engine.scheduler.df.clear)
            await self._thread.result(self._lanes.clear)
        await self._thread.result(self._lanes.leave)
        if self._seeding:
            await self._seeding.leave(reason)


class OtherWorkers:
    """A source of work that keeps this worker open while others may bring it requests.

    A worker that closed between another's page and its links would leave the crawl short of
    a worker, and without SCHEDULER_PERSIST it would flush the duplicate filter under the rest.
    It also reports lost requests, so that the crawl does not end as if it were whole.
    """

    def __init__(self, key: str, *, waits_for_others: bool) -> None:
        self._key = key
        self._waits_for_others = waits_for_others
        self.are_others_working = False
        self._has_lost = False

    def report_data_loss(self) -> None:
        self._has_lost = True
        logger.error(
            "Redis has lost data, as in a restart, so requests may be missing from the queue %s. "
            "Start the crawl again to get their pages. Redis's `appendonly yes` prevents this.",
            printable(self._key),
        )

    def report_unsent(self, requests: int, error: str) -> None:
        if requests:
            logger.error(
                "Closed while the queue %s in Redis could not be reached (%s), so %s may be "
                "lost. Crawl this worker's last pages again to find their links.",
                *(printable(self._key), error or "no answer", count(requests, "request")),
            )

    def continue_work(self) -> bool:
        return self._waits_for_others and self.are_others_working

    def finish(self) -> bool:
        return self._has_lost

    def close(self) -> None:
        pass
