"""The priority queue that hands the engine only requests whose host is ready."""

import uuid
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import ScrapyPriorityQueue

from .crawl.lanes import Lane, LaneKey, Readiness
from .crawl.state import CrawlState
from .internals import peek, queue_folder

# Part of the JOBDIR format: marks the lanes that this queue wrote.
_LANE_PREFIX = "robots1-"


class ReadyQueue:
    """Keeps requests in lanes that wait for the same things, each one of Scrapy's own queues.

    On disk it has the layout of `DownloaderAwarePriorityQueue`, so either opens the other's.
    """

    def __init__(
        self,
        crawler: Crawler,
        downstream_queue_cls: Any,
        key: str,
        startprios: Any = (),
        *,
        start_queue_cls: Any = None,
    ) -> None:
        self._crawler = crawler
        self._classes = downstream_queue_cls, start_queue_cls
        self._folder = key
        self._state = CrawlState.of(crawler)
        self._state.attach()
        if not self._state.queues:
            engine, queues = self._state.engine, self._state.queues
            engine.read_start_in_batches(lambda: sum(queue.size for queue in queues))
            engine.refill_in_batches(self._state.backlog.is_stocked)
        self._hosts = Readiness(self._state, is_persistent=bool(key))
        self._state.queues.append(self._hosts)
        self._lanes: dict[LaneKey, Lane] = {}
        self._last_lane: Lane | None = None
        self._run = _LANE_PREFIX + uuid.uuid4().hex[:12]
        self._numbers = count()
        # Tells the scheduler that `state()` is worth writing again.
        self.changed = False
        self._resume(startprios)

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        return cls(crawler, *args, **kwargs)

    def __len__(self) -> int:
        # Requests that are not worth waiting for must not keep the spider from going idle.
        return 0 if self._hosts.all_overdue else self._hosts.size

    def push(self, request: Request) -> None:
        # Requests come in runs for one site, and their keys cost more than queueing them.
        lane = self._last_lane
        if not (lane and lane.size and self._plainly_belongs(request, lane)):
            lane = self._last_lane = self._lane_for(request)
        try:
            lane.queue.push(request)
        except ValueError:
            # It cannot be serialised: the scheduler will keep it in memory.
            if not lane.size:
                self._discard(lane.name, lane.queue)
            raise
        self._add(lane, 1)

    def pop(self) -> Request | None:
        hosts = self._hosts
        choice = hosts.choose()
        if choice is None:
            return None
        lane = choice.lane
        request = lane.queue.pop()
        # After a kill, a queue's files may hold fewer requests than it counted.
        self._resize(lane, -1 if request else -lane.size)
        hosts.served(lane)
        if not lane.size:
            del self._lanes[lane.key]
            self._discard(lane.name, lane.queue)
        return hosts.hand_out(request, choice) if request else self.pop()

    def next_priority(self) -> int | None:
        choice = self._hosts.choose()
        return choice.lane.queue.curprio if choice else None

    def state(self) -> dict[str, list[int]]:
        return {lane.name: lane.queue.state() for lane in self._lanes.values()}

    def close(self) -> dict[str, list[int]]:
        self._hosts.close()
        return {lane.name: lane.queue.close() for lane in self._lanes.values()}

    def _lane_for(self, request: Request) -> Lane:
        key = self._key(request)
        if lane := self._lanes.get(key):
            return lane
        name = f"{self._run}-{next(self._numbers)}"
        return Lane(key, name, self._open(name, ()))

    def _plainly_belongs(self, request: Request, lane: Lane) -> bool:
        target, slot = lane.key
        return (
            target is not None
            and slot == lane.host
            and self._state.identity.plainly_has(request, target)
            and self._state.engine.names_slots_by_host
            and "download_slot" not in request.meta
        )

    def _add(self, lane: Lane, requests: int) -> None:
        if not lane.size:
            self._lanes[lane.key] = lane
            self._hosts.add(lane)
        elif self._state.engine.cache:
            # A cached page need not wait for its host's turn.
            self._hosts.wake(lane.host)
        self._resize(lane, requests)

    def _resize(self, lane: Lane, change: int) -> None:
        lane.size += change
        self._hosts.size += change
        if self._folder and getattr(lane.queue, "changed", False):
            self.changed, lane.queue.changed = True, False

    def _key(self, request: Request) -> LaneKey:
        return self._state.identity.target(request), self._state.engine.slot_key(request)

    def _resume(self, saved: Any) -> None:
        # ScrapyPriorityQueue saves a list, and keeps its files in the folder itself.
        for name, priorities in saved.items() if isinstance(saved, dict) else [(None, saved)]:
            queue = self._open(name, priorities)
            head = peek(queue) if name and name.startswith(_LANE_PREFIX) and queue else None
            if name and head and (key := self._key(head)) not in self._lanes:
                self._add(Lane(key, name, queue, is_resumed=True), len(queue))
                continue
            # Another queue wrote it, and may have mixed origins.
            while request := queue.pop():
                self.push(request)
            self._discard(name or "", queue)

    def _open(self, name: str | None, priorities: Any) -> ScrapyPriorityQueue:
        is_nested = self._folder and name is not None
        path = f"{self._folder}/{queue_folder(name or '')}" if is_nested else self._folder
        queue_cls, start_cls = self._classes
        return ScrapyPriorityQueue(
            self._crawler, queue_cls, path, priorities, start_queue_cls=start_cls
        )

    def _discard(self, name: str, queue: ScrapyPriorityQueue) -> None:
        queue.close()
        self.changed = True
        if self._folder:
            with suppress(OSError):
                Path(self._folder, queue_folder(name)).rmdir()
