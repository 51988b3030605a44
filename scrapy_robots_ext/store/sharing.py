"""Opens the store that the settings name, and keeps this job in touch with it."""

from collections.abc import Callable
from contextlib import suppress

import platformdirs

from ..formats.text import printable
from ..logs import logger
from ..loop import Alarm, Worker, sleep
from ..policy.clock import Clock
from ..policy.config import Config, SettingError
from ..policy.ready import Waiting
from ..policy.sites import Sites
from . import turns
from .backends import MEMORY, Store, StoreError, open_sqlite, open_store, show_address
from .board import Board
from .leases import Leases
from .link import Link
from .names import Names

_CLOSING_WAIT = 3.0


class Sharing:
    """`open_named` opens the store to use, as if it were named, when ROBOTS_STORE is unset."""

    def __init__(
        self,
        config: Config,
        clock: Clock,
        waiting: Waiting,
        sites: Sites,
        open_named: Callable[[], Store] | None = None,
    ) -> None:
        self._now = clock.now
        self._thread = Worker("robots-store")
        self._alarm: Alarm | None = None
        store = open_configured_store(config, open_named)
        is_named = not config.store.startswith(MEMORY) if config.store else open_named is not None
        self.shares_files = is_named and not config.report_only
        names = Names(sites, config.pace_groups, _turn_keys(store, config))
        self._board = Board(store, clock.now)
        self.link = Link(
            self._board, clock, self._thread.run, self._visit_at, waiting, config.unreachable_wait
        )
        self.leases = Leases(self.link, clock, waiting, names)
        self.site_of, self.doubt = names.site_of, self._board.doubt

    def start(self) -> None:
        self._alarm = Alarm(self._now, self.link.visit)
        # The one visit that blocks: no request may go before the stored pauses are known.
        self.link.visit(lambda work, then: then(work()))

    async def close(self) -> None:
        self.leases.close()
        self._visit_at(0.0)
        deadline = self._now() + _CLOSING_WAIT
        while self._alarm and not self.link.is_settled and self._now() < deadline:
            await sleep(0.005)
        if self._alarm:
            self._alarm.cancel()
        self._alarm = None
        if self.link.is_visiting:
            self._thread.run(self._board.close, lambda _: None)
        else:
            await self._thread.result(self._board.close)
        self._thread.close()

    def _visit_at(self, moment: float) -> None:
        if self._alarm:
            self._alarm.set(moment)


def _turn_keys(store: Store, config: Config) -> list[str]:
    # If it fails, so does the first visit, and every turn then waits for a whole gap.
    with suppress(StoreError):
        return store.keys(turns.PREFIX) if config.pace_groups else []
    return []


def open_configured_store(config: Config, open_named: Callable[[], Store] | None = None) -> Store:
    if not (config.enforces or config.paces):
        return open_store(MEMORY)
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
        return open_store(MEMORY)
