"""How long a site's remaining requests will take."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from ..formats.pace import NO_PACE, Pace
from ..policy import hours

_DAY, _STEP = 86400, 60
# The means follow this many of the latest requests.
_MEMORY = 500
# A longer wait, such as for the next Visit-time, says nothing of the usual speed.
_LONGEST_USUAL_WAIT = 120.0


class Backlog(NamedTuple):
    """The pages of a site that are known of, but not yet in the scheduler."""

    pages: int
    # Sitemaps that remain unread will bring more.
    has_more: bool


@dataclass(slots=True)
class Speed:
    """What a site's requests take beyond its stated gap.

    That is measured from the end of one to the end of the next, while others were waiting. So it
    holds the response time, and also short pauses, retries, DOWNLOAD_DELAY and other jobs' turns.
    """

    pace: Pace = NO_PACE
    overhead: float = 0.0
    # The seconds between starts that a rate limit leaves.
    limit_gap: float = 0.0
    # The share of requests that are sent, as a refused one takes no time.
    sent_share: float = 1.0
    _samples: int = 0
    _outcomes: int = 0
    _busy_since: float | None = None

    def served(self, now: float, took: float, gap: float, *, has_more: bool) -> None:
        if self._busy_since is not None and now - self._busy_since - gap < _LONGEST_USUAL_WAIT:
            self._samples = min(self._samples + 1, _MEMORY)
            self.overhead += (now - self._busy_since - gap - self.overhead) / self._samples
        elif not self._samples:
            self.overhead = took
        self._busy_since = now if has_more else None
        self.count(is_sent=True)

    def count(self, *, is_sent: bool) -> None:
        self._outcomes = min(self._outcomes + 1, _MEMORY)
        self.sent_share += (is_sent - self.sent_share) / self._outcomes

    def start_over(self) -> None:
        """Forget what was measured, as under a rate limit that no longer holds."""
        self._samples, self._busy_since = 0, None
        self.overhead = 0.0

    def cycle(self, gap: float) -> float:
        """Return the seconds from one request to the next."""
        return max(gap + max(0.0, self.overhead), self.limit_gap)

    def seconds_for(self, pages: int, gap: float, wall: float, max_delay: float) -> float:
        """`gap` is the site's present one. A pace that changes with the hour is followed."""
        left, pace = pages * self.sent_share, self.pace
        if not (pace.visit_times or any(rate.window for rate in pace.request_rates)):
            return left * self.cycle(gap)
        # The requests a second in each minute of the coming day.
        start, rates = wall - wall % _STEP, []
        for minute in range(0, _DAY, _STEP):
            is_open = not hours.opens_in(pace, start + minute, max_delay)
            cycle = self.cycle(hours.gap_within(pace, start + minute, max_delay))
            rates.append(is_open / max(cycle, 1e-6))
        if not any(rates):
            return inf
        days, left = divmod(left + rates[0] * (wall - start), sum(rates) * _STEP)
        seconds = days * _DAY - (wall - start)
        for rate in rates:
            if left <= rate * _STEP:
                return max(0.0, seconds + (left and left / rate))
            left -= rate * _STEP
            seconds += _STEP
        return seconds


def show_duration(seconds: float) -> str:
    """Return H:MM:SS, also beyond a day."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
