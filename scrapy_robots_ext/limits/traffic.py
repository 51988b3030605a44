"""The counts that every site has, whether it ever refuses or not."""

from dataclasses import dataclass
from math import inf

from .values import Flight

# A crawl that rests for this many seconds has a site's full burst before it again.
_REST = 30.0


@dataclass(slots=True)
class Traffic:
    sent: int = 0
    in_flight: int = 0
    refused: int = 0
    last_start: float = -inf
    # The first request since the latest rest.
    run_began: float = -inf
    sent_before_run: int = 0
    # The highest number of a request that was served, or -1.
    latest_served: int = -1
    # The most requests in flight beside a served one, and how often that was seen.
    most_beside: int = 0
    times_most: int = 0
    # The other jobs on the site: the pages that each was served, and until when it is at work.
    others: dict[str, tuple[int, float]] | None = None
    served_elsewhere: int = 0
    # When another job joined this one, or this one others.
    met_at: float = -inf

    def jobs(self, now: float) -> int:
        return 1 + sum(until > now for _, until in self.others.values()) if self.others else 1

    def served_before(self, number: int) -> int:
        """Return how many requests, of any job, were not refused before ours with this number."""
        return number - self.refused + self.served_elsewhere

    def count_job(
        self, job: str, pages: int, busy_until: float, now: float, *, is_learning: bool
    ) -> int:
        """Return how many pages the job has been served since we last heard from it."""
        others = self.others or {}
        # Those served before we first heard of it count only towards a first refusal of ours.
        before = others[job][0] if job in others else 0 if is_learning else pages
        news = max(pages - before, 0)
        if job not in others and busy_until > now and not is_learning:
            self.met_at = now
        self.others = {name: each for name, each in others.items() if each[1] > now - _REST}
        self.others[job] = pages, busy_until
        self.served_elsewhere += news
        return news

    def start(self, now: float) -> Flight:
        if now - self.last_start > _REST:
            self.run_began, self.sent_before_run = now, self.sent
        if not self.sent and self.jobs(now) > 1:
            self.met_at = now
        flight = Flight(now, self.sent, self.in_flight)
        self.sent += 1
        self.in_flight += 1
        self.last_start = now
        return flight

    def served(self, flight: Flight) -> None:
        if flight.number > self.latest_served:
            self.latest_served = flight.number
        if flight.beside > self.most_beside:
            self.most_beside, self.times_most = flight.beside, 1
        elif flight.beside == self.most_beside:
            self.times_most += 1
