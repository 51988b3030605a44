"""Playwright's time-outs, which it offers no way to hold."""

from collections.abc import Callable
from functools import partial
from typing import Any


def extend_timeouts(page: Any, extra_seconds: Callable[[], float]) -> None:
    """Add to the time-out of each later call on the page, its frames, locators and elements."""

    def extended(timeout_of: Callable[..., float], *given: Any, **named: Any) -> float:
        milliseconds = timeout_of(*given, **named)
        # Zero means none.
        return milliseconds and milliseconds + 1000 * extra_seconds()

    settings = page._impl_obj._timeout_settings
    settings.timeout = partial(extended, settings.timeout)
    settings.navigation_timeout = partial(extended, settings.navigation_timeout)
