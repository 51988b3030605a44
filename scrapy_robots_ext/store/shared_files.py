"""Shares robots.txt files through a named store, so that one job fetches each for all."""

import base64
import json
from functools import partial
from typing import NamedTuple

from ..compat.engine import Engine
from ..fetch.fetcher import StoredFile
from ..loop import sleep, wait_for
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.files import FetchFailure, FileResponse, Source
from . import turns
from .client import StoreClient
from .transaction import DAY, Operation, Transaction

_TTL = 30 * DAY
_FIRST_POLL, _LAST_POLL = 0.05, 0.4
# The other jobs poll no more often than this.
_SAVE_WITHIN = 0.05


class FileLookup(NamedTuple):
    """What the store has for a URL."""

    stored: StoredFile | None
    # Another job is fetching the file.
    must_wait: bool = False


class SharedFiles:
    """The fetcher's `FileStore`. The claim to fetch a file is a turn with no gap."""

    def __init__(
        self, config: Config, clock: Clock, engine: Engine, client: StoreClient | None
    ) -> None:
        self._config = config
        self._now = clock.now
        self._engine = engine
        self._client = client
        self.is_on = client is not None

    def is_fresh(self, stored: StoredFile | None) -> bool:
        return stored is not None and stored.age < self._config.cache_ttl

    async def load_or_claim(self, url: str) -> StoredFile | None:
        """Return the stored file once it is fresh, or once it is this job's turn to fetch it."""
        client, stored, deadline = self._client, None, self._now() + self._config.timeout
        apply = partial(look_up, url=url, max_age=self._config.cache_ttl)
        poll = _FIRST_POLL
        while client and not (client.is_down or self._engine.is_cut_off):
            lookup: FileLookup | None = await wait_for(
                lambda done: client.submit(Operation(keys_of(url), apply, done, is_optional=True))
            )
            stored = lookup.stored if lookup else stored
            if not (lookup and lookup.must_wait) or self._now() > deadline:
                break
            await sleep(poll)
            poll = min(2 * poll, _LAST_POLL)
        return stored

    def end_claim(self, url: str, outcome: FileResponse | FetchFailure | None) -> None:
        if self._client and not self._client.is_down:
            received = outcome if isinstance(outcome, FileResponse) and outcome.is_good else None
            apply = partial(_save, url=url, received=received)
            self._client.submit(Operation(keys_of(url), apply, is_optional=True), _SAVE_WITHIN)


def keys_of(url: str) -> tuple[str, str]:
    """Return the keys of the file and of the claim to fetch it."""
    return f"file {url}", turns.PREFIX + url


def look_up(transaction: Transaction, url: str, max_age: float) -> FileLookup:
    """Read the file, and try to claim its fetch unless it is fresh."""
    file_key, claim_key = keys_of(url)
    stored = _load(transaction, file_key)
    if stored and stored.age < max_age:
        return FileLookup(stored)
    return FileLookup(stored, not turns.take(transaction, claim_key, 0.0).is_granted)


def _load(transaction: Transaction, key: str) -> StoredFile | None:
    try:
        source, status, url, body, saved = json.loads(transaction.values[key])
        received = FileResponse(Source(source), status, url, base64.b64decode(body, validate=True))
        return StoredFile(received, max(0.0, transaction.now - saved))
    except (KeyError, TypeError, ValueError):
        return None


def _save(transaction: Transaction, url: str, received: FileResponse | None) -> None:
    file_key, claim_key = keys_of(url)
    if received:
        body = base64.b64encode(received.body).decode()
        row = [received.source, received.status, received.url, body, transaction.now]
        transaction.put(file_key, row, _TTL)
    turns.give_back(transaction, claim_key)
