"""A limit on the requests that a site serves at once: its connections, or its workers."""

from collections import deque
from math import inf
from typing import Any

from .probing import Episode
from .values import SentRequest

# Enough served requests to have seen each concurrency several times.
_REMEMBERED = 50
# A site that limits its rate fails at a concurrency at which it has often served.
_OFTEN = 5
# In pages served with the cap reached. A failed trial costs one failure, or 0.25% at the rarest.
_TRIAL, _RAREST_TRIAL, _RARER = 6, 400, 8
# Past this share of a server's time-out, more requests would only wait longer in its queue.
_BUSY_SHARE = 1 / 3


class ConcurrencyLimit:
    """Now and then the cap is raised by one, on trial. Each failed trial makes the next rarer."""

    def __init__(self, most_beside: int = 0, times: int = 0) -> None:
        """So many requests were so often in flight beside a served one before any failure."""
        self.cap: int | None = None
        self._is_on_trial = False
        self._served_beside = deque([most_beside] * min(times, _REMEMBERED), _REMEMBERED)
        self._served_at: deque[float] = deque(maxlen=_REMEMBERED)
        self._latency = 0.0
        # After how long a server that queues its requests gave up on them.
        self._timeout = inf
        self._between_trials = self._until_trial = _TRIAL
        self._trial_pages = 0

    @property
    def is_settled(self) -> bool:
        return self._between_trials > _TRIAL or self._latency > _BUSY_SHARE * self._timeout

    def served(self, sent: SentRequest, now: float) -> None:
        self._served_beside.append(sent.beside)
        self._served_at.append(now)
        self._latency += (now - sent.at - self._latency) / (8 if self._latency else 1)
        if self.cap is None:
            return
        self._trial_pages += self._is_on_trial
        if sent.beside >= self.cap - 1:
            self._until_trial -= now - sent.at < _BUSY_SHARE * self._timeout
            if self._until_trial <= 0:
                self._start_trial(self.cap)
        elif self._trial_pages > _RAREST_TRIAL:
            # The crawl never gets as far as the cap.
            self._set_cap(None)

    def ends_trial(self, sent: SentRequest) -> bool:
        """Tell whether a failure is that of a trial, and take the trial back if so."""
        if not (self.cap and self._is_on_trial and sent.beside >= self.cap - 1):
            return False
        self._between_trials = min(_RARER * self._between_trials, _RAREST_TRIAL)
        self._set_cap(self.cap - 1)
        return True

    def shorten_queue(self, episode: Episode) -> None:
        """Relieve a server whose queue has outgrown its time-out."""
        if beside := max(episode.first.beside, episode.last.beside):
            self._timeout = timeout = episode.quickest
            # It can hold what it serves within one time-out. Half of that leaves it room.
            served = sum(episode.began - timeout < at <= episode.began for at in self._served_at)
            self._set_cap(max(min(beside + 1, served or beside + 1) // 2, 1))

    def fits(self, episode: Episode, served: int, *, is_paced: bool) -> bool:
        """Tell whether too many requests at once explain these failures, and set the cap if so."""
        cap = int(min(episode.least_beside, episode.last.beside))
        if self.cap is None:
            # Requests that leave together arrive in any order.
            cap = max(cap, min(episode.served, episode.last.beside))
        often = _OFTEN if self.cap or is_paced else 1
        is_usual = served > cap + 1 and sum(each >= cap for each in self._served_beside) > often
        if not cap or is_usual or episode.has_failed_alone:
            if not self.is_settled:
                self._set_cap(None)
            return False
        self._set_cap(cap)
        return True

    def as_rate(self) -> float:
        """Lift the cap, and return the pages a second that it allowed."""
        rate = self.proven_cap / max(self._latency, 0.001)
        self._set_cap(None)
        return rate

    def snapshot(self) -> dict[str, Any]:
        return {
            "cap": self.proven_cap,
            "trials": [self._between_trials, self._until_trial],
            "latency": self._latency,
            "timeout": self._timeout if self._timeout < inf else None,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._set_cap(max(int(snapshot["cap"]), 0) or None)
        self._between_trials, self._until_trial = map(int, snapshot["trials"])
        self._latency = float(snapshot["latency"])
        self._timeout = float(snapshot.get("timeout") or inf)

    @property
    def proven_cap(self) -> int:
        return self.cap - self._is_on_trial if self.cap else 0

    def _start_trial(self, cap: int) -> None:
        if self._is_on_trial:
            self._between_trials = _TRIAL
        self._is_on_trial = True
        self.cap, self._until_trial, self._trial_pages = cap + 1, _TRIAL, 0

    def _set_cap(self, cap: int | None) -> None:
        self.cap, self._until_trial = cap, self._between_trials
        self._is_on_trial, self._trial_pages = False, 0
