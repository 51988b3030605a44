"""What reading sitemaps needs of a crawl."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from scrapy.statscollectors import StatsCollector

from ..compat.engine import Engine
from ..fetching.site_rules import SiteRules


class Reach(NamedTuple):
    engine: Engine
    site_rules: SiteRules
    stats: StatsCollector
    is_new: Callable[..., bool]
    allowed_domains: Sequence[str] = ()
