"""Makes one limit of those that the jobs on a store have for a site.

Each job posts how many pages it has been served, and what it knows. All take over the latest
lesson, and count each other's pages towards the next. While more than one is at work on a site,
they draw their starts from one series in the store. A job that is alone does not wait for it.
"""

import uuid
from collections.abc import Callable
from math import inf
from typing import Any

from msgspec.structs import replace

from ..policy.decisions import Cause, Wait
from ..store.leases import Leases
from .limit import Limit

_KIND = "limit"
# For how long a job that starts later takes a limit over.
_LIFE = 600.0


class Peers:
    def __init__(
        self, leases: Leases, now: Callable[[], float], limit_of: Callable[[str], Limit]
    ) -> None:
        self._leases = leases
        self._now = now
        self._limit_of = limit_of
        self._job = uuid.uuid4().hex[:12]
        leases.notes.listen(_KIND, self._hear)

    def wait(self, site: str, limit: Limit) -> Wait | None:
        """Return why the other jobs leave no start now. It changes nothing."""
        if not (gap := self._shared_gap(limit)):
            return None
        wait = self._leases.starts.wait(site, gap)
        return self._leases.outage() or (wait and replace(wait, cause=Cause.RATE_LIMIT))

    def take_start(self, site: str, limit: Limit) -> None:
        if gap := self._shared_gap(limit):
            self._leases.starts.use(site, gap)

    def tell(self, site: str, limit: Limit) -> None:
        if not (limit.is_known or limit.is_probed):
            return
        now = self._now()
        hold = limit.hold(now)
        held = hold.until - now if hold and hold.until < inf else 0.0
        value = {
            "job": self._job,
            "pages": limit.own_pages,
            # By then it will have told more, if it is still at work on the site.
            "busy_for": 3 + held + 3 * limit.gap * limit.jobs(now),
            "limit": limit.snapshot(now),
        }
        self._leases.notes.post(_KIND, site, value, _LIFE + held)

    def _hear(self, site: str, value: Any, age: float) -> None:
        job, pages, busy_for = str(value["job"]), int(value["pages"]), float(value["busy_for"])
        self._limit_of(site).hear_job(job, pages, busy_for, value["limit"], age, self._now())

    def _shared_gap(self, limit: Limit) -> float:
        return limit.gap if limit.jobs(self._now()) > 1 else 0.0
