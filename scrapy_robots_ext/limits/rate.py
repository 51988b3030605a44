"""The rate that a site allows, worked out from what it serves and refuses.

From the end of one episode of refusals to the end of the next, a site serves what its limit
allows, so pages over time estimate the limit. The crawl runs just below the estimate for a
plateau of pages, and then ever faster until the site refuses again. The more the estimates
agree, the longer the plateau.
"""

from collections import deque
from dataclasses import asdict, dataclass
from math import exp, inf, log, sqrt
from typing import Any, NamedTuple

from .episode import Episode

# The numbers were fitted on the simulator in tests/limits, with seeds below 5,000.
# Changes of rate are natural logarithms, so 0.02 is about 2%.
_MARGIN = 0.025
_PLATEAU_RISE = 0.025
_STEEPEST_STEP = 0.11
_AGREEMENT = 0.2
_HOPE = 0.016
# Doubt is how much higher than the estimate the limit may be. A share is taken at once.
_WIDEST_DOUBT, _DOUBT_TAKEN, _DOUBT_TRIED = 3.0, 0.25, 0.75
# Lengths in pages.
_LEAST_TRUST, _FULL_TRUST = 18.0, 150.0
_CLIMB = 24.0
_FEW, _MANY = 12, 30
_PAGES_FOR_A_REFUSAL = 30
# Past the plateau the steps grow e-fold in this share of it, or of the horizon.
_BEND, _HORIZON_BEND = 0.1, 0.6
_PLATEAU_HORIZONS, _PLATEAU_SECONDS = 1.2, 3.0
# Beyond this share of refused requests, plateaus are stretched.
_REFUSAL_BUDGET = 0.01
_SHORTEST_BAN, _AFTER_A_BAN = 15.0, 0.85
_FIRST_PAUSE, _LONGEST_PAUSE = 0.3, 60.0
_NO_LIMIT = 1000.0


class Mark(NamedTuple):
    """A request's start, and how many of those sent before it were not refused."""

    at: float
    served: int


@dataclass(slots=True)
class _Knowledge:
    """All that outlives a job. A rate of 0 is none."""

    rate: float = 0.0
    estimate: float = 0.0
    trust: float = _LEAST_TRUST
    pages: int = 0
    plateau: float = 1.0
    # The estimate may be too low by this much, which is tried over the first pages.
    climb: float = 0.0
    climb_pages: float = 1.0
    # The latest outage, and the longest: how late the site may be to show that we are too fast.
    outage: float = 0.0
    horizon: float = 0.0
    # The longest that the site is known to have refused, without the wait for the next probe.
    longest_refusal: float = 0.0
    # Seconds for which to keep away from the limit of a site that bans.
    calm: float = 0.0
    # What the site served before it first refused, which shows the burst that it allows.
    first_pages: int = 0
    first_seconds: float = 0.0


