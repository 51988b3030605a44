"""Shares robots.txt files through a named store, so that one job fetches for all."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ...decisions.clock import Clock
from ...decisions.config import Config
from ...decisions.outcomes import Answer, Failure
from ...decisions.shared.board import Board, StoredFile
from ...decisions.shared.leases import Leases
from ...decisions.stores import MEMORY
from ..compat.engine import Engine
from ..loop import sleep, wait_for

T = TypeVar("T")

_MIN_POLL = 0.05


class SharedFiles:
    """A job claims a fetch by taking a turn that is named for the file's URL."""

    def __init__(
        self, config: Config, clock: Clock, engine: Engine, board: Board, leases: Leases
    ) -> None:
        self._config = config
        self._now = clock.now
        self._engine = engine
        self._board = board
        self._leases = leases
        self._is_on = not (config.report_only or (config.store or MEMORY).startswith(MEMORY))

    def is_fresh(self, stored: StoredFile | None) -> bool:
        return stored is not None and stored.age < self._config.cache_ttl

    async def load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once it is this job's turn to fetch it."""
        if not self._is_on:
            return None
        deadline = self._now() + self._config.timeout
        load = partial(self._board.load_file, url)
        while not self.is_fresh(stored := await self._ask(load)):
            wait = await self._ask(partial(self._board.take, url, 0.0))
            if not wait or self._now() > deadline:
                # Another job may have finished between the two calls.
                if self.is_fresh(stored := await self._ask(load)):
                    self.end_claim(url, None)
                break
            await sleep(max(wait, _MIN_POLL))
        return stored

    def end_claim(self, url: str, outcome: Answer | Failure | None) -> None:
        board, leases = self._board, self._leases
        if self._is_on and not leases.is_down:
            if isinstance(outcome, Answer) and outcome.is_good:
                leases.call(partial(board.save_file, url, outcome))
            leases.call(partial(board.give_back, url, None))

    async def _ask(self, work: Callable[[], T]) -> T | None:
        if self._leases.is_down or self._engine.is_closing:
            return None
        result: T | None = await wait_for(partial(self._leases.call, work))
        return result
