"""Tells a rate limit on a page's `fetch` calls from an endpoint that is closed to us."""

from collections.abc import Callable

from scrapy.http import Response

from ...formats.text import printable
from ...logs import logger
from ...policy.recent import CAPACITY, Seen

# Of ROBOTS_UNREACHABLE_WAIT, so that the site's last probe finds the endpoint given up on.
_SHARE_OF_WAIT = 0.75


class PageCalls:
    """Follows the endpoints that pages call, by their URLs without the query.

    One that responds to several pages with nothing but 429, however long we wait, is such as an
    error tracker that is over its quota. Waiting for it would cost every page of the site.
    """

    def __init__(self, now: Callable[[], float], unreachable_wait: float) -> None:
        self._now = now
        self._longest_wait = _SHARE_OF_WAIT * unreachable_wait
        self._served = Seen()
        self._is_new = Seen().is_new
        # For each that was never served: when it first failed, and up to two pages that called it.
        self._failing: dict[str, tuple[float, set[str]]] = {}

    def is_limited(self, response: Response, page_url: str) -> bool:
        """Hear the response to a call, and tell whether its page should wait for another."""
        endpoint = response.url.partition("?")[0]
        if response.status != 429:
            self._served.add(endpoint)
            self._failing.pop(endpoint, None)
        if endpoint in self._served or len(self._failing) >= CAPACITY:
            return response.status == 429
        since, pages = self._failing.setdefault(endpoint, (self._now(), set()))
        if len(pages) < 2:
            pages.add(page_url)
        if len(pages) < 2 or self._now() - since < self._longest_wait:
            return True
        if self._is_new(endpoint):
            logger.warning(
                "%s has responded to its site's pages with nothing but HTTP 429, so they are now "
                "rendered without it, and may be incomplete. ROBOTS_UNREACHABLE_WAIT sets how "
                "long they first wait for it.",
                printable(endpoint),
            )
        return False
