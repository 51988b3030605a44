"""Says which sites' pages were left behind for a cause that may pass."""

import logging

from ..formats.text import printable
from ..policy.decisions import Refuse
from . import logger
from .faults import Stats, never_raises

_SITES_NAMED = 20


class Deferrals:
    """Logs an error for each site whose pages were left behind for a cause that may pass."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._sites: set[str] = set()

    @property
    def has_given_up(self) -> bool:
        return bool(self._sites)

    @never_raises
    def note(
        self, site: str, refusal: Refuse, fate: str = "fail to their errbacks", count: int = 0
    ) -> None:
        """Log one line for each site. `count` is 0 when it is not known."""
        if site in self._sites:
            return
        self._sites.add(site)
        logger.log(
            logging.ERROR if len(self._sites) <= _SITES_NAMED else logging.INFO,
            "%s for %s %s: %s. Run the crawl again later to get them.",
            f"{count} requests" if count > 1 else "Requests",
            *(printable(site), fate, refusal.detail),
        )

    def count(self, requests: int) -> None:
        if requests:
            self._stats.inc_value("robots/deferred", requests)

    @never_raises
    def finish(self) -> None:
        if len(self._sites) > _SITES_NAMED:
            logger.error(
                "Pages of %d sites were left behind. The first %d are named in errors above, "
                "and the rest at the INFO level.",
                *(len(self._sites), _SITES_NAMED),
            )
