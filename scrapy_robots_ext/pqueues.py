"""The priority queue that hands the engine only requests whose site is ready."""

import os
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import inf
from pathlib import Path
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.settings import BaseSettings

from .compat.middlewares import could_see_refusals
from .compat.scheduler import PeekableQueue, queue_folder
from .compat.spiders import has_errback
from .dispatch import NOT_SENT, Head
from .meta_keys import is_seed
from .policy.decisions import Decision, Reason, Refuse, Target
from .policy.ready import Lane
from .wiring import Wiring

# Part of the JOBDIR format: marks the lanes that this queue wrote.
_LANE_PREFIX = "robots1-"
# Further agents and download slots share a lane, as each on disk keeps files open.
_LANES_FOR_EACH_ORIGIN = 64
_FORBIDDEN = (Reason.RULE, Reason.BANNED, Reason.PURPOSE)


@dataclass(slots=True, eq=False)
class _QueueLane(Lane):
    origin: str
    key: object
    name: str
    # That of all its requests, or None when they may differ.
    target: Target | None = None
    priority: int = 0
    # Kept between looks, as reading it from disk is slow.
    head: Head | None = None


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
        wiring = Wiring.of(crawler)
        wiring.guard.attach()
        self._crawler = crawler
        self._classes = downstream_queue_cls, start_queue_cls
        self._folder = key
        self._priority = queue_priority(crawler.settings)
        self._dispatch = wiring.dispatch
        self._admit = wiring.admission.admit
        self._site_url = wiring.services.site_url
        self._refuse = wiring.reporter.refuse
        self._stats = wiring.reporter.stats
        self._middleware = wiring.downloader.middleware
        self._ready = self._dispatch.open_queue(self._check, is_persistent=bool(key))
        self._lanes: dict[str, dict[object, _QueueLane]] = {}
        self._queues = OpenQueues(self._open, most_on_disk() if key else inf)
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
        return 0 if self._ready.is_all_overdue else self._ready.size

    def push(self, request: Request) -> None:
        head = self._dispatch.head(request)
        if not self._refuse_unqueued(request, head.target):
            self._push(head)

    def pop(self) -> Request | None:
        while choice := self._dispatch.choose(self._ready):
            lane, decision = choice
            queue = self._queues[lane.name]
            if (request := queue.pop()) and (head := lane.head):
                # From disk, it is another object than the one that was looked at.
                request = self._dispatch.hand_out(Head(request, head.target, head.slot), decision)
            self._note_change(lane, queue)
            # After a kill, a queue's files may hold fewer requests than it counted.
            self._ready.served(lane, lane.priority, 1 if request else lane.size)
            if not lane.size:
                del self._lanes[lane.origin][lane.key]
                if not self._lanes[lane.origin]:
                    del self._lanes[lane.origin]
                self._discard(lane.name)
            if request:
                return request
        return None

    def next_priority(self) -> int | None:
        choice = self._dispatch.choose(self._ready)
        return choice[0].priority if choice else None

    def state(self) -> dict[str, list[int]]:
        return self._queues.state()

    def close(self) -> dict[str, list[int]]:
        return self._queues.close_all()

    def _push(self, head: Head) -> None:
        origin, key, target = head.origin, head.key, head.target
        lanes = self._lanes.get(origin, {})
        if len(lanes) >= _LANES_FOR_EACH_ORIGIN and key not in lanes:
            key = target = None
        lane = lanes.get(key) or _QueueLane(
            head.site, origin, key, f"{self._run}-{next(self._numbers)}", target
        )
        queue = self._queues[lane.name]
        try:
            queue.push(head.request)
        except ValueError:
            # It cannot be serialised: the scheduler will keep it in memory.
            if not lane.size:
                self._discard(lane.name)
            raise
        self._add(lane, queue, 1)

    def _refuse_unqueued(self, request: Request, target: Target | None) -> bool:
        """Refuse a forbidden link now, unless the user's code would miss it in the downloader."""
        if target is None or self._are_refusals_seen or has_errback(self._crawler.spider, request):
            return False
        refusal = self._admit(target, self._site_url(request), needs_turn=False)
        if not (isinstance(refusal, Refuse) and refusal.reason in _FORBIDDEN):
            return False
        if is_seed(request) or request.meta.get("is_start_request"):
            # The mixin goes on when these leave the queue.
            return False
        error = self._refuse(request, target, refusal)
        if self._downloader_stats:
            self._downloader_stats.process_exception(request, error)
        # The scheduler is about to count it as queued.
        self._stats.inc_value("scheduler/enqueued", -1)
        self._stats.inc_value(f"scheduler/enqueued/{'disk' if self._folder else 'memory'}", -1)
        return True

    @cached_property
    def _are_refusals_seen(self) -> bool:
        return could_see_refusals(self._crawler, self._middleware)

    @cached_property
    def _downloader_stats(self) -> DownloaderStats | None:
        return self._crawler.get_downloader_middleware(DownloaderStats)

    def _check(self, lane: _QueueLane) -> Decision:
        if lane.head is None and (request := self._queues[lane.name].peek()):
            lane.head = self._dispatch.head(request, lane.target)
        return self._dispatch.check(lane.head) if lane.head else NOT_SENT

    def _add(self, lane: _QueueLane, queue: PeekableQueue, requests: int) -> None:
        if not lane.size:
            self._lanes.setdefault(lane.origin, {})[lane.key] = lane
        self._note_change(lane, queue)
        self._ready.added(lane, lane.priority, requests)

    def _note_change(self, lane: _QueueLane, queue: PeekableQueue) -> None:
        lane.head, lane.priority = None, queue.curprio or 0
        if getattr(queue, "changed", False):
            self.changed, queue.changed = True, False

    def _resume(self, saved: Any) -> None:
        # ScrapyPriorityQueue saves a list, and keeps its files in the folder itself.
        for name, priorities in saved.items() if isinstance(saved, dict) else [(None, saved)]:
            if name and name.startswith(_LANE_PREFIX):
                self._resume_lane(name, priorities)
                continue
            # Another queue wrote it, and may have mixed origins.
            queue = self._open(name, priorities)
            while request := queue.pop():
                self._push(self._dispatch.head(request))
            queue.close()
            self._remove_folder(name or "")

    def _resume_lane(self, name: str, priorities: list[int]) -> None:
        self._queues.closed[name] = priorities
        queue = self._queues[name]
        if first := queue.peek():
            head = self._dispatch.head(first)
            key = name if head.key in self._lanes.get(head.origin, ()) else head.key
            self._add(_QueueLane(head.site, head.origin, key, name), queue, len(queue))
        else:
            self._discard(name)

    def _open(self, name: str | None, priorities: Any) -> PeekableQueue:
        is_nested = self._folder and name is not None
        path = f"{self._folder}/{queue_folder(name or '')}" if is_nested else self._folder
        queue_cls, start_cls = self._classes
        return PeekableQueue(
            self._crawler,
            queue_cls,
            path,
            priorities,
            start_queue_cls=start_cls,
            priority=self._priority,
        )

    def _discard(self, name: str) -> None:
        self._queues.close(name)
        self._remove_folder(name)

    def _remove_folder(self, name: str) -> None:
        self.changed = True
        if self._folder:
            with suppress(OSError):
                Path(self._folder, queue_folder(name)).rmdir()


