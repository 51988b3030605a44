"""A heap in which each key stands once and can be moved."""

import heapq
from typing import Any

_Entry = tuple[Any, str]


class KeyedHeap(dict[str, _Entry]):
    """Maps each key to its order and itself. Add with `set`, and remove as from any dict.

    Moving or removing a key leaves its old entry in the heap, to be skipped or swept later.
    """

    def __init__(self) -> None:
        self._heap: list[_Entry] = []

    def set(self, key: str, order: Any) -> None:
        entry = order, key
        if self.get(key) != entry:
            self[key] = entry
            heapq.heappush(self._heap, entry)
            if len(self._heap) > 2 * len(self) + 64:
                self._heap = sorted(self.values())

    def first(self) -> _Entry:
        heap = self._heap
        while self.get(heap[0][1]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0]
