"""Opens the store that the settings name, and keeps this job in touch with it."""

import logging

import platformdirs

from ..decisions.clock import Clock
from ..decisions.config import Config, SettingError
from ..decisions.ready import Waiting
from ..decisions.shared.board import Board
from ..decisions.shared.leases import TICK, Leases
from ..decisions.stores import MEMORY, Store, StoreError, open_store, show_address
from ..formats.text import printable
from .loop import Alarm, Worker

logger = logging.getLogger(__name__)


class Sharing:
    def __init__(self, config: Config, clock: Clock, waiting: Waiting) -> None:
        self._now = clock.now
        self._thread = Worker("robots-store")
        self._ticker = Alarm(clock.now, self.start)
        self.board = Board(open_configured_store(config))
        self.leases = Leases(self.board, clock, self._thread.run, waiting, config.unreachable_wait)
        self.leases.add_pauses(self.board.pauses())

    def start(self) -> None:
        self.leases.tick()
        self._ticker.set(self._now() + TICK)

    async def close(self) -> None:
        self._ticker.cancel()
        # A turn that is still being asked for must arrive before it can be given back.
        await self._thread.result(lambda: None)
        self.leases.close()
        await self._thread.result(self.board.close)
        self._thread.close()


def open_configured_store(config: Config) -> Store:
    if not (config.enforces or config.paces):
        return open_store(MEMORY)
    if config.store:
        try:
            return open_store(config.store)
        except StoreError as error:
            message = f"ROBOTS_STORE {show_address(config.store)} cannot be opened: {error}"
            raise SettingError(printable(message)) from None
    try:
        folder = platformdirs.user_cache_path("scrapy-robots-ext", appauthor=False)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open_store(f"sqlite:///{folder / 'turns.sqlite'}")
    except (OSError, RuntimeError, StoreError) as error:
        logger.warning(
            "The user's cache folder cannot be used (%s), so this job keeps its pace alone. "
            "ROBOTS_STORE can name another place to share it.",
            printable(str(error)),
        )
        return open_store(MEMORY)
