"""Keeps a site that has refused requests to the rate and concurrency that it allows."""

from math import inf, log
from typing import Any

from .crowd import Crowd
from .episode import Episode
from .rate import Mark, Rate
from .suspicion import Suspicion
from .traffic import Traffic
from .values import Flight, Hold, Lesson, Patience, Result

# Seconds for which the requests in flight are waited for, after a refusal and before a probe.
_BRAKE, _DRAIN = 0.5, 5.0
# A timer that is late by less than this does not make the next start late too.
_LATENESS = 0.004
_NEWS = 0.1
# A lesson that has gone through a store comes back with its time off by a little.
_SAME_TIME = 0.1
# Seconds until the jobs on a site have made room for a new one.
_MEETING = 1.0
_NEVER = 1e9


class Learner:
    def __init__(self, traffic: Traffic, patience: Patience, *, learns: bool) -> None:
        self._traffic = traffic
        self._patience = patience
        self._learns = learns
        self._rate = Rate(Mark(traffic.run_began, traffic.sent_before_run))
        self._crowd = Crowd([traffic.most_beside] * min(traffic.times_most, 50))
        self.episode: Episode | None = None
        self.suspicion = Suspicion()
        self._in_a_row = 0
        self._has_been_told = False
        # Requests before this one were sent at a pace that has been corrected since.
        self._corrected_at = 0
        self._taught_at = -inf
        self._last_start = traffic.last_start
        self._lesson = Lesson()

    @property
    def knows_a_limit(self) -> bool:
        return bool(self._rate.per_second or self._crowd.cap)

    @property
    def is_probing(self) -> bool:
        return self.episode is not None and self.episode.probes_from is not None

    @property
    def horizon(self) -> float:
        return self._rate.horizon

    @property
    def gap(self) -> float:
        rate = self._rate.per_second
        return max(1 / rate if rate else 0.0, self._crowd.trial_gap)

    def pause(self, episode: Episode) -> float:
        return self._rate.pause(episode, self._traffic.served_before(self._traffic.sent))

    def hold(self, now: float, unsent: int) -> Hold | None:
        in_flight, episode = self._traffic.in_flight, self.episode
        if self._crowd.cap and in_flight + unsent >= self._crowd.cap:
            return Hold(inf)
        if unsent and (self.gap or self.is_probing):
            return Hold(inf)
        until = self._last_start + self.gap
        if episode and self.is_probing:
            return Hold(inf) if episode.probes_out else self._until_probe(episode, until, now)
        is_unusual = self._in_a_row and not (self._rate.per_second or self.suspicion.errors)
        if episode and is_unusual and in_flight:
            # The next answer tells an error from a limit, so it costs little to hear it first.
            until = max(until, episode.last_heard + _BRAKE)
        return Hold(until) if until > now else None

    def started(self, flight: Flight) -> None:
        due = self._last_start + self.gap
        self._last_start = due if 0 <= flight.at - due < min(_LATENESS, self.gap / 4) else flight.at
        if self.episode and self.episode.is_probe(flight):
            self.episode.probes_out += 1

    def ended(self, flight: Flight, now: float) -> None:
        if self.episode and self.episode.is_probe(flight):
            self.episode.probes_out -= 1
            self.episode.last_heard = now

    def refused(self, flight: Flight, now: float, answer: Result) -> Episode | None:
        """Count a refusal against the site, unless it has been learnt from already."""
        if self.episode is None:
            if flight.number < self._corrected_at:
                return None
            served = self._traffic.served_before(flight.number) + 1
            self.episode = Episode(flight, now, served, flight, now, flight.beside)
        episode = self.episode
        self.suspicion.refused(answer.page not in episode.pages)
        self._in_a_row += 1
        self._crowd.refused(flight)
        episode.add(flight, now, answer.page, answer.proxy)
        is_serious = len(episode.pages) > 1 and (self._in_a_row > 1 or episode.refusals > 2)
        is_serious &= self.suspicion.is_certain or not self.suspicion.errors
        # Until the site has served a page, nothing says that only this one is at fault.
        is_serious |= self._traffic.latest_served < 0 and episode.refusals > 1
        if is_serious and episode.probes_from is None:
            episode.probes_from = self._traffic.sent
        return episode

    def served(self, flight: Flight, now: float, answer: Result) -> Lesson | None:
        """Learn from a served page, and return the limit when there is news of it."""
        self._in_a_row = 0
        mark, episode = Mark(flight.at, self._traffic.served_before(flight.number)), self.episode
        if episode is None:
            self._rate.speed_up(mark)
        elif episode.is_ended_by(flight):
            self.episode = None
            self._conclude(episode, mark, answer, now)
        else:
            episode.served += 1
        self.suspicion.served()
        self._crowd.served(flight, now)
        return self._news(was_taught=episode is not None and self.episode is None)

    def served_elsewhere(self, pages: int, now: float) -> None:
        if self._crowd.cap and self._traffic.jobs(now) > 1:
            # Jobs cannot count each other's open connections in time, but they can share a rate.
            self._rate.assume(self._crowd.as_rate(), self._mark(now))
        elif self.episode is None:
            self._rate.speed_up_by(min(pages, 1000), self._mark(now))

    def snapshot(self, now: float) -> dict[str, Any]:
        return {
            "age": min(now - self._taught_at, _NEVER),
            "rate": self._rate.snapshot(self._mark(now)),
            "crowd": self._crowd.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any], then: float, now: float) -> None:
        """Take over what a job knew at the time `then`, if its lesson is later than ours."""
        taught_at = then - snapshot["age"]
        if snapshot["age"] >= _NEVER or taught_at < self._taught_at + _SAME_TIME:
            return
        self._rate.restore(snapshot["rate"], self._mark(then), self._mark(now))
        self._crowd.restore(snapshot["crowd"])
        self._last_start = max(self._last_start, self._traffic.last_start)
        self._corrected_at, self._taught_at = self._traffic.sent, taught_at
        if self.episode and self.episode.last.at < taught_at:
            self.episode = None

    def _mark(self, at: float) -> Mark:
        return Mark(at, self._traffic.served_before(self._traffic.sent))

    def _until_probe(self, episode: Episode, until: float, now: float) -> Hold | None:
        has_served = self._traffic.latest_served >= 0
        patience = self._patience.served if has_served else self._patience.unserved
        is_overdue = episode.refused_probes > 0 and episode.length >= patience
        probe_at = episode.last_heard + self.pause(episode)
        if episode.length < patience:
            probe_at = min(probe_at, episode.began + patience)
        if self._traffic.in_flight and not self._rate.per_second:
            probe_at = max(probe_at, episode.last_heard + _DRAIN)
        until = max(until, probe_at)
        return Hold(until, episode.length, has_served, is_overdue) if until > now else None

    def _conclude(self, episode: Episode, end: Mark, answer: Result, now: float) -> None:
        if answer.proxy not in episode.proxies:
            self.suspicion.score = 0.0
            return
        if episode.began < self._traffic.met_at + _MEETING:
            return
        if episode.refusals > 1:
            self._rate.note_burst(episode, end)
        if episode.pages == {answer.page}:
            # It was no broken page, so each of its refusals counts.
            self.suspicion.refused(episode.refusals - 1)
        # One pause that a site asks for is no limit yet.
        is_first_word = episode.is_stated and not self._has_been_told
        self._has_been_told |= episode.is_stated
        is_limit = self.suspicion.is_certain and not is_first_word
        is_limit |= self.knows_a_limit and not self.suspicion.errors
        if self._learns and is_limit:
            self._learn(episode, end, now)
        elif episode.refusals > 1 or episode.is_stated:
            self._rate.start_over(end)

    def _learn(self, episode: Episode, end: Mark, now: float) -> None:
        traffic, rate, crowd = self._traffic, self._rate, self._crowd
        self._corrected_at, self._taught_at = traffic.sent, now
        # While the rate still climbs steeply, every concurrency is new.
        is_paced = rate.per_second > 0
        may_be_crowd = (crowd.cap or not is_paced or rate.is_settled) and traffic.jobs(now) == 1
        if may_be_crowd and crowd.explains(episode, end.served, is_paced=is_paced):
            rate.start_over(end)
            return
        rate.learn(episode, end, traffic.refused / traffic.sent, is_sure=self.suspicion.errors > 0)
        if self.suspicion.is_in_vain(rate.estimate, traffic.sent, traffic.refused):
            self._rate, self._crowd = Rate(end), Crowd(())

    def _news(self, *, was_taught: bool) -> Lesson | None:
        if not was_taught and self.knows_a_limit == (self._lesson != Lesson()):
            return None
        rate = self._rate.estimate or None
        is_settled = self._rate.is_settled if rate else self._crowd.is_settled
        old, new = self._lesson, Lesson(rate, self._crowd.cap, is_settled and self.knows_a_limit)
        has_moved = abs(log(rate / old.rate)) > _NEWS if rate and old.rate else rate != old.rate
        if has_moved or new.concurrency != old.concurrency or new.is_settled > old.is_settled:
            self._lesson = new
            return new
        return None
