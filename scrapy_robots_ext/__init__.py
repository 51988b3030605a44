"""Makes a Scrapy crawler do all that a site asks of robots."""

from .components import signals
from .components.addon import Addon
from .components.downloadermw import RobotsMiddleware
from .components.exceptions import (
    CrawlClosing,
    Disallowed,
    RobotsRefusal,
    Unreachable,
    WaitTooLong,
)
from .components.gate import RobotsGate
from .components.mixin import SitemapSeedMixin
from .components.parser import RobotsParser
from .components.pqueue import ReadyQueue
from .components.spidermw import DirectivesMiddleware
from .components.throttle import RobotsThrottle
from .formats.robotstxt import RobotsTxt
from .formats.sitemap.entry import SitemapEntry
from .formats.sitemap.reader import read_sitemap

__all__ = [
    "Addon",
    "CrawlClosing",
    "DirectivesMiddleware",
    "Disallowed",
    "ReadyQueue",
    "RobotsGate",
    "RobotsMiddleware",
    "RobotsParser",
    "RobotsRefusal",
    "RobotsThrottle",
    "RobotsTxt",
    "SitemapEntry",
    "SitemapSeedMixin",
    "Unreachable",
    "WaitTooLong",
    "read_sitemap",
    "signals",
]
