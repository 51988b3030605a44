"""A limit on the requests that a site serves at once, as on its connections."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from .episode import Episode
from .values import Flight

_RECENT = 50
# A site that limits its rate refuses at a concurrency at which it has often served.
_OFTEN = 5
# In pages that were served with the cap reached.
_TRIAL, _RAREST_TRIAL = 6, 400


class Crowd:
    """Now and then the cap is raised by one, on trial. Each failed trial makes the next rarer."""

    def __init__(self, served_beside: Iterable[int]) -> None:
        self.cap: int | None = None
        # A trial closes up its starts slowly, so that it does not run into a limit on bursts.
        self.trial_gap = 0.0
        self._served_beside = deque(served_beside, _RECENT)
        self._latency = 0.0
        self._between_trials = self._until_trial = _TRIAL
        self._trial_pages = 0

    @property
    def is_settled(self) -> bool:
        return self._between_trials > _TRIAL

    def served(self, flight: Flight, now: float) -> None:
        self._served_beside.append(flight.beside)
        self._latency += (now - flight.at - self._latency) / (8 if self._latency else 1)
        if self.cap is None:
            return
        if self.trial_gap:
            self.trial_gap *= 0.96
            self._trial_pages += 1
        if flight.beside >= self.cap - 1:
            self._until_trial -= 1
            if self._until_trial <= 0:
                self._start_trial(self.cap)
        elif self._trial_pages > _RAREST_TRIAL:
            # The crawl never gets as far as the cap.
            self._set_cap(None)

    def refused(self, flight: Flight) -> None:
        if self.cap and self.trial_gap and flight.beside >= self.cap - 1:
            self._set_cap(self.cap - 1)

    def explains(self, episode: Episode, served: int, *, is_paced: bool) -> bool:
        """Tell whether too many requests at once caused an episode, and set the cap if so."""
        cap = episode.least_beside
        if self.cap is None:
            # Requests that leave together arrive in any order.
            cap = max(cap, min(episode.served, episode.last.beside))
        often = _OFTEN if self.cap or is_paced else 1
        is_usual = served > cap + 1 and sum(each >= cap for each in self._served_beside) > often
        if not cap or is_usual or episode.has_refused_a_lone_probe:
            if not self.is_settled:
                self._set_cap(None)
            return False
        if self.cap is not None:
            self._between_trials = min(8 * self._between_trials, _RAREST_TRIAL)
        self._set_cap(cap)
        return True

    def as_rate(self) -> float:
        """Lift the cap, and return the pages a second that it allowed."""
        rate = self._proven_cap() / max(self._latency, 0.001)
        self._set_cap(None)
        return rate

    def snapshot(self) -> dict[str, Any]:
        trials = [self._between_trials, self._until_trial]
        return {"cap": self._proven_cap(), "trials": trials, "latency": self._latency}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._set_cap(max(int(snapshot["cap"]), 0) or None)
        self._between_trials, self._until_trial = map(int, snapshot["trials"])
        self._latency = float(snapshot["latency"])

    def _proven_cap(self) -> int:
        return self.cap - bool(self.trial_gap) if self.cap else 0

    def _start_trial(self, cap: int) -> None:
        if self.trial_gap:
            self._between_trials = _TRIAL
        self.trial_gap = self.trial_gap or max(self._latency / cap, 1e-6)
        self.cap, self._until_trial, self._trial_pages = cap + 1, _TRIAL, 0

    def _set_cap(self, cap: int | None) -> None:
        self.cap, self._until_trial = cap, self._between_trials
        self.trial_gap, self._trial_pages = 0.0, 0
