"""The rate that a site allows.

From the end of one episode of failures to the end of the next, a site serves what its limit
allows, so pages over time estimate the limit. The crawl runs just below the estimate for a
plateau of pages, and then ever faster until the site objects again. The more the estimates
agree, the longer the plateau. Changes of rate are natural logarithms, so 0.02 is about 2%.
"""

from collections import deque
from dataclasses import asdict, dataclass
from math import exp, inf, log, sqrt
from typing import Any, NamedTuple

from .probing import Episode

# Timers and networks are uneven by about this much. It is made up over the plateau.
_MARGIN = 0.025
# Past the plateau the steps grow e-fold in this share of it, up to doubling in seven pages.
_BEND, _STEEPEST_STEP = 0.1, 0.1
# Estimates from a few dozen pages differ by this much by chance.
_AGREEMENT = 0.2
# The plateau in pages. It doubles while estimates agree, until an episode is 1% of it.
_SHORTEST_PLATEAU, _LONGEST_PLATEAU = 18.0, 150.0
# An episode of many failures earns a longer one, so that they stay near 3% of the requests.
_PAGES_FOR_A_FAILURE = 30
# The limit lies between two bounds. Most of the way up, at most twentyfold, is tried over at
# least this many pages.
_DOUBT_TRIED, _WIDEST_DOUBT, _CLIMB = 0.75, 3.0, 24.0
# A longer episode may be a ban. Then the rate stays this far below the estimate.
_SHORTEST_BAN, _AFTER_A_BAN = 15.0, 0.85
# The mean includes the ban itself, so about half of the rate that drew it is tried too.
_OF_THE_BANNED_RATE = 0.55
# What an earlier episode has shown counts this much less with each later one.
_FADE = 0.9
# A checkpoint is kept for each such gain in speed: enough for a more than threefold rise.
_CHECKPOINT_STEP, _CHECKPOINTS = 0.02, 64
# No Scrapy process goes faster.
_NO_LIMIT = 1000.0


class Checkpoint(NamedTuple):
    """A request's start, and how many of those sent before it did not fail."""

    at: float
    served: int


@dataclass(slots=True)
class _RateState:
    """All that outlives a job, under its stored names. A rate of 0 is none."""

    rate: float = 0.0
    estimate: float = 0.0
    # The pages that the estimate rests on, those served since, and the plateau's.
    trust: float = _SHORTEST_PLATEAU
    pages: int = 0
    plateau: float = 1.0
    # The estimate may be too low by this much, which is tried over the first pages.
    climb: float = 0.0
    climb_pages: float = 1.0
    # The longest recent episode: how late the site may be to show that we are too fast.
    horizon: float = 0.0
    # The same without the wait for the probe that was served.
    longest_refusal: float = 0.0
    # Seconds for which to keep away from the limit of a site that bans.
    calm: float = 0.0
    # What the site served before it first failed, which shows the burst that it allows.
    first_pages: int = 0
    first_seconds: float = 0.0


