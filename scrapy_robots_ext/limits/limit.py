"""One site's limit. It sees every request start and end, and says when the next may start."""

from math import inf
from typing import Any

from .learner import Learner
from .proxies import Proxies
from .quotas import Quotas
from .refusals import Refusals
from .traffic import Traffic
from .values import AS_USUAL, REFUSING_STATUSES, Flight, Hold, Outcome, Patience, Result


class Limit:
    """A site that neither refuses nor states a limit has a few counters and none of the parts."""

    __slots__ = ("_learns", "_parts", "_patience", "_proxies", "_quotas", "_traffic")

    def __init__(self, patience: Patience, *, learns: bool) -> None:
        self._patience = patience
        self._learns = learns
        self._traffic = Traffic()
        self._quotas: Quotas | None = None
        self._proxies: Proxies | None = None
        self._parts: tuple[Learner, Refusals] | None = None

    @property
    def is_known(self) -> bool:
        """Whether the site has shown a limit, which is then worth keeping and sharing."""
        return bool(self._quotas or (self._parts and self._parts[0].knows_a_limit))

    @property
    def is_probed(self) -> bool:
        return self._parts is not None and self._parts[0].is_probing

    @property
    def gap(self) -> float:
        """The seconds between two starts at the rate that was learnt, or 0."""
        return self._parts[0].gap if self._parts else 0.0

    @property
    def in_flight(self) -> int:
        return self._traffic.in_flight

    @property
    def is_watched(self) -> bool:
        """Whether the site has ever refused or stated a limit. No other is ever held."""
        return self._parts is not None or self._quotas is not None

    @property
    def own_pages(self) -> int:
        traffic = self._traffic
        return traffic.sent - traffic.refused - traffic.in_flight

    def jobs(self, now: float) -> int:
        """Return how many jobs are at work on the site, this one among them."""
        return self._traffic.jobs(now)

    def hear_job(
        self,
        job: str,
        pages: int,
        busy_for: float,
        snapshot: dict[str, Any],
        age: float,
        now: float,
    ) -> None:
        """Hear of another job's pages so far, and of what it knew `age` seconds ago."""
        is_learning = self.is_probed and not self.is_known
        busy_until = now - age + busy_for
        news = self._traffic.count_job(job, pages, busy_until, now, is_learning=is_learning)
        self.restore(snapshot, age, now)
        if self._parts:
            self._parts[0].served_elsewhere(news, now)

    def hold(self, now: float, unsent: int = 0) -> Hold | None:
        """Return why no request may start now. `unsent` others have their turn and will start."""
        hold = self._parts[0].hold(now, unsent) if self._parts else None
        if self._quotas:
            own = self._traffic.in_flight + unsent
            # Any other job is taken to be about as busy as this one.
            until = self._quotas.next_start(now, own, (own + 1) * self.jobs(now) - 1)
            if until > (hold.until if hold else now):
                return Hold(until, is_stated=until < inf)
        return hold

    def start(self, now: float) -> Flight:
        flight = self._traffic.start(now)
        if self._parts:
            self._parts[0].started(flight)
        return flight

    def end(self, flight: Flight, now: float, answer: Result | None) -> Outcome:
        """Learn from how a request ended. A download that failed has no answer."""
        self._traffic.in_flight -= 1
        if self._parts:
            self._parts[0].ended(flight, now)
        self.hear(flight.at, now, answer, flight.beside + self._traffic.sent - flight.number - 1)
        if answer is None:
            return AS_USUAL
        if answer.proxy and self._proxies is None:
            self._proxies = Proxies()
        if answer.status in REFUSING_STATUSES:
            return self._refused(flight, now, answer)
        self._traffic.served(flight)
        if self._proxies:
            self._proxies.served(answer.proxy)
        lesson = None
        if self._parts:
            learner, refusals = self._parts
            refusals.pages.served(answer.page)
            lesson = learner.served(flight, now, answer)
        # On a redirect, Retry-After is for the redirected request alone (RFC 9110 10.2.3).
        wait = answer.stated.retry_after if 300 <= answer.status < 400 else None
        return Outcome(page_wait=wait or 0.0, lesson=lesson) if wait or lesson else AS_USUAL

    def hear(self, sent_at: float, now: float, answer: Result | None, overlapping: int = 0) -> None:
        """Take the site's word on the requests that remain."""
        quotas = answer.stated.quotas if answer else ()
        if (
            self._quotas is None
            and answer
            and (quotas or (answer.status == 429 and answer.is_stated))
        ):
            self._quotas = Quotas(has_served=self._traffic.latest_served >= 0)
        if self._quotas is not None:
            self._quotas.hear(sent_at, now, answer, (overlapping + 1) * self.jobs(now) - 1)

    def snapshot(self, now: float) -> dict[str, Any]:
        """Return what is known as JSON values, with times counted from now."""
        traffic = self._traffic
        return {
            "idle": min(now - traffic.last_start, 1e9),
            "has_served": traffic.latest_served >= 0,
            "quotas": self._quotas.snapshot(now, traffic.in_flight) if self._quotas else {},
            "learnt": self._parts and self._parts[0].snapshot(now),
        }

    def restore(self, snapshot: dict[str, Any], age: float, now: float) -> None:
        """Go on from a snapshot that this job or another took `age` seconds ago."""
        traffic, then = self._traffic, now - max(age, 0.0)
        if not traffic.sent:
            traffic.last_start = max(traffic.last_start, then - snapshot["idle"])
            traffic.run_began = now
        if snapshot["has_served"]:
            traffic.latest_served = max(traffic.latest_served, 0)
        if snapshot["quotas"]:
            self._quotas = self._quotas or Quotas(has_served=False)
            self._quotas.restore(snapshot["quotas"], then)
        if snapshot["learnt"] and self._learns:
            self._made_parts()[0].restore(snapshot["learnt"], then, now)

    def _refused(self, flight: Flight, now: float, answer: Result) -> Outcome:
        learner, refusals = self._made_parts()
        self._traffic.refused += 1
        is_proxys = self._proxies is not None and self._proxies.refuses_only(answer.proxy)
        if answer.is_stated or (self._learns and (learner.is_probing or not is_proxys)):
            return refusals.judge(flight, now, answer)
        return AS_USUAL

    def _made_parts(self) -> tuple[Learner, Refusals]:
        if self._parts is None:
            learner = Learner(self._traffic, self._patience, learns=self._learns)
            self._parts = learner, Refusals(self._traffic, learner, self._patience)
        return self._parts
