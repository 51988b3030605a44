"""The queue class that scrapy-redis's scheduler builds. No call of the engine waits for Redis."""

from collections import Counter
from typing import Any

from scrapy import Request, Spider, signals
from scrapy_redis.queue import Base
from scrapy_redis.spiders import RedisMixin

from ...loop import Alarm, Worker, sleep
from ...sitemaps.hooks import SeedingHooks
from ...sitemaps.mixin import SitemapSeedMixin
from ...wiring import Wiring
from .claims import Claims
from .ending import SharedEnding
from .filtering import Filtering
from .hand import Hand, lane_name
from .intake import Intake
from .layout import FROM_PLAIN, Answer, Data, Push, RedisLanes
from .link import Link, Parcel
from .seeding import SharedSeeding

# How often a worker reads what the others have changed.
_TICK = 0.1
_CLOSING_WAIT = 5.0
# With fewer queued, taking them would not make room in a full Redis.
_FEW = 100


class RedisReadyQueue(Base):  # type: ignore[misc]
    """Keeps requests in Redis, in a lane for each origin, and takes those whose site is ready."""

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
        self._link = Link(self._lanes, self._thread.run, self._answered)
        self._hand = Hand(
            wiring.dispatch,
            wiring.sites.key,
            self._decode_request,
            self._link.post,
            is_persistent=wiring.unfinished.is_kept,
        )
        self._filtering = Filtering(crawler, self._engine.scheduler, self._lanes)
        self._intake = Intake(spider, hooks, self._thread.run, self._now)
        # A RedisSpider stays open for as long as MAX_IDLE_TIME_BEFORE_CLOSE says.
        self._ending = SharedEnding(self.key, waits_for_others=not isinstance(spider, RedisMixin))
        wiring.ending.sources.append(self._ending)
        self._seeding = None
        if isinstance(spider, SitemapSeedMixin):
            claims = Claims(server, self.key, self._lanes.worker)
            self._seeding = SharedSeeding(
                spider, hooks, claims, self.serializer, self._link, self._engine, self._now
            )
            wiring.ending.sources.append(self._seeding)
            queued = wiring.waiting.queued
            hooks.queued = lambda site: queued(site) + self._arriving[site]
        self._soon, self._ticker = Alarm(self._now, self._exchange), Alarm(self._now, self._tick)
        # By site, the requests that are on their way to Redis.
        self._arriving: Counter[str] = Counter()
        self._is_open = self._is_flushed = False
        self._must_read = self._is_reading = False
        self._must_confirm = self._is_confirming = self._is_confirmed = False
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    def __len__(self) -> int:
        if not self._is_open:
            return self._lanes.size()
        ready, own = self._hand.ready, self._link.unsettled + len(self._hand)
        if own or not ready.is_all_overdue or self._engine.is_closing:
            return own + ready.size
        if self._is_confirmed:
            # Requests that are not worth waiting for must not keep the spider from going idle.
            return 0
        # Before the spider goes idle, ask Redis whether another worker has added any.
        self._must_confirm = self._must_read = True
        self._soon.set(0)
        return 1

    def push(self, request: Request) -> None:
        data, head = self._encode_request(request), self._dispatch.head(request)
        condition = self._filtering.condition(request, data)
        self._link.post(Push(lane_name(head), -request.priority, data, condition), head)
        self._arriving[head.site] += 1
        self._soon.set(0)

    def pop(self, timeout: float = 0) -> Request | None:
        """Like scrapy-redis's default queue, it takes no notice of `timeout`."""
        request = self._hand.pop()
        if request is None:
            self._exchange()
        return request

    def clear(self) -> None:
        self._hand.empty()
        self._note_arrived(self._link.discard())
        self._lanes.clear()
        self._is_flushed = self._engine.is_closing

    def _opened(self) -> None:
        self._is_open = True
        self._filtering.hook_in()
        self._tick()

    def _tick(self) -> None:
        self._ticker.set(self._now() + _TICK)
        if not self._engine.room():
            self._hand.empty()
        self._must_read = not self._engine.is_closing
        # An idle RedisSpider would close on the error of a Redis that has stopped answering.
        self._is_confirmed &= self._link.is_free
        self._link.retry()
        self._exchange()

    def _exchange(self) -> None:
        if not (self._is_open and self._link.is_free) or self._is_flushed:
            return
        room = self._engine.room()
        takes = self._hand.choose(room)
        if len(self._hand) < room and not (self._link.unsettled or self._link.is_full):
            self._intake.all_is_waiting()
        ready = self._hand.ready
        must_push = self._engine.is_closing or ready.size < _FEW or ready.is_all_overdue
        if self._link.prepare(even_if_full=must_push) or takes or self._must_read:
            self._is_reading, self._is_confirming = self._must_read, self._must_confirm
            self._must_read = self._must_confirm = False
            is_working = self._engine.has_pages_under_way() or self._is_busy()
            self._link.send(takes, reads=self._is_reading, is_working=is_working)

    def _answered(self, sent: list[Parcel], answer: Answer) -> None:
        if answer.has_lost and (self._hand.ready.size or len(self._hand)):
            self._ending.lost_in_redis()
        self._note_arrived(sent)
        self._hand.receive(answer)
        self._filtering.settle(sent, answer.duplicates)
        for data in answer.plain:
            self._drain(data)
        has_more = bool(answer.plain) or answer.is_reset or (self._is_reading and answer.is_behind)
        if has_more and len(self._hand) < self._engine.room():
            self._must_read = True
        self._is_confirmed = self._is_confirming and not has_more
        have_others_ended = self._ending.are_others_working and not answer.are_others_working
        self._ending.are_others_working = answer.are_others_working
        if sent or answer.rows or has_more or self._is_confirming or have_others_ended:
            self._engine.wake()
        self._exchange()

    def _is_busy(self) -> bool:
        return bool(len(self._hand) or self._link.unsettled)

    def _drain(self, data: Data) -> None:
        head = self._hand.read(data)
        lane, priority = (lane_name(head), head.request.priority) if head else (" ", 0)
        self._link.post(Push(lane, -priority, data, FROM_PLAIN))

    def _note_arrived(self, parcels: list[Parcel]) -> None:
        for push, head in parcels:
            self._hand.settled(push)
            if head:
                self._arriving[head.site] -= 1
                if not self._arriving[head.site]:
                    del self._arriving[head.site]

    async def _closed(self, reason: str) -> None:
        link, self._is_open = self._link, True
        settled, deadline = -1, 0.0
        while not link.is_free or (self._is_busy() and not self._is_flushed):
            if settled < link.settled:
                settled, deadline = link.settled, self._now() + _CLOSING_WAIT
            elif self._now() > deadline:
                break
            self._hand.empty()
            self._exchange()
            await sleep(0.005)
        self._ticker.cancel()
        if not link.is_free:
            self._ending.lost_on_the_way(link.unsettled + len(self._hand), link.error)
        else:
            if self._is_flushed:
                # An exchange that was under way may have come after the scheduler's flush.
                await self._thread.result(self._engine.scheduler.df.clear)
                await self._thread.result(self._lanes.clear)
            await self._thread.result(self._lanes.leave)
            if self._seeding:
                await self._seeding.leave(reason)
        self._is_open = False
        self._thread.close()
