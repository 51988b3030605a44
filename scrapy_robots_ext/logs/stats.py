"""Writes stats, and keeps a fault in that or any other reporting from costing a request."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from scrapy.statscollectors import StatsCollector

from . import logger

P = ParamSpec("P")
T = TypeVar("T")


def never_raises(method: Callable[Concatenate[T, P], None]) -> Callable[Concatenate[T, P], None]:
    """Log the method's first exception on each object, and drop the rest."""

    @wraps(method)
    def guarded(self: T, /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(self, *args, **kwargs)
        except Exception:
            if not getattr(self, "_has_raised", False):
                vars(self)["_has_raised"] = True
                logger.exception("The add-on's stats or log may be incomplete. The crawl goes on.")

    return guarded


class Stats:
    """Writes to the project's collector, and never reads it: scrapy-redis's gives back text."""

    def __init__(self, collector: StatsCollector) -> None:
        self._collector = collector

    @never_raises
    def inc_value(self, key: str, count: int = 1) -> None:
        self._collector.inc_value(key, count)

    @never_raises
    def set_value(self, key: str, value: Any) -> None:
        self._collector.set_value(key, value)
