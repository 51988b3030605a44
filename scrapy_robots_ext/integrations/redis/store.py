"""Opens scrapy-redis's Redis as the store, for a project that names no other."""

from typing import Any

from redis import RedisError
from scrapy.settings import BaseSettings
from scrapy_redis.connection import get_redis_from_settings

from ...store.backends import Store, StoreError
from ...store.redis import RedisStore


def open_schedulers_store(scheduler: Any, settings: BaseSettings) -> Store:
    try:
        if scheduler.from_settings.__module__ == "scrapy_redis.scheduler":
            server = get_redis_from_settings(settings)
        else:
            # A subclass may make its own client, as for Sentinel.
            server = scheduler.from_settings(settings).server
    except RedisError as error:
        raise StoreError(str(error)) from None
    return RedisStore(server.connection_pool)
