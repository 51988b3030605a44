"""Whether a download slot can start a request now."""

from collections.abc import Callable
from math import inf

from ..internals import Engine

# A request needs some milliseconds to get from the queue to its slot. That matters only to
# a slot whose downloads take less than this, so only such a slot gets a second set in advance.
_QUICK = 0.1
_QUICK_SLOTS_KEPT = 1000


class Slots:
    """Keeps its own count, as Scrapy's slots learn of a request only when it arrives."""

    def __init__(self, engine: Engine, changed: Callable[[str], None]) -> None:
        self._engine = engine
        self._changed = changed
        self._loads: dict[str, int] = {}
        self._unsent: dict[str, int] = {}
        self._quick: set[str] = set()

    def load(self, slot: str) -> int:
        return self._loads.get(slot, 0)

    def wait(self, slot: str) -> float:
        """Return the seconds until the slot can take a request: infinite if an event decides."""
        concurrency, delay = self._engine.slot_limits(slot)
        if not delay and slot in self._quick:
            concurrency *= 2
        if self._loads.get(slot, 0) >= concurrency or (delay and slot in self._unsent):
            return inf
        return self._engine.slot_wait(slot) if delay else 0.0

    def add(self, slot: str) -> None:
        self._loads[slot] = self._loads.get(slot, 0) + 1
        self._unsent[slot] = self._unsent.get(slot, 0) + 1

    def start(self, slot: str) -> None:
        _decrement(self._unsent, slot)
        if self._engine.slot_limits(slot)[1]:
            self._changed(slot)

    def remove(self, slot: str, took: float | None) -> None:
        """`took` is the seconds that the download lasted, or None when it never started."""
        _decrement(self._loads, slot)
        if took is None:
            _decrement(self._unsent, slot)
        elif took >= _QUICK:
            self._quick.discard(slot)
        elif slot not in self._quick:
            if len(self._quick) >= _QUICK_SLOTS_KEPT:
                self._quick.clear()
            self._quick.add(slot)
        self._changed(slot)


def _decrement(counts: dict[str, int], key: str) -> None:
    if (count := counts.pop(key)) > 1:
        counts[key] = count - 1