# Connections need the rest of the files that a process may have open.
_FILES_LEFT_FREE, _FILES_FOR_EACH_QUEUE, _FEWEST = 700, 4, 32


def most_on_disk() -> int:
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
    return max(_FEWEST, (files - _FILES_LEFT_FREE) // _FILES_FOR_EACH_QUEUE)


class OpenQueues:
    """Closes the queue that has gone longest unused, and opens it again when it is asked for."""

    def __init__(self, open_queue: Callable[[str, list[int]], PeekableQueue], most: float) -> None:
        self._open_queue = open_queue
        self._most = most
        self._open: OrderedDict[str, PeekableQueue] = OrderedDict()
        # The priorities that each closed queue has files for.
        self.closed: dict[str, list[int]] = {}

    def __getitem__(self, name: str) -> PeekableQueue:
        if name in self._open:
            self._open.move_to_end(name)
        else:
            if len(self._open) >= self._most:
                self.close(next(iter(self._open)))
            self._open[name] = self._open_queue(name, self.closed.pop(name, []))
        return self._open[name]

    def close(self, name: str) -> None:
        if priorities := self._open.pop(name).close():
            self.closed[name] = priorities

    def close_all(self) -> dict[str, list[int]]:
        for name in list(self._open):
            self.close(name)
        return self.closed

    def state(self) -> dict[str, list[int]]:
        return self.closed | {name: queue.state() for name, queue in self._open.items()}


_CLOSING_SETTINGS = ("CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT", "CLOSESPIDER_TIMEOUT")
_BEYOND_ANY_PRIORITY = 2**64


def queue_priority(settings: BaseSettings) -> Callable[[Request], int]:
    """Return what gives a request its priority in a queue, where the lowest goes first.

    With DEPTH_LIMIT the order is breadth-first. A page keeps the depth at which it is first
    found, so in any other order some are found too deep, and their links are cut off.
    """
    limit = settings.getint("DEPTH_LIMIT")
    if limit <= 0:
        return lambda request: -request.priority
    # In a crawl that is cut short, the spider's priorities choose which pages it gets.
    is_cut_short = any(map(settings.getfloat, _CLOSING_SETTINGS))
    per_depth, per_priority = (1, limit) if is_cut_short else (_BEYOND_ANY_PRIORITY, 1)

    def breadth_first(request: Request) -> int:
        # Pages at the limit lead nowhere. They are the most, and need not pile up in the queue.
        depth: int = min(request.meta.get("depth", 0), limit - 1)
        return depth * per_depth - request.priority * per_priority

    return breadth_first
