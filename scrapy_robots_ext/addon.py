"""The add-on: installs every component."""

from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .downloadermiddlewares import RobotsGate, RobotsMiddleware
from .logs import logger
from .settings import uses_scrapy_redis
from .spidermiddlewares import DirectivesMiddleware
from .throttle import RobotsThrottle

_STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
_REDIS_QUEUE = "scrapy_robots_ext.integrations.redis.queue.RedisReadyQueue"


class Addon:
    """The value for `ADDONS`."""

    def update_settings(self, settings: BaseSettings) -> None:
        settings.set("ROBOTSTXT_OBEY", True, "addon")
        settings.set("SCHEDULER_PRIORITY_QUEUE", "scrapy_robots_ext.ReadyQueue", "addon")
        if uses_scrapy_redis(settings):
            _install_redis_queue(settings)
        add = settings.setdefault_in_component_priority_dict
        add("DOWNLOADER_MIDDLEWARES", RobotsMiddleware, _turn_stock_off(settings))
        # It acts after every other middleware, so a cached page takes no turn.
        add("DOWNLOADER_MIDDLEWARES", RobotsGate, 950)
        # Before HttpErrorMiddleware (50), so that errbacks get the directives too.
        add("SPIDER_MIDDLEWARES", DirectivesMiddleware, 40)
        add("EXTENSIONS", RobotsThrottle, 0)


def _install_redis_queue(settings: BaseSettings) -> None:
    settings.set("SCHEDULER_QUEUE_CLASS", _REDIS_QUEUE, "addon")
    if (chosen := settings["SCHEDULER_QUEUE_CLASS"]) != _REDIS_QUEUE:
        logger.info(
            "SCHEDULER_QUEUE_CLASS is %s, so requests for paced sites wait in the downloader and "
            "hold up the rest. Remove that setting to have them wait in Redis.",
            chosen,
        )


def _turn_stock_off(settings: BaseSettings) -> int:
    """Disable Scrapy's own middleware, and return the priority that it had."""
    name = "DOWNLOADER_MIDDLEWARES"
    priority = 100
    middlewares = settings.getdict(name)
    for key, value in list(middlewares.items()):
        if value is not None and load_object(key) is RobotsTxtMiddleware:
            priority = middlewares.pop(key)
    settings.set(name, middlewares | {_STOCK: None}, settings.getpriority(name) or 0)
    return priority
