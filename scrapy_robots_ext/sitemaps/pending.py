"""The sitemaps of one site that have yet to be downloaded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..formats.urls import Origin, origin_of
from .discovery import Sitemap
from .spool import Spool

# How many of one origin's sitemaps may be left to time out side by side.
_MOST_AT_ONCE = 16
_FIRST = -100


class Pending:
    """Each origin has a line of its own, so that one which is slow or paced holds up no other.

    After those of `sitemap_urls` come the deepest, so that pages arrive before the last index.
    """

    def __init__(self, spool: Spool, name: str) -> None:
        self._spool = spool
        self._name = name
        self.sizes: dict[Origin, int] = {}
        self.under_way: Counter[Origin] = Counter()
        self._stalled: Counter[Origin] = Counter()

    def add(self, sitemaps: list[Sitemap]) -> None:
        lines = defaultdict(list)
        for sitemap in sitemaps:
            origin = origin_of(sitemap.url)
            assert origin
            lines[origin, _FIRST if sitemap.is_given else -sitemap.depth].append(sitemap)
        for (origin, rank), line in lines.items():
            self._spool.push(self._line(origin), line, rank)
            self.sizes[origin] = self.sizes.get(origin, 0) + len(line)

    def has_room(self, origin: Origin) -> bool:
        """One goes at a time, and two more for each that does not answer."""
        return self.under_way[origin] < min(1 + 2 * self._stalled[origin], _MOST_AT_ONCE)

    @contextmanager
    def watching(self, origin: Origin, on_room: Callable[[], None]) -> Iterator[Callable[[], None]]:
        """Give a function by which a download says that it has stalled."""
        stalls = 0

        def stalled() -> None:
            nonlocal stalls
            self._stalled[origin] += 1 - stalls
            stalls = 1
            on_room()

        try:
            yield stalled
        finally:
            self._stalled[origin] -= stalls

    def pop(self, origin: Origin) -> Sitemap:
        sitemap: Sitemap = self._spool.pop(self._line(origin), 1)[0]
        self.sizes[origin] -= 1
        if not self.sizes[origin]:
            del self.sizes[origin]
        return sitemap

    def clear(self) -> int:
        for origin in self.sizes:
            self._spool.clear(self._line(origin))
        dropped, self.sizes = sum(self.sizes.values()), {}
        return dropped

    def _line(self, origin: Origin) -> str:
        return f"sitemaps {self._name} {origin.url}"
