"""What is known of each origin's robots.txt, and when to fetch it.

Invariants: an origin has at most one fetch under way; no request is judged without a copy;
and only a newer good answer replaces a good copy.

| State       | Requests             | A fetch starts        | Success | Failure     |
|-------------|----------------------|-----------------------|---------|-------------|
| unknown     | wait                 | at once               | known   | unreachable |
| fetching    | wait                 |                       | known   | unreachable |
| known       | judged               | never                 |         |             |
| expired     | wait                 | at once               | known   | stale       |
| stale       | judged by old copy   | after the back-off    | known   | stale       |
| unreachable | wait, within a limit | after the back-off    | known   | unreachable |
| failed      | refused              | after MAX_BACKOFF     | known   | unreachable |

A failure that waiting cannot mend, such as a name that does not resolve, leads to `failed`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from ..formats.urls import Origin
from .clock import Clock
from .config import Config
from .holds import FETCHING, Cause, Hold, until_repaired
from .outcomes import Answer, Copy, Failure, Source
from .recent import Recent

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 60.0
# However short the TTL, those who waited for a copy get to use it.
_MIN_LIFE = 0.25
_BYTES_FOR_EACH_ENTRY = 8192


@dataclass(slots=True)
class OriginState:
    host: str = ""
    copy: Copy | None = None
    expires_at: float = -inf
    fetching: bool = False
    failure: Failure | None = None
    # When the present outage stops being waited for. None outside an outage.
    deadline: float | None = None
    backoff: float = 0.0
    retry_at: float = -inf


class Origins:
    def __init__(self, config: Config, clock: Clock, has_requests: Callable[[str], bool]) -> None:
        self._config = config
        self._now = clock.now
        self._states = Recent(
            clock, OriginState, lambda state: state.fetching or has_requests(state.host)
        )
        # Takes the origin's URL, and does not count as a use.
        self.peek = self._states.get

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, origin: Origin) -> OriginState:
        return self._states[origin.url]

    def fresh_copy(self, origin: Origin) -> Copy | None:
        # Counts as a use, so that the copy is not evicted before the request is judged.
        state = self._states[origin.url]
        return state.copy if self._now() < state.expires_at else None

    def needs_fetch(self, state: OriginState) -> bool:
        return not state.fetching and self._now() >= max(state.expires_at, state.retry_at)

    def hold(self, state: OriginState) -> Hold | None:
        """Return why the origin's requests cannot be judged yet."""
        if self._now() < state.expires_at:
            return None
        if state.failure is None or state.deadline is None:
            return FETCHING
        if state.copy or state.failure.is_final:
            return None
        retry_at = inf if state.fetching else state.retry_at
        detail = str(state.failure)
        return until_repaired(Cause.UNREACHABLE, detail, retry_at, self._now(), state.deadline)

    def start_fetch(self, origin: Origin) -> None:
        state = self[origin]
        state.host, state.fetching = origin.host, True
        # An outage that nobody has been waiting out is not held against new requests.
        is_abandoned = self._now() > state.retry_at + MAX_BACKOFF
        if state.failure and not state.copy and (is_abandoned or state.failure.is_final):
            state.deadline, state.backoff = None, 0.0

    def screen(self, origin: Origin, answer: Answer, *, is_stored: bool) -> Answer | Failure:
        """Count a 401 or 403 as a failure where it would replace a good copy, ours or a store's."""
        copy = self[origin].copy
        if not answer.is_good and (is_stored or (copy and copy.source is not Source.FORBIDDEN)):
            return Failure(f"HTTP {answer.status}", answer.status)
        return answer

    def succeed(self, origin: Origin, copy: Copy, age: float = 0.0) -> None:
        state = self[origin]
        life = inf if copy.source is Source.OVERRIDE else self._config.cache_ttl - age
        self._keep(origin, copy)
        state.expires_at = self._now() + max(life, _MIN_LIFE)
        state.fetching, state.failure, state.deadline, state.backoff = False, None, None, 0.0

    def fail(
        self, origin: Origin, failure: Failure, not_before: float = -inf, old: Copy | None = None
    ) -> None:
        """Record a failed fetch. `old` is a copy from a store or cache for an origin with none."""
        state, now, wait = self[origin], self._now(), self._config.unreachable_wait
        if old:
            self._keep(origin, old)
        if state.deadline is None:
            state.deadline = now + wait
        state.backoff = min(state.backoff * 2 or FIRST_BACKOFF, MAX_BACKOFF)
        retry_at = now + (MAX_BACKOFF if failure.is_final else state.backoff)
        # Try once more just before the deadline, however long the back-off has become.
        last_chance = state.deadline - min(1.0, wait / 4)
        if now < last_chance and not failure.is_final:
            retry_at = min(retry_at, last_chance)
        state.fetching, state.failure, state.retry_at = False, failure, max(retry_at, not_before)

    def _keep(self, origin: Origin, copy: Copy) -> None:
        self[origin].copy = copy
        self._states.weigh(origin.url, copy.robots.records.size // _BYTES_FOR_EACH_ENTRY)
