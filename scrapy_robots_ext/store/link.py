"""Takes all errands that are due to the board at once, one visit after another."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from ..formats.text import printable
from ..logs import logger
from ..policy.clock import Clock
from ..policy.decisions import Cause, Wait, until_repaired
from ..policy.ready import Waiting
from .board import Board, Errand, Note, Report

# Runs a call off the event loop, and hands its result back on it.
RunInBackground = Callable[[Callable[[], Report], Callable[[Report], None]], None]

# The longest time between two visits, and so how soon a job hears of a pause.
TICK = 0.25
# The shortest. A visit costs about as much with one errand as with twenty.
_REST = 0.01
_ERRANDS_IN_A_VISIT = 2000


class Link:
    """`visit_at` is asked to call `visit` at a time, or sooner."""

    def __init__(
        self,
        board: Board,
        clock: Clock,
        run: RunInBackground,
        visit_at: Callable[[float], None],
        waiting: Waiting,
        outage_wait: float,
    ) -> None:
        self._board = board
        self._now = clock.now
        self._run = run
        self._visit_at = visit_at
        self._waiting = waiting
        self._outage_wait = outage_wait
        self._errands: list[Errand] = []
        self._posts: dict[tuple[str, str], tuple[Note, float]] = {}
        self.is_visiting = False
        self._rested_at = self._due = -inf
        self._down_since: float | None = None
        self._error = ""
        # Called before each visit, to send the errands that have come due.
        self.on_visit: list[Callable[[], None]] = []
        # Called when the store may have lost what it was told.
        self.on_break: list[Callable[[], None]] = []
        self.on_note: list[Callable[[Note], None]] = []

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    @property
    def is_settled(self) -> bool:
        """Tell whether the store has been told all that it can be."""
        return self.is_down or not (self.is_visiting or self._errands or self._posts)

    def outage(self) -> Wait | None:
        if self._down_since is None:
            return None
        detail = f"the ROBOTS_STORE is unreachable ({self._error})"
        deadline = self._down_since + self._outage_wait
        return until_repaired(Cause.STORE, detail, inf, self._now(), deadline)

    def send(self, errand: Errand, within: float = 0.0) -> None:
        """`within` is how long the errand may wait for others to go with it."""
        self._errands.append(errand)
        self._plan(within)

    def post(self, note: Note, life: float) -> None:
        self._posts[note.kind, note.site] = note, life
        self._plan(0.0)

    def visit(self, run: RunInBackground | None = None) -> None:
        if self.is_visiting:
            return
        self.is_visiting = True
        for listener in self.on_visit:
            listener()
        self._rested_at, self._due = self._now() + _REST, inf
        errands, posts = self._errands[:_ERRANDS_IN_A_VISIT], self._posts
        self._errands, self._posts = self._errands[_ERRANDS_IN_A_VISIT:], {}
        work = partial(self._board.visit, errands, list(posts.values()))
        (run or self._run)(work, partial(self._returned, errands, posts))

    def _plan(self, within: float) -> None:
        self._due = min(self._due, self._now() + within)
        if not (self.is_visiting or self.is_down):
            self._visit_at(max(self._due, self._rested_at))

    def _returned(self, errands: list[Errand], posts: dict[Any, Any], report: Report) -> None:
        self.is_visiting = False
        self._visit_at(self._now() + TICK)
        # First, so that a turn never arrives before the pause that was sent along with its end.
        for note in report.notes:
            for hear in self.on_note:
                hear(note)
        if report.error:
            self._errands, self._posts = errands + self._errands, posts | self._posts
            self._fail(report.error)
            return
        is_done = report.changed.isdisjoint
        self._errands[:0] = [errand for errand in errands if not is_done(errand.keys)]
        if self.is_down:
            logger.info("The ROBOTS_STORE is back. Sites that set a pace go on.")
            self._down_since = None
            self._waiting.wake_all()
        elif report.was_broken:
            logger.info(
                "The ROBOTS_STORE was emptied, or its clock was set. "
                "Sites that set a pace wait a moment, while the jobs fill it again."
            )
        if report.was_broken:
            for listener in self.on_break:
                listener()
        for errand, result in zip(errands, report.results, strict=True):
            if is_done(errand.keys):
                errand.then(result)
        is_left_over = report.changed or len(errands) == _ERRANDS_IN_A_VISIT
        self._plan(0.0 if is_left_over else TICK)

    def _fail(self, error: Exception) -> None:
        self._error = printable(str(error) or type(error).__name__)
        if self._down_since is None:
            self._down_since = self._now()
            logger.warning(
                "The ROBOTS_STORE is unreachable (%s). Sites that set a pace wait for it, "
                "within ROBOTS_UNREACHABLE_WAIT. Others go on.",
                self._error,
            )
            self._waiting.wake_all()
        dropped = [errand for errand in self._errands if errand.is_optional]
        self._errands = [errand for errand in self._errands if not errand.is_optional]
        for errand in dropped:
            errand.then(None)
