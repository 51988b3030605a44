"""The seam through which a feature, such as the audit log, hears each decision and response."""

from typing import Any, NamedTuple, Protocol

from ..formats.urls import Origin
from ..policy.decisions import Go, Refuse, Target, Wait
from ..policy.files import Copy, FetchFailure, FileKind
from ..policy.pacer import Turn


class Outgoing(NamedTuple):
    """A request as the site will see it."""

    url: str
    user_agent: str
    token: str
    # A browser, a service or the user's own client makes it, and may make more for it.
    is_indirect: bool = False


class Listener(Protocol):
    """`Reporter` calls it. It can hold requests back, so that none leaves unheard."""

    def start(self, token: str) -> None: ...
    def finish(self, reason: str) -> None: ...

    def wait(self) -> Wait | None:
        """Return why no request may leave for now."""

    def sending(self, turn: Turn, sent: Outgoing, target: Target, go: Go, waited: float) -> bool:
        """Hear of a request that is about to leave. Return False to keep it back."""

    def fetching(self, key: object, sent: Outgoing) -> None:
        """Hear the same of our request for robots.txt. It has no turn, so `key` stands for it."""

    def resent(self, key: object) -> None:
        """Hear that the HTTP client has lost its connection, and sends the request again."""

    def ended(self, key: object, status: int | None, *, is_connected: bool, is_ban: bool) -> None:
        """Hear that the download with this turn or key has ended. None is a failure."""

    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None: ...
    def fetch_failed(self, kind: FileKind[Any], origin: Origin, failure: FetchFailure) -> None: ...
    def refused(self, url: str, refusal: Refuse, *, is_enforced: bool, **more: Any) -> None: ...
    def dropped(self, url: str, reason: str, *, is_enforced: bool) -> None: ...
    def paused(self, url: str, site: str, seconds: float, cause: str) -> None: ...
    def limited(
        self, url: str, rate: float | None, source: str, concurrency: int | None
    ) -> None: ...
