"""A heap in which each key stands once and can be moved."""

import heapq
from itertools import count
from typing import Any, TypeVar

K = TypeVar("K")

_tie_breakers = count()


class KeyedHeap(dict[K, tuple[Any, int, K]]):
    """Add with `set`, and remove as from any dict. Among equals, the earliest comes first.

    Moving or removing a key leaves its old entry in the heap, to be skipped or swept later.
    """

    __slots__ = ("_heap",)

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, K]] = []

    def set(self, key: K, order: Any) -> None:
        known = self.get(key)
        if known is None or known[0] != order:
            entry = self[key] = order, next(_tie_breakers), key
            heapq.heappush(self._heap, entry)
            if len(self._heap) > 2 * len(self) + 16:
                self._heap = sorted(self.values())

    def first(self) -> K:
        heap = self._heap
        while self.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][2]

    def first_order(self) -> Any:
        return self[self.first()][0]
