"""What the walks of one crawl share."""

from scrapy import signals

from .download import Downloads
from .options import Options
from .reach import Reach
from .scope import Domains
from .seen import Seen
from .spool import Spool
from .tasks import Desk, Tasks
from .transfers import Transfers


class Tools:
    def __init__(self, reach: Reach, options: Options, domains: Domains) -> None:
        self.engine, self.site_rules = reach.engine, reach.site_rules
        self.stats, self.is_new = reach.stats, reach.is_new
        self.options = options
        self.domains = domains
        self.spool = Spool()
        self.desk = Desk()
        self.tasks = Tasks(reach.engine, self._release)
        self.transfers = Transfers(reach.engine, reach.signals)
        self.downloads = Downloads(reach.engine, self.transfers, self.spool)
        self.seen = Seen()
        # Not as closing begins: the last responses still bring links for the spool.
        reach.signals.connect(self.tasks.close, signals.spider_closed)

    def _release(self) -> None:
        self.downloads.close()
        self.spool.close()
