"""What reading sitemaps needs of a crawl."""

from collections.abc import Callable
from typing import NamedTuple

from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector

from ..compat.engine import Engine
from ..fetching.site_rules import SiteRules


class Reach(NamedTuple):
    engine: Engine
    site_rules: SiteRules
    stats: StatsCollector
    signals: SignalManager
    is_new: Callable[..., bool]
