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

    def start(self, now: float) -> Flight:
        if now - self.last_start > _REST:
            self.run_began, self.sent_before_run = now, self.sent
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