class Rate:
    def __init__(self, mark: Mark) -> None:
        self._known = _Knowledge()
        self._mark = mark
        # Marks along the way since, one for each 2% of speed gained.
        self._trail: deque[Mark] = deque(maxlen=64)
        self._trail_rate = 0.0
        self._ends: deque[Mark] = deque(maxlen=4)
        self._last_served_at = mark.at
        self._last_refusal = self._lone_refusals = 0

    @property
    def per_second(self) -> float:
        return self._known.rate

    @property
    def estimate(self) -> float:
        return self._known.estimate

    @property
    def is_settled(self) -> bool:
        return self._known.trust >= _FULL_TRUST / 2

    @property
    def horizon(self) -> float:
        return self._known.horizon

    def pause(self, episode: Episode, served: int) -> float:
        """Return the seconds from the latest refusal to the next probe.

        Close probes waste requests and far ones waste time, so the more pages the site has
        served, the more probes it is worth.
        """
        known = self._known
        growth = 6.5 / sqrt(max(served - self._mark.served, 0) + 1)
        growth = min(max(growth, 0.2), 1.2)
        least = 1 / known.rate if known.rate else _FIRST_PAUSE * min(episode.refusals / 8, 1.0)
        if episode.refused_probes:
            run = episode.began - self._mark.at
            least = max(least, min(run * 0.015, 5.0))
            if run < known.outage:
                least = max(least, known.outage / 2 * min(growth, 1.0))
        return max(least, min(growth * episode.length, _LONGEST_PAUSE))

    def speed_up(self, mark: Mark) -> None:
        """Note a page that was served outside an episode."""
        known = self._known
        seconds, self._last_served_at = abs(mark.at - self._last_served_at), mark.at
        if not known.rate:
            return
        if known.rate > 1.02 * self._trail_rate and mark.at >= self._mark.at:
            self._trail.append(mark)
            self._trail_rate = known.rate
        known.pages += 1
        bend = max(2.0, _BEND * known.plateau, _HORIZON_BEND * known.horizon * known.estimate)
        beyond = min(max(known.pages - known.plateau, 0.0) / bend, 20.0)
        step = min(_PLATEAU_RISE / known.plateau * exp(beyond), _STEEPEST_STEP)
        # The site must have time to object: at most e-fold in a horizon.
        step = min(step, seconds / max(known.horizon, known.calm / 2, 1e-3))
        if known.pages <= known.climb_pages:
            step += known.climb / known.climb_pages
        known.rate *= exp(step)
        if known.rate > _NO_LIMIT:
            self._known = _Knowledge(calm=known.calm, horizon=known.horizon)

    def speed_up_by(self, pages: int, end: Mark) -> None:
        """Note pages that were served one after another, up to a mark."""
        gap = max(end.at - self._last_served_at, 0.0) / max(pages, 1)
        for left in reversed(range(pages)):
            self.speed_up(Mark(end.at - left * gap, end.served - left))

    def start_over(self, mark: Mark) -> None:
        self._mark, self._trail_rate = mark, 0.0
        self._trail.clear()

    def assume(self, rate: float, mark: Mark) -> None:
        """Start from a rate that was found in another way, unless a slower one is known."""
        if 0 < self._known.rate < rate:
            return
        self._plan(0.85 * rate, rate, round(_FULL_TRUST), 0, 0.0)
        self.start_over(mark)

    def note_burst(self, episode: Episode, end: Mark) -> None:
        known = self._known
        if not known.first_pages:
            known.first_pages = max(end.served - self._mark.served, 0)
            known.first_seconds = max(episode.first.at - self._mark.at, 0.0)

    def learn(self, episode: Episode, end: Mark, refused_share: float, *, is_sure: bool) -> None:
        """Set the rate from an episode that ended when the request at `end` was served."""
        known = self._known
        quiet, self._last_refusal = episode.first.number - self._last_refusal, episode.last.number
        self._lone_refusals = self._lone_refusals + 1 if quiet < _MANY else 1
        is_lone = known.trust >= _FULL_TRUST and episode.refusals == 1 and self._lone_refusals < 3
        if is_lone and not is_sure and known.rate < known.estimate * (1 + _HOPE):
            # It may be a random error. If it is not, we were one request too fast, and no more.
            least = known.estimate * exp(-1.5 * _MARGIN)
            known.rate = max(known.rate * (1 - 1 / max(quiet, _MANY)), min(known.rate, least))
            return
        pages, span = end.served - self._mark.served, end.at - self._mark.at
        if pages > 0 and span > 0:
            run, outage = episode.first.at - self._mark.at, end.at - episode.first.at
            low, high = self._bounds(episode, pages, span, end)
            if pages < _FEW:
                low, high, pages = self._pooled(low, high, pages, end)
            if self._is_ban(run, outage):
                proven = known.estimate if 0 < known.calm < run else 0.0
                low = high = max(_AFTER_A_BAN * low, 0.55 * known.rate, proven)
                known.calm = max(2 * known.calm, min(1.5 * span, 20 * outage))
            elif outage < _SHORTEST_BAN:
                known.calm = 0.0
            known.outage, known.horizon = outage, max(0.9 * known.horizon, outage)
            refusal = episode.last.at - episode.first.at
            known.longest_refusal = max(0.9 * known.longest_refusal, refusal)
            self._plan(low, high, pages, episode.refusals, refused_share)
        self._ends.append(end)
        self.start_over(end)

    def snapshot(self, now: Mark) -> dict[str, Any]:
        marks = [[now.at - at, now.served - served] for at, served in (self._mark, *self._trail)]
        return asdict(self._known) | {"marks": marks}

    def restore(self, snapshot: dict[str, Any], then: Mark, now: Mark) -> None:
        values = {name: type(zero)(snapshot[name]) for name, zero in asdict(_Knowledge()).items()}
        known = _Knowledge(**values)
        is_whole = known.plateau and known.climb_pages and (known.estimate or not known.rate)
        if not (
            is_whole and snapshot["marks"] and all(0 <= each < inf for each in values.values())
        ):
            raise ValueError("no learnt rate looks like this")
        self._known = known
        marks = [Mark(then.at - ago, then.served - pages) for ago, pages in snapshot["marks"]]
        # Time in which no job asked for a page says nothing of the limit.
        is_unbroken = (now.at - then.at - 2) * known.rate < 2
        if is_unbroken:
            self.start_over(marks[0])
            self._trail.extend(marks[1:])
        else:
            self.start_over(now)
            # Far above the estimate, the limit has gone. Just above it, a refusal was near.
            if known.rate < 3 * known.estimate:
                known.rate, known.pages = min(known.rate, known.estimate * exp(-_MARGIN)), 0

    def _is_ban(self, run: float, outage: float) -> bool:
        """A window that is overrun a little closes briefly. A ban lasts as long as ever."""
        known = self._known
        is_long = outage > max(_SHORTEST_BAN, 0.9 * known.longest_refusal, 0.4 * known.horizon)
        return is_long and outage * known.rate > 10 and run > 1.5 * outage

    def _bounds(self, episode: Episode, pages: int, span: float, end: Mark) -> tuple[float, float]:
        known = self._known
        # The site opened again somewhere between the last refusal and the request that it served.
        shortest_span = episode.last.at - self._mark.at
        low, high = pages / span, pages / shortest_span if shortest_span > 0 else inf
        if not known.rate:
            return low, high
        burst = max(1.0, known.first_pages - min(low, known.estimate) * known.first_seconds)
        if pages >= _MANY:
            low *= 1 + _HOPE
        if known.rate < known.estimate * (1 + _HOPE):
            return min(low, known.rate), min(high, known.rate)
        # Time spent below the limit drags the mean down, but in any stretch, all that was served
        # beyond one burst came at the limit's rate or less.
        for at, served in self._trail:
            beyond_burst = episode.served_before - served - burst
            if beyond_burst >= 2 and episode.first.at > at:
                low = max(low, (beyond_burst + 0.5) / (episode.first.at - at))
        low = min(low, known.rate)
        # The smaller the burst, the sooner a site objects, and the nearer we were to its limit.
        high = max(high, low * (known.rate / low) ** (0.7 / sqrt(burst)))
        return low, min(high, known.rate)

    def _pooled(self, low: float, high: float, pages: int, end: Mark) -> tuple[float, float, int]:
        """A few pages say little. The mean since an earlier episode is better, if it fits."""
        for at, served in list(self._ends)[:-1]:
            if end.at > at and low <= (mean := (end.served - served) / (end.at - at)) <= high:
                return mean, mean * (high / mean) ** 0.6, end.served - served
        return low, high, pages

    def _plan(self, low: float, high: float, pages: int, refusals: int, share: float) -> None:
        known = self._known
        agrees = known.estimate > 0 and abs(log(low / known.estimate)) < _AGREEMENT
        trust = max(2 * known.trust, pages) if agrees else max(known.trust / 2, pages / 2)
        known.trust = min(max(trust, _LEAST_TRUST), _FULL_TRUST)
        doubt = min(log(high / low), _WIDEST_DOUBT) if high > low else 0.0
        taken = _DOUBT_TAKEN * min(doubt, 0.7)
        known.estimate = estimate = low * exp(taken)
        known.rate, known.pages = estimate * exp(-_MARGIN), 0
        known.climb = _DOUBT_TRIED * doubt - taken
        known.climb_pages = max(_CLIMB, round(min(pages, known.horizon * estimate)))
        sureness = known.trust / _FULL_TRUST
        thrift = min(max(share / _REFUSAL_BUDGET, 1.0), 2.0)
        known.plateau = max(
            known.trust * (thrift if agrees else 1.0),
            _PAGES_FOR_A_REFUSAL * refusals * sureness * agrees,
            max(_PLATEAU_SECONDS * sureness, _PLATEAU_HORIZONS * known.horizon, known.calm)
            * estimate,
        )
