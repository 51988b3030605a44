"""A heap in which each key stands once and can be moved."""

import heapq
from typing import Any


class KeyedHeap:
    """Moving or removing a key leaves its old entry behind, to be skipped or swept later."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, str]] = []
        self._current: dict[str, tuple[Any, str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._current

    def set(self, key: str, order: Any) -> None:
        entry = order, key
        if self._current.get(key) != entry:
            self._current[key] = entry
            heapq.heappush(self._entries, entry)
            if len(self._entries) > 2 * len(self._current) + 64:
                self._entries = sorted(self._current.values())

    def discard(self, key: str) -> None:
        self._current.pop(key, None)

    def first(self) -> tuple[Any, str] | None:
        entries = self._entries
        while entries:
            if self._current.get(entries[0][1]) is entries[0]:
                return entries[0]
            heapq.heappop(entries)
        return None