class Rate:
    """The estimate of a site's limit, and the rate at which the crawl goes now."""

    def __init__(self, point: Checkpoint) -> None:
        self._state = _RateState()
        # Where the count began, and checkpoints since then.
        self._start = point
        self._checkpoints: deque[Checkpoint] = deque(maxlen=_CHECKPOINTS)
        self._checkpoint_rate = 0.0
        self._last_served_at = point.at

    @property
    def per_second(self) -> float:
        return self._state.rate

    @property
    def estimate(self) -> float:
        return self._state.estimate

    @property
    def is_settled(self) -> bool:
        return self._state.trust >= _LONGEST_PLATEAU / 2

    def speed_up(self, point: Checkpoint) -> None:
        """Note a page that was served."""
        state = self._state
        seconds, self._last_served_at = abs(point.at - self._last_served_at), point.at
        if not state.rate:
            return
        if (
            state.rate > (1 + _CHECKPOINT_STEP) * self._checkpoint_rate
            and point.at >= self._start.at
        ):
            self._checkpoints.append(point)
            self._checkpoint_rate = state.rate
        state.pages += 1
        beyond = max(state.pages - state.plateau, 0.0) / max(2.0, _BEND * state.plateau)
        step = min(_MARGIN / state.plateau * exp(min(beyond, 20.0)), _STEEPEST_STEP)
        # The site must have time to object: at most e-fold in a horizon.
        step = min(step, seconds / max(state.horizon, state.calm / 2, 1e-3))
        if state.pages <= state.climb_pages:
            step += state.climb / state.climb_pages
        state.rate *= exp(step)
        if state.rate > _NO_LIMIT:
            self._state = _RateState(calm=state.calm, horizon=state.horizon)

    def speed_up_by(self, pages: int, end: Checkpoint) -> None:
        """Note pages that were served one after another, up to a checkpoint."""
        gap = max(end.at - self._last_served_at, 0.0) / max(pages, 1)
        for left in reversed(range(pages)):
            self.speed_up(Checkpoint(end.at - left * gap, end.served - left))

    def start_over(self, point: Checkpoint) -> None:
        self._start, self._checkpoint_rate = point, 0.0
        self._checkpoints.clear()

    def forget(self, point: Checkpoint) -> None:
        """Go back to no limit. The burst is a fact of the site, and stays."""
        state = self._state
        self._state = _RateState(first_pages=state.first_pages, first_seconds=state.first_seconds)
        self.start_over(point)

    def assume(self, rate: float, point: Checkpoint) -> None:
        """Start from a rate that was found in another way, unless a slower one is known."""
        if not 0 < self._state.rate < rate:
            self._plan(_AFTER_A_BAN * rate, rate, round(_LONGEST_PLATEAU), 0)
            self.start_over(point)

    def note_burst(self, episode: Episode, end: Checkpoint) -> None:
        state = self._state
        if not state.first_pages:
            state.first_pages = max(end.served - self._start.served, 0)
            state.first_seconds = max(episode.first.at - self._start.at, 0.0)

    def learn(self, episode: Episode, end: Checkpoint) -> None:
        """Set the rate from an episode that ended when the request at `end` was served."""
        state = self._state
        pages, span = end.served - self._start.served, end.at - self._start.at
        if pages > 0 and span > 0:
            run, outage = episode.first.at - self._start.at, end.at - episode.first.at
            low, high = self._bounds(episode, pages, span)
            if self._is_ban(run, outage):
                proven = state.estimate if 0 < state.calm < run else 0.0
                low = high = max(_AFTER_A_BAN * low, _OF_THE_BANNED_RATE * state.rate, proven)
                # Each ban doubles the time until the next try, from a twentieth spent banned.
                state.calm = max(2 * state.calm, min(1.5 * span, 20 * outage))
            elif outage < _SHORTEST_BAN:
                state.calm = 0.0
            if state.pages >= _SHORTEST_PLATEAU:
                # A few errors must not undo a rate that has held.
                kept = max(1 - _MARGIN * episode.failures, 0.5)
                low = max(low, kept * min(state.estimate, state.rate))
            state.horizon = max(_FADE * state.horizon, outage)
            failing = episode.last.at - episode.first.at
            state.longest_refusal = max(_FADE * state.longest_refusal, failing)
            self._plan(low, high, pages, episode.failures)
        self.start_over(end)

    def snapshot(self, now: Checkpoint) -> dict[str, Any]:
        points = [
            [now.at - at, now.served - served] for at, served in (self._start, *self._checkpoints)
        ]
        return asdict(self._state) | {"marks": points}

    def restore(self, snapshot: dict[str, Any], then: Checkpoint, now: Checkpoint) -> None:
        values = {name: type(zero)(snapshot[name]) for name, zero in asdict(_RateState()).items()}
        state = _RateState(**values)
        is_whole = state.plateau and state.climb_pages and (state.estimate or not state.rate)
        if not (is_whole and snapshot["marks"] and all(0 <= x < inf for x in values.values())):
            raise ValueError("no learnt rate looks like this")
        self._state = state
        points = [
            Checkpoint(then.at - ago, then.served - pages) for ago, pages in snapshot["marks"]
        ]
        # Time in which no job asked for a page says nothing of the limit.
        is_unbroken = (now.at - then.at - 2) * state.rate < 2
        if is_unbroken:
            self.start_over(points[0])
            self._checkpoints.extend(points[1:])
        else:
            self.start_over(now)
            # Far above the estimate, the limit has gone. Just above it, a failure was near.
            if state.rate < 3 * state.estimate:
                state.rate, state.pages = min(state.rate, state.estimate * exp(-_MARGIN)), 0

    def _is_ban(self, run: float, outage: float) -> bool:
        """A window that is overrun a little closes briefly. A ban lasts as long as ever."""
        state = self._state
        is_long = outage > max(_SHORTEST_BAN, _FADE * state.longest_refusal, 0.4 * state.horizon)
        return is_long and outage * state.rate > 10 and run > 1.5 * outage

    def _bounds(self, episode: Episode, pages: int, span: float) -> tuple[float, float]:
        state = self._state
        # The site opened again somewhere between the last failure and the request that it served.
        shortest_span = episode.last.at - self._start.at
        low, high = pages / span, pages / shortest_span if shortest_span > 0 else inf
        if not state.rate:
            return low, high
        if state.rate > state.estimate:
            # Time spent below the limit drags the mean down, but in any stretch, all that was
            # served beyond one burst came at the limit's rate or less.
            burst = max(1.0, state.first_pages - min(low, state.estimate) * state.first_seconds)
            for at, served in self._checkpoints:
                beyond_burst = episode.served_before - served - burst
                if beyond_burst >= 2 and episode.first.at > at:
                    low = max(low, (beyond_burst + 0.5) / (episode.first.at - at))
            # The smaller the burst, the sooner a site objects, and the nearer we were to its limit.
            high = max(high, low * (state.rate / low) ** (0.7 / sqrt(burst)))
        return min(low, state.rate), min(high, state.rate)

    def _plan(self, low: float, high: float, pages: int, failures: int) -> None:
        state = self._state
        agrees = state.estimate > 0 and abs(log(low / state.estimate)) < _AGREEMENT
        trust = max(2 * state.trust, pages) if agrees else max(state.trust, pages) / 2
        state.trust = min(max(trust, _SHORTEST_PLATEAU), _LONGEST_PLATEAU)
        state.estimate, state.rate, state.pages = low, low * exp(-_MARGIN), 0
        state.climb = _DOUBT_TRIED * min(log(high / low), _WIDEST_DOUBT) if high > low else 0.0
        state.climb_pages = max(_CLIMB, round(min(pages, state.horizon * low)))
        earned = _PAGES_FOR_A_FAILURE * failures * state.trust / _LONGEST_PLATEAU if agrees else 0.0
        state.plateau = max(state.trust, earned, max(state.horizon, state.calm) * low)
