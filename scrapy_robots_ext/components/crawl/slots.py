"""Whether a download slot can start a request now."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from ..internals import Engine

# A request needs some milliseconds to get from the queue to its slot. That matters only to
# a slot whose downloads take less than this, so only such a slot gets a second set in advance.
_QUICK = 0.1
_QUICK_SLOTS_KEPT = 1000


@dataclass(slots=True)
class Slot:
    name: str
    concurrency: int
    load: int = 0
    unsent: int = 0
    waiting_hosts: set[str] = field(default_factory=set)


class Slots:
    """Keeps its own count, as Scrapy's slots learn of a request only when it arrives."""

    def __init__(self, engine: Engine, wake: Callable[[str], None]) -> None:
        self._engine = engine
        self._wake = wake
        self._in_use: dict[str, Slot] = {}
        self._quick: set[str] = set()

    def load(self, name: str) -> int:
        slot = self._in_use.get(name)
        return slot.load if slot else 0

    def wait(self, name: str, host: str) -> float:
        """Return the seconds until the slot can take a request: infinite if an event decides.

        A host that has to wait is woken when the slot changes.
        """
        concurrency, delay = self._engine.slot_limits(name)
        if not delay and name in self._quick:
            concurrency *= 2
        slot = self._in_use.get(name)
        if slot and (slot.load >= concurrency or (delay and slot.unsent)):
            wait = inf
        else:
            wait = self._engine.slot_wait(name) if delay else 0.0
        if slot and wait:
            slot.waiting_hosts.add(host)
        return wait

    def enter(self, name: str) -> Slot:
        slot = self._in_use.get(name)
        if slot is None:
            slot = self._in_use[name] = Slot(name, self._engine.slot_limits(name)[0])
        slot.load += 1
        slot.unsent += 1
        return slot

    def start(self, slot: Slot) -> None:
        slot.unsent -= 1
        if slot.waiting_hosts and self._engine.slot_limits(slot.name)[1]:
            self._wake_hosts(slot)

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
        if slot.waiting_hosts:
            self._wake_hosts(slot)

    def _wake_hosts(self, slot: Slot) -> None:
        while slot.waiting_hosts:
            self._wake(slot.waiting_hosts.pop())
