"""What it means when a sitemap is not read."""

import sqlite3
from typing import Any

from scrapy.settings.default_settings import RETRY_EXCEPTIONS
from scrapy.utils.misc import load_object

from ..exceptions import NOT_SENT, RobotsRefusal
from ..fetch.errors import is_refused, is_unresolved, tls_fault

_BUSY = (429, 502, 503, 504)


class BadStatus(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class NotASitemap(Exception):
    """A missing file is often answered with the home page."""


def cause_of(error: Exception) -> str:
    return str(error).removeprefix(f"{NOT_SENT}: ") or type(error).__name__


def is_passing(error: Exception, *, is_in_index: bool = False) -> bool:
    """Tell whether a later try may well succeed.

    robots.txt keeps dead lines for years, whereas a site writes its index along with the sitemaps.
    So one in an index is more likely to be there, even if it times out.
    """
    if isinstance(error, RobotsRefusal):
        return error.is_passing
    if isinstance(error, BadStatus):
        return error.status in _BUSY or (is_in_index and error.status >= 500)
    # The spool's disk may be full.
    if isinstance(error, sqlite3.OperationalError):
        return True
    is_dead_link = is_unresolved(error) or is_refused(error) or tls_fault(error) is not None
    retried: list[Any] = RETRY_EXCEPTIONS
    is_retried = isinstance(error, tuple(map(load_object, retried)))
    return is_in_index and is_retried and not is_dead_link


def is_absent(error: Exception) -> bool:
    """Tell whether the site has said that there is no such file for us."""
    return isinstance(error, RobotsRefusal) or (isinstance(error, BadStatus) and error.status < 500)
