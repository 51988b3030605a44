"""Tells the refusals of a limit from errors that come at any speed, as from broken pages."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

# Each refused page adds 1 to the score, and each served page takes a little off, so that errors
# at 1% of the answers all but never add up to a certainty.
_CERTAIN, _FORGIVEN = 3.5, 0.03
_CERTAIN_AMONG_ERRORS = 8.0
# Estimates of a real limit settle within a few lessons. Errors drive them down for ever.
_LESSONS, _FALL = 4, 0.88
_RELAPSE = 50


class _Slowdown(NamedTuple):
    estimate: float
    sent: int
    refused: int


class Suspicion:
    def __init__(self) -> None:
        self.score = 0.0
        # The share of answers that slowing down has been seen not to cure.
        self.errors = 0.0
        self._lessons: deque[_Slowdown] = deque(maxlen=2 * _LESSONS + 1)
        self._acquitted_at = 0

    @property
    def is_certain(self) -> bool:
        return self.score >= self._threshold

    @property
    def _threshold(self) -> float:
        return _CERTAIN_AMONG_ERRORS if self.errors else _CERTAIN

    def refused(self, pages: int) -> None:
        self.score = min(self.score + pages, 2 * self._threshold)

    def served(self) -> None:
        forgiven = max(_FORGIVEN, 3 * self.errors / (1 - self.errors))
        self.score = max(self.score - forgiven, 0.0)

    def is_in_vain(self, estimate: float, sent: int, refused: int) -> bool:
        """Note a lesson, and tell whether slowing down has turned out not to help."""
        lessons = self._lessons
        if self.errors:
            self.score = 0.0
            if not lessons and sent < self._acquitted_at + _RELAPSE:
                # Refused at once at full speed: some of those errors were a limit after all.
                self.errors /= 2
        if not lessons or estimate != lessons[-1].estimate:
            lessons.append(_Slowdown(estimate, sent, refused))
        if len(lessons) <= 2 * _LESSONS:
            return False
        first, middle = lessons[0], lessons[_LESSONS]
        if middle.estimate > _FALL * first.estimate or estimate > _FALL * middle.estimate:
            return False
        if sum(new.estimate > old.estimate for old, new in pairwise(lessons)) > 1:
            return False
        share = (refused - first.refused) / max(sent - first.sent, 1)
        self.errors = min(max(share, 1.5 * self.errors), 0.6)
        self.score, self._acquitted_at = 0.0, sent
        lessons.clear()
        return True
