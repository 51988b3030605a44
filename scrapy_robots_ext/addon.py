"""The add-on: installs every component."""

from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .downloadermiddlewares import RobotsMiddleware
from .gate import RobotsGate
from .integrations.redis.settings import install_queue
from .spidermiddlewares import DirectivesMiddleware
from .throttle import RobotsThrottle

_STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"


class Addon:
    def update_settings(self, settings: BaseSettings) -> None:
        settings.set("ROBOTSTXT_OBEY", True, "addon")
        settings.set("SCHEDULER_PRIORITY_QUEUE", "scrapy_robots_ext.ReadyQueue", "addon")
        install_queue(settings)
        add = settings.setdefault_in_component_priority_dict
        add("DOWNLOADER_MIDDLEWARES", RobotsMiddleware, _turn_stock_off(settings))
        # It acts after every other middleware, so a cached page takes no turn.
        add("DOWNLOADER_MIDDLEWARES", RobotsGate, 950)
        # Before HttpErrorMiddleware (50), so that errbacks get the directives too.
        add("SPIDER_MIDDLEWARES", DirectivesMiddleware, 40)
        add("EXTENSIONS", RobotsThrottle, 0)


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
