"""Shares robots.txt files through a named store, so that one job fetches for all."""

from functools import partial

from ..compat.engine import Engine
from ..loop import sleep, wait_for
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.files import Answer, Failure
from . import files
from .board import Errand
from .files import Look, StoredFile
from .link import Link

_FIRST_POLL, _LAST_POLL = 0.05, 0.4
# The other jobs look no more often than this.
_SAVE_WITHIN = 0.05


class SharedFiles:
    """`link` is None when files are not shared."""

    def __init__(self, config: Config, clock: Clock, engine: Engine, link: Link | None) -> None:
        self._config = config
        self._now = clock.now
        self._engine = engine
        self._link = link
        self.is_on = link is not None

    def is_fresh(self, stored: StoredFile | None) -> bool:
        return stored is not None and stored.age < self._config.cache_ttl

    async def load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once it is this job's turn to fetch it."""
        link, stored, deadline = self._link, None, self._now() + self._config.timeout
        rule = partial(files.load_or_claim, url=url, max_age=self._config.cache_ttl)
        poll = _FIRST_POLL
        while link and not (link.is_down or self._engine.is_cut_off):
            look: Look | None = await wait_for(
                lambda then: link.send(Errand(files.keys(url), rule, then, is_optional=True))
            )
            stored = look.stored if look else stored
            if not (look and look.must_wait) or self._now() > deadline:
                break
            await sleep(poll)
            poll = min(2 * poll, _LAST_POLL)
        return stored

    def end_claim(self, url: str, outcome: Answer | Failure | None) -> None:
        if self._link and not self._link.is_down:
            answer = outcome if isinstance(outcome, Answer) and outcome.is_good else None
            rule = partial(files.end_claim, url=url, answer=answer)
            self._link.send(Errand(files.keys(url), rule, is_optional=True), _SAVE_WITHIN)
