"""A stretch of refusals: from the first until a request sent after it is served."""

from dataclasses import dataclass, field

from .values import Flight


@dataclass(slots=True)
class Episode:
    # The first refused request, when its answer came, and the pages that the site had served.
    first: Flight
    began: float
    served_before: int
    # The same for the latest refusal.
    last: Flight
    last_heard: float
    # The fewest requests that were in flight beside a refused one.
    least_beside: int
    refusals: int = 0
    pages: set[str] = field(default_factory=set)
    # Those of the pages that had never been refused before.
    new_pages: int = 0
    proxies: set[str | None] = field(default_factory=set)
    # Whether the site said when to come back.
    is_stated: bool = False
    # Requests that were in flight when it began, and were served.
    served: int = 0
    # From the request with this number on, one at a time probes the site.
    probes_from: int | None = None
    probes_out: int = 0
    refused_probes: int = 0
    has_refused_a_lone_probe: bool = False

    @property
    def length(self) -> float:
        return self.last_heard - self.began

    def add(self, flight: Flight, now: float, page: str, proxy: str | None) -> None:
        self.last, self.last_heard = max(self.last, flight), now
        self.refusals += 1
        self.refused_probes += self.is_probe(flight) or page in self.pages
        self.has_refused_a_lone_probe |= self.is_probe(flight) and not flight.beside
        self.pages.add(page)
        self.proxies.add(proxy)
        self.least_beside = min(self.least_beside, flight.beside)

    def is_probe(self, flight: Flight) -> bool:
        return self.probes_from is not None and flight.number >= self.probes_from

    def is_ended_by(self, served: Flight) -> bool:
        return served.at >= self.began if self.probes_from is None else self.is_probe(served)
