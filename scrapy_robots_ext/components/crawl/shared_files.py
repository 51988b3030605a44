"""Shares robots.txt files through a named store, so that one job fetches for all."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ...decisions.board import StoredFile
from ...decisions.outcomes import Answer, Failure
from ...decisions.stores import MEMORY
from ..loop import sleep, wait_for

if TYPE_CHECKING:
    from .state import CrawlState

T = TypeVar("T")

_MIN_POLL = 0.05


class SharedFiles:
    """A job claims a fetch by taking a turn that is named for the file's URL."""

    def __init__(self, state: "CrawlState") -> None:
        self._state = state
        config = state.config
        self._is_on = config.enforces and not (config.store or MEMORY).startswith(MEMORY)

    def is_fresh(self, stored: StoredFile | None) -> bool:
        return stored is not None and stored.age < self._state.config.cache_ttl

    async def load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once it is this job's turn to fetch it."""
        if not self._is_on:
            return None
        state = self._state
        deadline = state.clock.now() + state.config.timeout
        load = partial(state.board.load_file, url)
        while not self.is_fresh(stored := await self._ask(load)):
            wait = await self._ask(partial(state.board.take, url, 0.0))
            if not wait or state.clock.now() > deadline:
                # Another job may have finished between the two calls.
                if self.is_fresh(stored := await self._ask(load)):
                    self.end_claim(url, None)
                break
            await sleep(max(wait, _MIN_POLL))
        return stored

    def end_claim(self, url: str, outcome: Answer | Failure | None) -> None:
        board, leases = self._state.board, self._state.leases
        if self._is_on and not leases.is_down:
            if isinstance(outcome, Answer) and outcome.is_good:
                leases.call(partial(board.save_file, url, outcome))
            leases.call(partial(board.give_back, url, None))

    async def _ask(self, work: Callable[[], T]) -> T | None:
        if self._state.leases.is_down or self._state.engine.is_closing:
            return None
        result: T | None = await wait_for(partial(self._state.leases.call, work))
        return result
