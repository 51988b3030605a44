"""Keeps a worker open while others may bring it work, and says so when requests were lost."""

from ...formats.text import count, printable
from ...logs import logger


class SharedEnding:
    """A worker that closed between another's page and its links would leave the crawl short of
    a worker, and without SCHEDULER_PERSIST it would flush the duplicate filter under the rest."""

    def __init__(self, key: str, *, waits_for_others: bool) -> None:
        self._key = key
        self._waits_for_others = waits_for_others
        self.are_others_working = False
        self._has_lost = False

    def lost_in_redis(self) -> None:
        self._has_lost = True
        logger.error(
            "Redis has lost data, as in a restart, so requests may be missing from the queue %s. "
            "Start the crawl again to get their pages. Redis's `appendonly yes` prevents this.",
            printable(self._key),
        )

    def lost_on_the_way(self, requests: int, error: str) -> None:
        if requests:
            logger.error(
                "Closed while the queue %s in Redis could not be reached (%s), so %s may be "
                "lost. Crawl this worker's last pages again to find their links.",
                *(printable(self._key), error or "no answer", count(requests, "request")),
            )

    def go_on(self) -> bool:
        return self._waits_for_others and self.are_others_working

    def finish(self) -> bool:
        return self._has_lost

    def close(self) -> None:
        pass
