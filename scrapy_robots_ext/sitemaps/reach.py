"""What reading sitemaps needs of a crawl."""

from collections.abc import Callable
from typing import NamedTuple

from scrapy.signalmanager import SignalManager

from ..compat.engine import Engine
from ..fetch.site_rules import SiteRules
from ..logs.faults import Stats


class Reach(NamedTuple):
    engine: Engine
    site_rules: SiteRules
    stats: Stats
    signals: SignalManager
    is_new: Callable[..., bool]
