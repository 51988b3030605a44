"""Limits the turns that a job asks for to those that it can use soon."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator

_LEAST = 64
_PERIOD = 1.0


class Window:
    """Has room for about as many unused turns as the job used in the last second.

    Sites for which there is no room wait in the order in which they asked.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._needed: set[str] = set()
        # No request has asked for these yet, so they never keep out one that has.
        self._ahead: set[str] = set()
        self._outside: OrderedDict[str, float] = OrderedDict()
        self._uses: deque[float] = deque()

    def admit(self, site: str, gap: float, *, is_urgent: bool) -> bool:
        """Tell whether to ask for the site's turn now. If not, `fill` yields it later."""
        if is_urgent or (not self._outside and len(self._needed) < self._size()):
            self._outside.pop(site, None)
            self._needed.add(site)
            return True
        self._outside[site] = gap
        return False

    def admit_ahead(self, site: str) -> bool:
        has_room = not self._outside and len(self._needed) + len(self._ahead) < self._size()
        if has_room:
            self._ahead.add(site)
        return has_room

    def fill(self) -> Iterator[tuple[str, float]]:
        while self._outside and len(self._needed) < self._size():
            site, gap = self._outside.popitem(last=False)
            self._needed.add(site)
            yield site, gap

    def use(self, site: str) -> None:
        self.leave(site)
        self._uses.append(self._now())
        self._size()

    def leave(self, site: str) -> None:
        self._needed.discard(site)
        self._ahead.discard(site)

    def clear(self) -> None:
        self._outside.clear()

    def _size(self) -> int:
        since = self._now() - _PERIOD
        while self._uses and self._uses[0] < since:
            self._uses.popleft()
        return _LEAST + len(self._uses)
