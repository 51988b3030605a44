"""Says so when requests were lost in Redis or on the way there."""

import logging

from ....formats.text import printable

logger = logging.getLogger(__name__)


class Losses:
    """As a source of the crawl's ending, it keeps such a crawl from ending as `finished`."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._has_lost = False

    def in_redis(self) -> None:
        self._has_lost = True
        logger.error(
            "Redis has lost data, as in a restart, so requests may be missing from the queue %s. "
            "Start the crawl again to get their pages. Redis's `appendonly yes` prevents this.",
            printable(self._key),
        )

    def on_the_way(self, requests: int, error: str) -> None:
        if requests:
            logger.error(
                "Closed while the queue %s in Redis could not be reached (%s), so up to %d "
                "requests are lost. Crawl the pages that led to them again.",
                *(printable(self._key), error or "no answer", requests),
            )

    def go_on(self) -> bool:
        return False

    def finish(self) -> bool:
        return self._has_lost

    def close(self) -> None:
        pass
