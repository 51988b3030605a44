"""What differs between the supported versions of Scrapy. CI runs each side of a difference."""

import time
from inspect import signature
from typing import Any

import scrapy
from scrapy import exceptions, signals
from twisted.internet import defer, error
from twisted.web.client import ResponseFailed

_VERSION = scrapy.version_info

# The clock of a download slot's `lastseen`.
SLOT_CLOCK = time.monotonic if _VERSION >= (2, 16) else time.time
HAS_PUBLIC_SCHEDULER = _VERSION >= (2, 19)
# RESPONSE_MAX_ACTIVE_SIZE counts the downloads under way.
COUNTS_DOWNLOAD_SIZES = _VERSION >= (2, 20)
# The `delay` meta key holds a request back.
HAS_DELAY_KEY = _VERSION >= (2, 20)
# Under asyncio, a slot with room for one download starts its whole queue.
SLOTS_OVERRUN = _VERSION < (2, 20)

# Arguments for `CloseSpider` and `close_spider_async` that make the process exit with 1.
AS_ERROR: dict[str, Any] = (
    {"error": True} if "error" in signature(exceptions.CloseSpider).parameters else {}
)
ROBOTS_PARSED: object | None = getattr(signals, "robots_parsed", None)
NAME_ERRORS = (
    error.DNSLookupError,
    getattr(exceptions, "CannotResolveHostError", error.DNSLookupError),
)
REFUSED_ERRORS = (
    error.ConnectionRefusedError,
    getattr(exceptions, "DownloadConnectionRefusedError", error.ConnectionRefusedError),
)
TIMEOUT_ERRORS = (
    *(TimeoutError, defer.TimeoutError, error.TimeoutError, error.TCPTimedOutError),
    getattr(exceptions, "DownloadTimeoutError", TimeoutError),
)
# The connection could not be made, or ended before the response did.
LOST_ERRORS = (
    *(ConnectionError, error.ConnectError, error.ConnectionClosed, ResponseFailed),
    *NAME_ERRORS,
    *REFUSED_ERRORS,
    getattr(exceptions, "DownloadFailedError", ResponseFailed),
    getattr(exceptions, "ResponseDataLossError", ResponseFailed),
)
