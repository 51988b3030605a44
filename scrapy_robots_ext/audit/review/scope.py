"""Which part of the logs a review is about."""

from dataclasses import dataclass
from math import inf

DAY = 86400.0


@dataclass(frozen=True, slots=True)
class Scope:
    # Any hostname of the site, or the name of its group.
    host: str | None = None
    since: float = -inf
    # The first moment that is left out.
    until: float = inf
    # A product token in lower case.
    token: str | None = None
    # By how many seconds two jobs' clocks may differ, if by more than a tenth of the gap.
    clock_skew: float = 0.0

    @property
    def lead_in(self) -> float:
        """Earlier requests cannot bear on the period, as no gap or pause outlasts a day."""
        return self.since - DAY

    def overlaps(self, first: float, last: float) -> bool:
        return first < self.until and last >= self.lead_in
