"""Whether one of Scrapy's download slots can start a request now."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from scrapy import Request

from ..policy.decisions import Cause, Resource, Wait
from .guard import require
from .versions import SLOT_CLOCK, SLOTS_OVERRUN

# A request needs some milliseconds to get from the queue to its slot. That matters only to
# a slot whose downloads take less than this, so only such a slot gets a second set in advance.
_QUICK = 0.1
_QUICK_SLOTS_KEPT = 1000


@dataclass(slots=True)
class Slot:
    """Our count of the requests that are in a download slot, or on their way there."""

    name: str
    load: int = 0
    unsent: int = 0


class Slots:
    """Keeps its own count, as Scrapy's slots learn of a request only when it arrives.

    `offer` is given the `on` of a wait whenever that slot may have room again.
    """

    name_for: Callable[[Request], str]

    def __init__(self, now: Callable[[], float], offer: Callable[[Resource], None]) -> None:
        self._now = now
        self._offer = offer
        self._in_use: dict[str, Slot] = {}
        self._quick: set[str] = set()

    def attach(self, downloader: Any) -> None:
        require(downloader, "get_slot_key", "slots", "per_slot_settings", "domain_concurrency")
        require(downloader, "_process_queue")
        self._downloader = downloader
        self._download_delay: float = downloader.settings.getfloat("DOWNLOAD_DELAY")
        self.name_for = downloader.get_slot_key
        if SLOTS_OVERRUN:
            require(downloader, "_wait_for_download")
            downloader._wait_for_download = partial(_count_at_once, downloader._wait_for_download)

    def wait(self, name: str) -> Wait | None:
        concurrency, delay = self._limits(name)
        if not delay and name in self._quick:
            concurrency *= 2
        slot = self._in_use.get(name)
        if slot and (slot.load >= concurrency or (delay and slot.unsent)):
            return Wait(Cause.BUSY, inf, Resource("slot", name))
        if delay and (seconds := self._delay_left(name)):
            return Wait(Cause.BUSY, self._now() + seconds, Resource("slot", name))
        return None

    def enter(self, name: str) -> Slot:
        slot = self._in_use.get(name)
        if slot is None:
            slot = self._in_use[name] = Slot(name)
        slot.load += 1
        slot.unsent += 1
        return slot

    def settle_delay(self, name: str) -> None:
        """Once the slot's delay is over, keep it from drawing its jitter a second time."""
        slot = self._downloader.slots.get(name)
        if slot and slot.delay and not slot.queue and not self._delay_left(name):
            slot.close()
            slot.lastseen = 0

    def let_pass(self, name: str, is_urgent: Callable[[Request], bool]) -> None:
        """Start the first urgent request in a slot's queue, even if the slot is full."""
        slot = self._downloader.slots.get(name)
        for entry in slot.queue if slot else ():
            if is_urgent(entry[0]):
                slot.queue.remove(entry)
                slot.queue.appendleft(entry)
                concurrency, slot.concurrency = slot.concurrency, len(slot.transferring) + 1
                self._downloader._process_queue(slot)
                slot.concurrency = concurrency
                return

    def start(self, slot: Slot) -> None:
        slot.unsent -= 1
        if self._limits(slot.name)[1]:
            self._offer(Resource("slot", slot.name))

    def leave(self, slot: Slot, took: float | None) -> None:
        """`took` is the seconds that the download lasted, or None when it never started."""
        slot.load -= 1
        if not slot.load:
            del self._in_use[slot.name]
        if took is None:
            slot.unsent -= 1
        elif took >= _QUICK:
            self._quick.discard(slot.name)
        elif slot.name not in self._quick:
            if len(self._quick) >= _QUICK_SLOTS_KEPT:
                self._quick.clear()
            self._quick.add(slot.name)
        self._offer(Resource("slot", slot.name))

    def _limits(self, name: str) -> tuple[int, float]:
        """Return the slot's concurrency and delay."""
        downloader = self._downloader
        if slot := downloader.slots.get(name):
            return slot.concurrency, slot.delay
        own = downloader.per_slot_settings.get(name, {})
        delay = own.get("delay", self._download_delay)
        return own.get("concurrency", downloader.domain_concurrency), delay

    def _delay_left(self, name: str) -> float:
        slot = self._downloader.slots.get(name)
        if slot is None or not slot.delay:
            return 0.0
        jitter = slot.jitter if hasattr(slot, "jitter") else 0.5 * slot.randomize_delay
        # Seeded by the last start, so that asking again gives the same answer.
        factor = 1 + random.Random(slot.lastseen).uniform(-jitter, jitter) if jitter else 1
        return max(0.0, float(slot.lastseen + slot.delay * factor - SLOT_CLOCK()))


def _count_at_once(start: Callable[..., Any], slot: Any, request: Request, done: Any) -> Any:
    """Under asyncio a slot counts a download a turn too late, and so starts its whole queue."""
    slot.transferring.add(request)
    return start(slot, request, done)
