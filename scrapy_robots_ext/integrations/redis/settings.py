"""What the settings say of scrapy-redis, and the defaults that follow."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from ...logs import logger
from ...store.backends import Store, StoreError

_QUEUE = f"{__package__}.queue.RedisReadyQueue"
# Set by `scrapy robots`, which must share the workers' pace but not their queue.
PROJECT_SCHEDULER = "_ROBOTS_PROJECT_SCHEDULER"


def uses_scrapy_redis(settings: BaseSettings, setting: str = "SCHEDULER") -> bool:
    classes = load_object(settings[setting] or object).__mro__
    return any(each.__module__ == "scrapy_redis.scheduler" for each in classes)


def install_queue(settings: BaseSettings) -> None:
    if not uses_scrapy_redis(settings):
        return
    settings.set("SCHEDULER_QUEUE_CLASS", _QUEUE, "addon")
    if (chosen := settings["SCHEDULER_QUEUE_CLASS"]) != _QUEUE:
        logger.info(
            "SCHEDULER_QUEUE_CLASS is %s, so requests for paced sites wait in the downloader and "
            "hold up the rest. Remove that setting to have them wait in Redis.",
            chosen,
        )


def is_queue_kept(settings: BaseSettings) -> bool:
    """Tell whether the scheduler's requests outlive the run."""
    if uses_scrapy_redis(settings):
        return settings.getbool("SCHEDULER_PERSIST")
    return bool(settings.get("JOBDIR"))


def schedulers_store(settings: BaseSettings) -> Callable[[], Store] | None:
    """Return how to open the Redis that scrapy-redis uses as a store, if it is in use."""
    for setting in ("SCHEDULER", PROJECT_SCHEDULER):
        if uses_scrapy_redis(settings, setting):
            return partial(_open_store, load_object(settings[setting]), settings)
    return None


def _open_store(scheduler: Any, settings: BaseSettings) -> Store:
    from redis import RedisError
    from scrapy_redis.connection import get_redis_from_settings

    from ...store.backends.redis import RedisStore

    try:
        if scheduler.from_settings.__module__ == "scrapy_redis.scheduler":
            server = get_redis_from_settings(settings)
        else:
            # A subclass may make its own client, as for Sentinel.
            server = scheduler.from_settings(settings).server
    except RedisError as error:
        raise StoreError(str(error)) from None
    return RedisStore(server.connection_pool)
