"""Opens the store that the settings name, and keeps a crawl connected to it."""

import atexit
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from ..batches import RunInThread
from ..compat.commands import running_command
from ..formats.text import printable
from ..logs import logger
from ..loop import Alarm, Worker, sleep
from ..policy.clock import Clock
from ..policy.config import Config, SettingError, show_address
from ..policy.pacer import Pauses
from ..policy.ready import WaitQueues
from ..policy.sites import Sites
from . import turns
from .backends import MemoryStore, Store, StoreError
from .client import StoreClient
from .leases import Leases
from .transaction import StoreSession

_MEMORY, _SQLITE = "memory://", "sqlite://"
_CLOSING_WAIT = 3.0


class StoreConnection:
    """A crawl's connection to its store, with the thread and the timer that drive the client.

    `open_named` opens the store to use, as if it were named, when ROBOTS_STORE is unset.
    """

    def __init__(
        self,
        config: Config,
        clock: Clock,
        waiting: WaitQueues,
        sites: Sites,
        pauses: Pauses,
        open_named: Callable[[], Store] | None = None,
    ) -> None:
        self._now = clock.now
        self._thread = Worker("robots-store")
        self._alarm: Alarm | None = None
        self._store = store = open_configured_store(config, open_named)
        is_named = not config.store.startswith(_MEMORY) if config.store else open_named is not None
        self.shares_files = is_named and not config.report_only
        aliases = turns.SiteAliases(sites, config.pace_groups, _turn_keys(store, config))
        session = StoreSession(store, clock.now)
        run: RunInThread = self._thread.run
        if running_command() == "shell":
            # It exits without closing its spider, and Python then takes no work for a thread.
            run = _run_at_once
            atexit.register(self._wait_until_flushed)
        self.client = StoreClient(
            session, clock, run, self._schedule, waiting, config.unreachable_wait
        )
        self.leases = Leases(self.client, clock, waiting, aliases, pauses)
        self.site_of, self.doubt = aliases.site_of, session.doubt

    def start(self) -> None:
        self._alarm = Alarm(self._now, self.client.send_batch)
        # No request may go before the stored pauses are known.
        self.client.send_batch(blocking=True)

    async def close(self) -> None:
        self.leases.close()
        self._schedule(0.0)
        deadline = self._now() + _CLOSING_WAIT
        while self._alarm and not self.client.is_flushed and self._now() < deadline:
            await sleep(0.005)
        if self._alarm:
            self._alarm.cancel()
        self._alarm = None
        if self.client.is_sending:
            # The store hangs, so do not wait for it.
            self._thread.run(self._store.close, lambda _: None)
        else:
            await self._thread.result(self._store.close)
        self._thread.close()

    def _wait_until_flushed(self) -> None:
        """Let the loop's thread give the last turn back, or the site's next job would wait."""
        deadline = self._now() + _CLOSING_WAIT
        while self._alarm and not self.client.is_flushed and self._now() < deadline:
            time.sleep(0.005)

    def _schedule(self, moment: float) -> None:
        if self._alarm:
            self._alarm.set(moment)


def _run_at_once(work: Callable[[], object], then: Callable[[object], None]) -> None:
    then(work())


def _turn_keys(store: Store, config: Config) -> list[str]:
    # If it fails, so does the first batch, and every turn then waits for a whole gap.
    with suppress(StoreError):
        return store.keys(turns.PREFIX) if config.pace_groups else []
    return []


def open_configured_store(config: Config, open_named: Callable[[], Store] | None = None) -> Store:
    if not (config.enforces or config.paces):
        return MemoryStore()
    try:
        if config.store:
            return open_store(config.store)
        if open_named:
            return open_named()
    except StoreError as error:
        named = "The Redis of scrapy-redis (REDIS_URL), in which the workers take turns,"
        if config.store:
            named = f"ROBOTS_STORE {show_address(config.store)}"
        raise SettingError(printable(f"{named} cannot be opened: {error}")) from None
    try:
        folder = platformdirs.user_cache_path("scrapy-robots-ext", appauthor=False)
        return open_sqlite(folder / "turns.sqlite", is_cache=True)
    except (OSError, RuntimeError, StoreError) as error:
        logger.warning(
            "The user's cache folder cannot be used (%s), so this job keeps its pace alone. "
            "ROBOTS_STORE can name another place to share it.",
            printable(str(error)),
        )
        return MemoryStore()


def open_store(address: str) -> Store:
    if address.startswith(_MEMORY):
        return MemoryStore()
    if address.startswith(_SQLITE):
        # Three slashes or four, the path is absolute: jobs must agree on it from any folder.
        path = re.sub(r"^/+(?=/|[A-Za-z]:|~)", "", address.removeprefix(_SQLITE))
        return open_sqlite(Path(os.path.expanduser(path)))
    try:
        from .redis import RedisStore
    except ImportError as error:
        raise StoreError("Redis needs the extra: pip install 'scrapy-robots-ext[redis]'") from error
    return RedisStore.from_url(address)


def open_sqlite(path: Path, *, is_cache: bool = False) -> Store:
    # Imported late: every `scrapy` command loads this package, and few need a database.
    from .sqlite import SqliteStore

    return SqliteStore(path, is_cache=is_cache)
