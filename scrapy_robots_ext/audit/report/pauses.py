"""A site's pauses as they were kept. A `pause` record says only what the crawl meant to do."""

from dataclasses import dataclass
from math import inf

from ...formats.audit import ASKED_PAUSES, PauseRecord

_ROWS = 20
# A shorter silence of our own is only the usual time between two requests.
_SHORTEST_OWN = 1.0
# Rate-limit headers give their reset in whole seconds.
RESET_ROUNDING = 1.0
# The log's times are rounded, and taken a moment apart from the crawl's own.
ROUNDING = 0.001


@dataclass(slots=True)
class KeptPause:
    """One silence, however many responses called for it."""

    start: float
    run: str
    # The longest that one response asked for, and why. 0 for a pause of our own.
    asked: float = 0.0
    cause: str = ""
    asked_until: float = -inf
    own_until: float = -inf
    next_request: float | None = None
    # The logs show nothing after this, unless a request follows.
    logged_until: float = inf

    @property
    def seconds(self) -> float:
        """Return for how much of it no request was sent."""
        silent_until = self.next_request or self.logged_until
        end = min(silent_until, max(self.asked_until, min(self.own_until, self.logged_until)))
        return max(0.0, end - self.start)

    @property
    def is_broken(self) -> bool:
        slack = ROUNDING + RESET_ROUNDING * (self.cause == "rate_limit")
        return self.next_request is not None and self.next_request < self.asked_until - slack

    def add(self, record: PauseRecord) -> None:
        end = record.end
        if record.cause not in ASKED_PAUSES:
            self.own_until = max(self.own_until, end)
        elif record.cause == self.cause == "rate_limit":
            # A site's later word on its rate limit replaces the earlier.
            self.asked, self.asked_until = end - self.start, end
        elif end > self.asked_until:
            self.asked, self.asked_until = max(self.asked, record.seconds), end
            self.cause = record.cause


class KeptPauses:
    """Hears one site's pauses and requests in order of time, and sums up those in the period."""

    def __init__(self, since: float, until: float) -> None:
        self._since, self._until = since, until
        self._latest: KeptPause | None = None
        # The first few.
        self.rows: list[KeptPause] = []
        self.asked_count = self.own_count = self.broken_count = 0
        self.seconds = 0.0

    @property
    def count(self) -> int:
        return self.asked_count + self.own_count

    def add(self, record: PauseRecord) -> None:
        latest = self._latest
        if not latest or (latest.next_request and record.time >= latest.asked_until):
            self.finish()
            latest = self._latest = KeptPause(record.time, record.run, logged_until=self._until)
        latest.add(record)

    def request(self, time: float) -> None:
        if self._latest and self._latest.next_request is None:
            self._latest.next_request = time

    def run_ended(self, run: str, time: float) -> None:
        if self._latest and self._latest.run == run:
            self._latest.logged_until = min(time, self._until)

    def finish(self) -> None:
        """Count the latest pause, which is over."""
        pause, self._latest = self._latest, None
        if not pause or max(pause.start + pause.seconds, pause.asked_until) < self._since:
            return
        if pause.asked or pause.seconds >= _SHORTEST_OWN:
            self.asked_count += bool(pause.asked)
            self.own_count += not pause.asked
            self.broken_count += pause.is_broken
            self.seconds += pause.seconds
            if len(self.rows) < _ROWS:
                self.rows.append(pause)
