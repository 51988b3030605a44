"""What is known of each origin's robots.txt, or tdmrep.json, and when to fetch it.

Invariants: an origin has at most one fetch under way; no request is judged without a copy;
and only a newer good received replaces a good copy.

| State       | Requests             | A fetch starts        | Success | FetchFailure     |
|-------------|----------------------|-----------------------|---------|-------------|
| unknown     | wait                 | at once               | known   | unreachable |
| fetching    | wait                 |                       | known   | unreachable |
| known       | judged               | never                 |         |             |
| expired     | wait                 | at once               | known   | stale       |
| stale       | judged by old copy   | after the back-off    | known   | stale       |
| unreachable | wait, within a limit | after the back-off    | known   | unreachable |
| failed      | refused              | after MAX_BACKOFF     | known   | unreachable |

A failure that waiting cannot mend, such as a name that does not resolve, leads to `failed`.
For a request with a password, an origin that may have hidden its file from a fetch without one
is `unknown`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Generic

from msgspec.structs import replace

from ..formats.urls import Origin
from .clock import Clock
from .config import Config
from .decisions import Cause, Reason, Refuse, Resource, Wait, until_repaired
from .files import Copy, F, FetchFailure, FileKind, FileResponse, Source
from .recent import Recent

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 60.0
# However short the TTL, those who waited for a copy get to use it.
_MIN_LIFE, _MIN_GAPS = 0.25, 4
_BYTES_FOR_EACH_ENTRY = 8192


@dataclass(slots=True)
class OriginState(Generic[F]):
    """One origin's row in the table above."""

    url: str = ""
    host: str = ""
    copy: Copy[F] | None = None
    expires_at: float = -inf
    fetching: bool = False
    failure: FetchFailure | None = None
    # When the present outage stops being waited for. None outside an outage.
    deadline: float | None = None
    backoff: float = 0.0
    retry_at: float = -inf
    was_always_refused: bool = True
    # The copy is only what a fetch without a password was shown.
    is_for_strangers: bool = False

    def copy_for(self, has_login: bool) -> Copy[F] | None:
        return None if has_login and self.is_for_strangers else self.copy

    def is_fresh(self, now: float, has_login: bool) -> bool:
        return now < self.expires_at and not (has_login and self.is_for_strangers)


class Origins(Generic[F]):
    """`has_requests` tells whether any request waits for a hostname."""

    def __init__(
        self, kind: FileKind[F], config: Config, clock: Clock, has_requests: Callable[[str], bool]
    ) -> None:
        self.kind = kind
        self._config = config
        self._now = clock.now
        self._states: Recent[OriginState[F]] = Recent(
            clock, OriginState, lambda state: state.fetching or has_requests(state.host)
        )

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, origin: Origin) -> OriginState[F]:
        state = self._states[origin.url]
        state.url, state.host = origin
        return state

    def peek(self, origin: Origin) -> OriginState[F]:
        """Look without counting as a use, and without beginning to keep the origin."""
        return self._states.get(origin.url) or OriginState(*origin)

    def needs_fetch(self, state: OriginState[F], has_login: bool = False) -> bool:
        now = self._now()
        return not (state.is_fresh(now, has_login) or state.fetching or now < state.retry_at)

    def wait(self, state: OriginState[F], has_login: bool = False) -> Wait | Refuse | None:
        """Return why the origin's requests cannot be judged."""
        now = self._now()
        if state.is_fresh(now, has_login):
            return None
        if state.failure is None or state.deadline is None:
            return Wait(Cause.FETCHING, on=Resource("origin", state.url))
        if state.copy if state.failure.is_held else state.copy_for(has_login):
            return None
        detail = f"{self.kind.name} is unreachable ({state.failure.detail})"
        if state.failure.is_final:
            return Refuse(Reason.UNREACHABLE, detail)
        retry_at = inf if state.fetching else state.retry_at
        wait = until_repaired(Cause.UNREACHABLE, detail, retry_at, now, state.deadline)
        return replace(
            wait, on=Resource("origin", state.url), is_dead_link=state.was_always_refused
        )

    def start_fetch(self, origin: Origin) -> None:
        state = self[origin]
        state.fetching = True
        # An outage that nobody has been waiting out is not held against new requests.
        is_abandoned = self._now() > state.retry_at + MAX_BACKOFF
        if state.failure and not state.copy and (is_abandoned or state.failure.is_final):
            state.deadline, state.backoff = None, 0.0

    def screen(
        self, origin: Origin, received: FileResponse, *, is_stored: bool, had_login: bool = False
    ) -> FileResponse | FetchFailure:
        """Count a 401 or 403 as a failure where it would replace a good copy, ours or a store's."""
        copy = self[origin].copy_for(had_login)
        if not received.is_good and (is_stored or (copy and copy.source is not Source.FORBIDDEN)):
            return FetchFailure(f"HTTP {received.status}", received.status)
        return received

    def succeed(
        self,
        origin: Origin,
        copy: Copy[F],
        age: float = 0.0,
        *,
        had_login: bool = False,
        gap: float = 0.0,
    ) -> None:
        """Keep a copy. `gap` is how long its fetch holds back the next request."""
        state = self[origin]
        life = inf if copy.source is Source.OVERRIDE else self._config.cache_ttl - age
        self._keep(origin, copy, had_login)
        state.expires_at = self._now() + max(life, _MIN_LIFE + _MIN_GAPS * gap)
        state.fetching, state.failure, state.deadline, state.backoff = False, None, None, 0.0

    def hold_up(self, origin: Origin, failure: FetchFailure) -> None:
        """Count a fetch that is still under way as an outage, so that no wait for it is endless."""
        state = self[origin]
        state.failure, state.was_always_refused = failure, False
        if state.deadline is None:
            state.deadline = self._now() + self._config.unreachable_wait

    def fail(
        self,
        origin: Origin,
        failure: FetchFailure,
        not_before: float = -inf,
        old: Copy[F] | None = None,
    ) -> None:
        """Record a failed fetch. `old` is a copy from a store or cache for an origin with none."""
        state, now, wait = self[origin], self._now(), self._config.unreachable_wait
        if old:
            self._keep(origin, old, had_login=False)
        state.was_always_refused &= failure.is_connection_refused and not state.copy
        if state.deadline is None:
            state.deadline = now + wait
        state.backoff = min(state.backoff * 2 or FIRST_BACKOFF, MAX_BACKOFF)
        retry_at = now + (MAX_BACKOFF if failure.is_final else state.backoff)
        # Try once more just before the deadline, however long the back-off has become.
        last_chance = state.deadline - min(1.0, wait / 4)
        if now < last_chance and not failure.is_final:
            retry_at = min(retry_at, last_chance)
        state.fetching, state.failure, state.retry_at = False, failure, max(retry_at, not_before)

    def _keep(self, origin: Origin, copy: Copy[F], had_login: bool) -> None:
        state = self[origin]
        state.copy = copy
        state.is_for_strangers = not had_login and self.kind.may_hide_file(copy)
        self._states.weigh(origin.url, copy.size // _BYTES_FOR_EACH_ENTRY)
