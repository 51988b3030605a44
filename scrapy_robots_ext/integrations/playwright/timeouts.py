"""Keeps the waits for turns out of Playwright's time-outs, through its private parts.

Since 1.65 time-outs pass two places where we can keep them in its stead: the calls that its driver
times, and the waits for an event. An older one's can only be made longer before a call begins.
"""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple, Self

# Starts a time-out of so many seconds, and returns a function that tells how many are left.
Countdown = Callable[[float], Callable[[], float]]

_SHORTEST_SLEEP = 0.02
# As many as Chromium follows redirects. A page that reloads itself for ever must time out.
_STOPS_IN_A_CALL = 20


class _StopwatchState(NamedTuple):
    """A stopwatch's state, replaced whole so that another thread can read it."""

    stops: int = 0
    seconds_stopped: float = 0.0
    stopped_at: float | None = None


class Stopwatch:
    """The time that counts against a page's time-outs. It stands still while navigations wait."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._state = _StopwatchState()
        self._waits = 0

    def stop(self) -> None:
        self._waits += 1
        stops, seconds_stopped, stopped_at = self._state
        if stopped_at is None:
            self._state = _StopwatchState(stops + 1, seconds_stopped, self._now())

    def resume(self) -> None:
        self._waits -= 1
        stops, seconds_stopped, stopped_at = self._state
        if stopped_at is not None and not self._waits:
            self._state = _StopwatchState(stops, seconds_stopped + self._now() - stopped_at)

    def countdown(self, seconds: float) -> Callable[[], float]:
        """Return a function that tells how many of the seconds are left."""
        first_stops, began, end = self._state.stops, self._now(), self._counted() + seconds

        def left() -> float:
            if self._state.stops > first_stops + _STOPS_IN_A_CALL:
                return began + seconds - self._now()
            return end - self._counted()

        return left

    def _counted(self) -> float:
        _, seconds_stopped, stopped_at = self._state
        return (self._now() if stopped_at is None else stopped_at) - seconds_stopped


class _Timeout(float):
    """Playwright's milliseconds, with the clock by which they run."""

    left: Callable[[], float]

    @classmethod
    def started(cls, milliseconds: float, countdown: Countdown) -> Self:
        timeout = cls(milliseconds)
        timeout.left = countdown(milliseconds / 1000)
        return timeout

    def watch(self, call: "asyncio.Future[Any]", expire: Callable[[], None]) -> None:
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if (seconds := self.left()) > 0:
                timer = call.get_loop().call_later(max(seconds, _SHORTEST_SLEEP), look)
            elif not call.done():
                expire()

        timer = call.get_loop().call_later(self.left(), look)
        call.add_done_callback(lambda _: timer.cancel())


def hold_timeouts(page: Any, countdown: Countdown) -> bool:
    """Time each later call on the page by `countdown`, or return False if that cannot be done."""
    connection = page._impl_obj._connection
    needed = "send_message_to_server", "_next_call_id", "onmessage"
    if not (all(hasattr(connection, name) for name in needed) and _hook_waiters()):
        return False
    if "send_message_to_server" not in vars(connection):
        connection.send_message_to_server = partial(
            _send, connection, connection.send_message_to_server
        )
    _change_timeouts(page, lambda milliseconds: _Timeout.started(milliseconds, countdown))
    return True


def extend_timeouts(page: Any, extra_seconds: Callable[[], float]) -> None:
    _change_timeouts(page, lambda milliseconds: milliseconds + 1000 * extra_seconds())


def before_each_call(page: Any, note: Callable[[], None]) -> None:
    """Run `note` in the caller's task as each call that has a time-out begins."""

    def noted(timeout_of: Callable[..., float], *given: Any, **named: Any) -> float:
        note()
        return timeout_of(*given, **named)

    _wrap_timeouts(page, noted)


def _change_timeouts(page: Any, change: Callable[[float], float]) -> None:
    def changed(timeout_of: Callable[..., float], *given: Any, **named: Any) -> float:
        milliseconds = timeout_of(*given, **named)
        # Zero means none.
        return milliseconds and change(milliseconds)

    _wrap_timeouts(page, changed)


def _wrap_timeouts(page: Any, wrapper: Callable[..., float]) -> None:
    """The page's frames, locators and elements all ask its settings."""
    settings = page._impl_obj._timeout_settings
    settings.timeout = partial(wrapper, settings.timeout)
    settings.navigation_timeout = partial(wrapper, settings.navigation_timeout)


def _send(
    connection: Any, send: Callable[..., Any], owner: Any, method: str, params: Any, options: Any
) -> Any:
    timeout = options.get("timeout")
    if method == "expect" and (page := getattr(owner, "_page", None)):
        # Assertions have a default of their own, and so have not asked the page.
        timeout = page._timeout_settings.timeout(timeout or 0)
    if not isinstance(timeout, _Timeout):
        return send(owner, method, params, options)
    call_id = options.get("call_id") or connection._next_call_id()
    reply = send(owner, method, params, options | {"timeout": 0, "call_id": call_id})
    reason = f"Timeout {timeout:.12g}ms exceeded."

    def abort() -> None:
        # Unlike cancelling the reply, this brings the driver's log of what it was waiting for.
        words = {"id": call_id, "reason": reason}
        connection.onmessage({"guid": owner._guid, "method": "__abort__", "params": words})

    def as_timeout(_: object) -> None:
        error: Any = None if reply.cancelled() else reply.exception()
        if type(error).__name__ == "AbortError" and reason in str(error):
            error.__class__, error._name = _timeout_error(), "TimeoutError"

    # The first of the reply's callbacks to look at it, so the caller sees the changed error.
    reply.add_done_callback(as_timeout)
    timeout.watch(reply, abort)
    return reply


@cache
def _hook_waiters() -> bool:
    """A waiter belongs to no page, so its class is changed. Others' time-outs pass untouched."""
    try:
        waiter_class = import_module("playwright._impl.waiter").Waiter
        reject_on_timeout, reject_on = waiter_class.reject_on_timeout, waiter_class._reject_on
    except (ImportError, AttributeError):
        return False

    def reject_in_time(waiter: Any, timeout: float | None, message: str) -> None:
        if not isinstance(timeout, _Timeout):
            reject_on_timeout(waiter, timeout, message)
            return
        failure = asyncio.get_running_loop().create_future()
        timeout.watch(failure, lambda: failure.set_exception(_timeout_error()(message)))
        reject_on(waiter, failure, failure.cancel)

    waiter_class.reject_on_timeout = reject_in_time
    return True


def _timeout_error() -> Any:
    return import_module("playwright.async_api").TimeoutError
