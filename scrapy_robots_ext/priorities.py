"""The order in which one site's queued requests go."""

from collections.abc import Callable

from scrapy import Request
from scrapy.settings import BaseSettings

_CLOSING_SETTINGS = ("CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT", "CLOSESPIDER_TIMEOUT")
_BEYOND_ANY_PRIORITY = 2**64


def queue_priority(settings: BaseSettings) -> Callable[[Request], int]:
    """Return what gives a request its priority in a queue, where the lowest goes first.

    With DEPTH_LIMIT the order is breadth-first. A page keeps the depth at which it is first
    found, so in any other order some are found too deep, and their links are cut off.
    """
    limit = settings.getint("DEPTH_LIMIT")
    if limit <= 0:
        return lambda request: -request.priority
    # In a crawl that is cut short, the spider's priorities choose which pages it gets.
    is_cut_short = any(map(settings.getfloat, _CLOSING_SETTINGS))
    per_depth, per_priority = (1, limit) if is_cut_short else (_BEYOND_ANY_PRIORITY, 1)

    def breadth_first(request: Request) -> int:
        # Pages at the limit lead nowhere. They are the most, and need not pile up in the queue.
        depth: int = min(request.meta.get("depth", 0), limit - 1)
        return depth * per_depth - request.priority * per_priority

    return breadth_first
