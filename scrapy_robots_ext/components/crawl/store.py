"""Opens the store that the settings name."""

import logging

import platformdirs

from ...decisions.config import Config, SettingError
from ...decisions.stores import MEMORY, Store, StoreError, open_store, show_address
from ...formats.text import printable

logger = logging.getLogger(__name__)


def open_configured_store(config: Config) -> Store:
    if not config.enforces:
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
