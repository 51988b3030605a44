"""Holds each site's pages in the spool, and hands them on no faster than the crawl takes them."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from ..loop import Alarm
from ..spool import Spool
from .tasks import SLICE

# How many requests a site may have queued: its share of the total, within these bounds.
_MAX_QUEUED, _MAX_FOR_SITE, _MIN_FOR_SITE = 2048, 64, 4
# Other workers may empty a shared queue, which nothing here would notice.
_POLL_INTERVAL = 0.5


class PageFeeder:
    """Calls `send` with a site's next pages whenever few of its requests are `queued`."""

    def __init__(
        self, spool: Spool, queued: Callable[[str], int], send: Callable[[Any], None]
    ) -> None:
        self._spool = spool
        self._queued = queued
        self._send = send
        # The number of pages that each site has waiting.
        self.waiting: dict[str, int] = {}
        self._due: dict[str, None] = {}
        self._when_empty: dict[str, dict[Callable[[], None], None]] = {}
        self._alarm = Alarm(monotonic, self._feed)
        self._next_poll = 0.0
        self._is_closed = False

    def add(self, site: str, pages: list[Any]) -> None:
        self._spool.push(f"pages {site}", pages)
        self.waiting[site] = self.waiting.get(site, 0) + len(pages)
        self.wake(site)

    def when_empty(self, site: str, call: Callable[[], None]) -> None:
        self._when_empty.setdefault(site, {})[call] = None

    def wake(self, site: str) -> None:
        if site in self.waiting and not self._is_closed:
            self._due[site] = None
            self._alarm.set(0)

    def wake_all(self) -> bool:
        """Feed every site that has room, and tell whether any has."""
        with_room = [site for site in self.waiting if self._room(site)]
        for site in with_room:
            self.wake(site)
        return bool(with_room)

    def close(self) -> None:
        self._is_closed = True
        self._alarm.cancel()

    def _room(self, site: str) -> int:
        limit = max(_MIN_FOR_SITE, min(_MAX_FOR_SITE, _MAX_QUEUED // len(self.waiting)))
        queued = self._queued(site)
        return limit - queued if queued <= limit // 2 else 0

    def _feed(self) -> None:
        now = monotonic()
        if now >= self._next_poll:
            self._next_poll = now + _POLL_INTERVAL
            self._due |= dict.fromkeys(self.waiting)
        while self._due and not self._is_closed and monotonic() < now + SLICE:
            site = next(iter(self._due))
            del self._due[site]
            if room := self._room(site):
                self._top_up(site, room)
        if self.waiting and not self._is_closed:
            self._alarm.set(0 if self._due else self._next_poll)

    def _top_up(self, site: str, room: int) -> None:
        pages = self._spool.pop(f"pages {site}", room)
        self.waiting[site] -= len(pages)
        if self.waiting[site]:
            # Again, as the scheduler may drop these.
            self._due[site] = None
        else:
            del self.waiting[site]
        for page in pages:
            self._send(page)
        if site not in self.waiting:
            for call in self._when_empty.pop(site, ()):
                call()
