"""Start times that all jobs draw from one series, for sites whose requests may overlap."""

import json
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf

from ..policy.clock import Clock
from ..policy.decisions import TURN_IN_USE, Cause, Wait
from ..policy.ready import WaitQueues
from .client import StoreClient
from .transaction import DAY, Operation, Transaction
from .turns import LEAD

# How late a start may be used, at the least: an event loop is never exactly on time.
_MIN_GRACE = 0.1
# Starts that were reserved closer together than this share of the interval are of no use.
_CLOSE_ENOUGH = 0.9
_FORGET_AFTER = 60.0


@dataclass(slots=True)
class _ReservedStarts:
    """The start times that this job has reserved for one site."""

    interval: float
    times: deque[float] = field(default_factory=deque)
    is_asking: bool = False
    used: int = 0
    last: float = -inf

    def first(self, now: float) -> float | None:
        since = now - max(_MIN_GRACE, self.interval / 2)
        return next((at for at in self.times if at >= since), None)


class SharedStarts:
    """Reserves starts in blocks, ahead of their time, so that a start costs no round trip."""

    def __init__(self, client: StoreClient, clock: Clock, waiting: WaitQueues) -> None:
        self._client = client
        self._now = clock.now
        self._waiting = waiting
        self._sites: dict[str, _ReservedStarts] = {}
        self._sweep_at = 0

    def wait(self, site: str, interval: float) -> Wait | None:
        """Return why a request cannot start now. It changes nothing."""
        if self._client.is_down:
            return None
        now, reserved = self._now(), self._sites.get(site)
        fits = reserved and reserved.interval >= _CLOSE_ENOUGH * interval
        if reserved and fits and (at := reserved.first(now)) is not None:
            return Wait(Cause.DELAY, at) if now < at else None
        if reserved and reserved.is_asking:
            return TURN_IN_USE
        return Wait(Cause.DELAY, pursue=partial(self.ask, site, interval))

    def ask(self, site: str, interval: float) -> None:
        if site not in self._sites:
            self._sweep()
        self._reserve(site, self._sites.setdefault(site, _ReservedStarts(interval)), interval)

    def use(self, site: str, interval: float) -> None:
        now, reserved = self._now(), self._sites.get(site)
        if reserved is None or (at := reserved.first(now)) is None:
            return
        while reserved.times.popleft() < at:
            pass
        reserved.used += 1
        runs_out = not reserved.times or reserved.last < now + LEAD / 2
        if runs_out and not reserved.is_asking and site in self._waiting:
            self._reserve(site, reserved, interval)

    def _reserve(self, site: str, reserved: _ReservedStarts, interval: float) -> None:
        def on_reserved(first: float) -> None:
            if reserved.interval < _CLOSE_ENOUGH * interval or reserved.first(self._now()) is None:
                reserved.times.clear()
            reserved.times += (first + number * interval for number in range(size))
            reserved.interval, reserved.last = interval, reserved.times[-1]
            reserved.is_asking = False
            self._waiting.wake(site)

        # A start that goes unused is lost to all jobs, so blocks grow only as they are used.
        size = min(ceil(LEAD / 2 / interval), 1 + 2 * reserved.used)
        reserved.is_asking, reserved.used = True, 0
        key = f"starts {site}"
        apply = partial(_reserve, key=key, interval=interval, size=size)
        self._client.submit(Operation((key,), apply, on_reserved))

    def _sweep(self) -> None:
        if len(self._sites) > self._sweep_at:
            since = self._now() - _FORGET_AFTER
            sites = self._sites.items()
            self._sites = {
                site: each for site, each in sites if each.is_asking or each.last > since
            }
            self._sweep_at = 2 * len(self._sites)


def _reserve(transaction: Transaction, key: str, interval: float, size: int) -> float:
    """Return the first of `size` starts, on our clock."""
    try:
        last, written = json.loads(transaction.values[key])
        # A clock that was set back must make no wait longer than it was.
        last -= max(0.0, written - transaction.now)
    except (KeyError, TypeError, ValueError):
        last = -inf
    # The result takes about as long again as this read did, and a start must not be old by then.
    soonest = transaction.now + min(transaction.after - transaction.before, LEAD)
    first = max(soonest, last + interval, transaction.earliest(interval))
    transaction.put(key, [first + (size - 1) * interval, transaction.now], DAY)
    return transaction.from_store(first)
