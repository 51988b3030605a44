"""Keeps the sitemaps that are being downloaded within one memory budget."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from math import inf
from time import monotonic

from scrapy import Request, signals
from scrapy.exceptions import StopDownload
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later

from ..compat.engine import Engine
from ..loop import Alarm
from ..meta_keys import SITEMAP_KEY
from .tasks import Resume, wait_in

# Downloads start while the first is not spent, and are put off once the second is.
_BUDGET, _LIMIT = 24 << 20, 40 << 20
# A download up to this size is never put off. A larger one is taken to be of the usual size.
SMALL, _USUAL = 256 << 10, 4 << 20
_OPEN_AT_ONCE = 256
_MOST_PUT_OFF = 2
# After this long without an answer, nothing waits for a download any more.
_PATIENCE = 0.25
# When no large download has begun or ended for this long, they are slow, and not waited for either.
_SLOW = 1.0


@dataclass(eq=False)
class Transfer:
    # What its request has under SITEMAP_KEY.
    number: int
    on_stalled: Callable[[], None]
    may_be_put_off: bool
    is_put_off: bool = False
    is_answered: bool = False
    received: int = 0
    size: int = 0


_Line = deque[tuple[Transfer, Resume]]


class Transfers:
    """A size is known only from the answer, and a site that is slow or paced must hold up no
    other. So few start at once, each makes way soon, and a large one that answers while the
    budget is spent is stopped, to be asked for again."""

    def __init__(self, engine: Engine, signal_manager: SignalManager) -> None:
        self._engine = engine
        self._numbers = count(1)
        self._line: _Line = deque()
        self._put_off: _Line = deque()
        self._transfers: dict[int, Transfer] = {}
        self._new: dict[Transfer, float] = {}
        self._open: set[Transfer] = set()
        self._spent = 0
        self._slow_at = 0.0
        self._alarm = Alarm(monotonic, self._admit)
        signal_manager.connect(self._sent, signals.request_reached_downloader)
        signal_manager.connect(self._answered, signals.headers_received)
        signal_manager.connect(self._received, signals.bytes_received)

    @asynccontextmanager
    async def place(
        self, on_stalled: Callable[[], None] = lambda: None, *, times_put_off: int = 0
    ) -> AsyncIterator[Transfer]:
        transfer = Transfer(next(self._numbers), on_stalled, times_put_off < _MOST_PUT_OFF)
        line = self._put_off if times_put_off else self._line
        self._alarm.set(0)
        await wait_in(line, transfer)
        try:
            yield transfer
        finally:
            del self._transfers[transfer.number]
            self._new.pop(transfer, None)
            self._open.discard(transfer)
            self._spend(-transfer.size)
            if self._line or self._put_off:
                self._alarm.set(0)

    def close(self) -> None:
        self._alarm.cancel()
        self._admit()

    def _admit(self) -> None:
        now = monotonic()
        self._new = {each: until for each, until in self._new.items() if until > now}
        while line := self._next_line(now):
            transfer, resume = line.popleft()
            self._transfers[transfer.number] = transfer
            self._new[transfer] = now + _PATIENCE
            call_later(0, resume, None)
        if self._line or self._put_off:
            times = [*self._new.values(), self._slow_at]
            self._alarm.set(min((each for each in times if each > now), default=inf))

    def _next_line(self, now: float) -> _Line | None:
        if self._engine.is_closing:
            return self._put_off or self._line
        if len(self._open) >= _OPEN_AT_ONCE:
            return None
        expected = _USUAL * sum(not each.size for each in self._new)
        if self._spent + expected < _BUDGET:
            return self._put_off or self._line
        # The next may well be small.
        return self._line if now >= self._slow_at and expected < _BUDGET else None

    def _of(self, request: Request) -> Transfer | None:
        return self._transfers.get(request.meta.get(SITEMAP_KEY, 0))

    def _sent(self, request: Request) -> None:
        if transfer := self._of(request):
            # Or a few dead sitemaps would use up CONCURRENT_REQUESTS until they time out.
            self._engine.stop_counting(request)
            transfer.received = 0
            if transfer not in self._open:
                self._open.add(transfer)
                call_later(_PATIENCE, self._check, transfer)

    def _check(self, transfer: Transfer) -> None:
        if transfer in self._open and not transfer.is_answered:
            transfer.on_stalled()

    def _answered(self, body_length: object, request: Request) -> None:
        if transfer := self._of(request):
            transfer.is_answered = True
            if isinstance(body_length, int) and body_length > SMALL:
                self._grow(transfer, body_length)

    def _received(self, data: bytes, request: Request) -> None:
        if transfer := self._of(request):
            transfer.received += len(data)
            if transfer.received > max(SMALL, transfer.size):
                self._grow(transfer, transfer.received + _USUAL)

    def _grow(self, transfer: Transfer, size: int) -> None:
        if transfer.may_be_put_off and not transfer.size and self._spent >= _LIMIT:
            transfer.is_put_off = True
            raise StopDownload(fail=True)
        self._spend(size - transfer.size)
        transfer.size = size

    def _spend(self, size: int) -> None:
        self._spent += size
        if size:
            self._slow_at = monotonic() + _SLOW
