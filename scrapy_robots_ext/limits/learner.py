"""Keeps a site to the rate and concurrency that its episodes of failures have shown."""

from collections import deque
from itertools import islice, pairwise
from math import inf, log
from typing import Any

from .concurrency import ConcurrencyLimit
from .probing import Episode
from .rate import Checkpoint, Rate
from .traffic import Traffic
from .values import FailureKind, Hold, LearntLimit, SentRequest

# A timer that is late by less than this does not make the next start late too.
_LATENESS = 0.004
# A rate is reported again when it has moved by a tenth.
_NEWS = 0.1
# A limit that has gone through a store comes back with its time off by a little.
_SAME_TIME = 0.1
# Seconds until the jobs on a site have made room for a new one.
_JOINING = 1.0
# Estimates of a real limit settle. Going slower is in vain when they have fallen to this share
# over so many episodes, and then again. If each came within a few pages, once is enough.
_FALL, _EPISODES, _FEW_PAGES = 0.85, 3, 15
# A limit that we are well above shows again within this many pages. Chance seldom does.
_SOON = 100
# More pages than this from another job would only take the rate past any limit.
_MOST_PAGES_AT_ONCE = 1000
# JSON has no infinity.
NEVER = 1e9


class Learner:
    """Decides whether an episode shows a rate, a concurrency, or no limit at all."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._rate = Rate(Checkpoint(traffic.run_began, traffic.sent_before_run))
        # The pages that had been served when the latest episode ended.
        self._episode_ended_at: int | None = None
        self._has_skipped = False
        self._relapses = 0
        # The requests that had been sent, and had failed, before the site was slowed down.
        self._before_limit = 0, 0
        self._concurrency = ConcurrencyLimit(traffic.most_beside, traffic.times_most)
        self._estimates: deque[float] = deque(maxlen=2 * _EPISODES + 1)
        # Requests before this one were sent at a pace that has been corrected since.
        self._corrected_at = 0
        self.learnt_at = -inf
        self._last_start = traffic.last_start
        self._reported = LearntLimit()

    @property
    def knows_a_limit(self) -> bool:
        return bool(self._rate.per_second or self._concurrency.cap)

    @property
    def is_above_estimate(self) -> bool:
        return self._rate.per_second > self._rate.estimate

    @property
    def failed_share(self) -> float:
        """The share of requests that have failed since the site was slowed down."""
        sent, failed = self._before_limit
        return (self._traffic.failed - failed) / max(self._traffic.sent - sent, 1)

    @property
    def gap(self) -> float:
        rate = self._rate.per_second
        return 1 / rate if rate else 0.0

    def hold(self, now: float, unsent: int) -> Hold | None:
        cap, gap = self._concurrency.cap, self.gap
        if (cap and self._traffic.in_flight + unsent >= cap) or (unsent and gap):
            return Hold(inf)
        return Hold(self._last_start + gap) if self._last_start + gap > now else None

    def started(self, sent: SentRequest) -> None:
        due = self._last_start + self.gap
        is_on_time = 0 <= sent.at - due < min(_LATENESS, self.gap / 4)
        self._last_start = due if is_on_time else sent.at

    def served(self, sent: SentRequest, now: float) -> None:
        self._rate.speed_up(Checkpoint(sent.at, self._traffic.served_before(sent.number)))
        self._concurrency.served(sent, now)

    def explains(self, sent: SentRequest) -> bool:
        """Tell whether a failure comes of a pace that has been corrected by now."""
        return sent.number < self._corrected_at or self._concurrency.ends_trial(sent)

    def learn(self, episode: Episode, served: SentRequest, now: float) -> bool:
        """Learn from an episode that a served request has ended. False if that is in vain."""
        traffic, rate, concurrency = self._traffic, self._rate, self._concurrency
        end = Checkpoint(served.at, traffic.served_before(served.number))
        if episode.began < traffic.joined_at + _JOINING:
            return True
        self._corrected_at, self.learnt_at = traffic.sent, now
        if not self.knows_a_limit:
            self._before_limit = episode.first.number, traffic.failed - episode.failures
        rate.note_burst(episode, end)
        if episode.kind.is_slow:
            concurrency.shorten_queue(episode)
            rate.start_over(end)
            return True
        # While the rate still climbs steeply, every concurrency is new.
        is_paced = rate.per_second > 0
        may_fit = (concurrency.cap or not is_paced or rate.is_settled) and traffic.jobs(now) == 1
        before, self._episode_ended_at = self._episode_ended_at, end.served
        # A wrong guess at the concurrency says nothing against going slower.
        is_relapse = before is not None and is_paced and end.served < before + _FEW_PAGES
        self._relapses = self._relapses + 1 if is_relapse else 0
        if may_fit and concurrency.fits(episode, end.served, is_paced=is_paced):
            rate.start_over(end)
            return True
        has_returned = before is not None and (
            episode.failed_control or end.served < before + _SOON
        )
        # A run of failures that a short silence has ended is a limiter's.
        is_limiter = episode.has_run and not (
            episode.paused_at or episode.is_stated or self._has_skipped
        )
        if not (is_paced or has_returned or is_limiter):
            # One outage, or bad luck, teaches no rate. It only starts the count.
            rate.start_over(end)
            return True
        rate.learn(episode, end)
        if not self._is_in_vain(rate.estimate):
            return True
        rate.forget(end)
        self._concurrency, self._episode_ended_at = ConcurrencyLimit(), None
        self._estimates.clear()
        return False

    def skip(self, episode: Episode, served: SentRequest) -> None:
        """Leave the time that broken pages have cost out of the next estimate."""
        self._has_skipped = True
        served_before = self._traffic.served_before(served.number)
        # Between 429s the count goes on, as a cache may be hiding a limit from the controls.
        if self._rate.per_second or episode.kind is not FailureKind.TOO_MANY:
            self._episode_ended_at = served_before if self.knows_a_limit else None
            self._rate.start_over(Checkpoint(served.at, served_before))

    def news(self) -> LearntLimit | None:
        """Return the limit, if it has changed enough to be reported."""
        rate = self._rate.estimate or None
        is_settled = self._rate.is_settled if rate else self._concurrency.is_settled
        old = self._reported
        cap = self._concurrency.proven_cap or None
        new = LearntLimit(rate, cap, is_settled and self.knows_a_limit)
        has_moved = abs(log(rate / old.rate)) > _NEWS if rate and old.rate else rate != old.rate
        if has_moved or new.concurrency != old.concurrency or new.is_settled > old.is_settled:
            self._reported = new
            return new
        return None

    def served_elsewhere(self, pages: int, now: float) -> None:
        if self._concurrency.cap and self._traffic.jobs(now) > 1:
            # Jobs cannot count each other's open connections in time, but they can share a rate.
            self._rate.assume(self._concurrency.as_rate(), self._checkpoint(now))
        else:
            self._rate.speed_up_by(min(pages, _MOST_PAGES_AT_ONCE), self._checkpoint(now))

    def snapshot(self, now: float) -> dict[str, Any]:
        return {
            "age": min(now - self.learnt_at, NEVER),
            "rate": self._rate.snapshot(self._checkpoint(now)),
            # The name under which 0.2.0 stored the limit on concurrency.
            "crowd": self._concurrency.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any], then: float, now: float) -> bool:
        """Take over what a job knew at the time `then`, if it learnt that later than we did."""
        learnt_at = then - snapshot["age"]
        if snapshot["age"] >= NEVER or learnt_at < self.learnt_at + _SAME_TIME:
            return False
        self._rate.restore(snapshot["rate"], self._checkpoint(then), self._checkpoint(now))
        self._concurrency.restore(snapshot["crowd"])
        self._last_start = max(self._last_start, self._traffic.last_start)
        self._corrected_at, self.learnt_at = self._traffic.sent, learnt_at
        return True

    def _is_in_vain(self, estimate: float) -> bool:
        estimates = self._estimates
        estimates.append(estimate)
        # The first estimate may include a burst.
        highest = max(islice(estimates, 1, None), default=0.0)
        if self._relapses > _EPISODES and estimate < _FALL**_EPISODES * highest:
            return True
        if len(estimates) <= 2 * _EPISODES:
            return False
        first, middle = estimates[0], estimates[_EPISODES]
        rises = sum(new > old for old, new in pairwise(estimates))
        return estimate < _FALL * middle and middle < _FALL * first and rises <= 1

    def _checkpoint(self, at: float) -> Checkpoint:
        return Checkpoint(at, self._traffic.served_before(self._traffic.sent))
