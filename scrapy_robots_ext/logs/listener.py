"""The seam through which a feature, such as the audit log, hears each decision and response."""

from typing import Any, Protocol

from ..formats.urls import Origin
from ..policy.decisions import Go, Refuse, Target, Wait
from ..policy.files import Copy, FetchFailure, FileKind
from ..policy.pacer import Turn


class Listener(Protocol):
    """`Reporter` calls it. It can hold requests back, so that none leaves unheard."""

    def start(self, token: str) -> None: ...
    def finish(self, reason: str) -> None: ...

    def wait(self) -> Wait | None:
        """Return why no request may leave for now."""

    def sending(
        self, url: str, target: Target, go: Go, turn: Turn, user_agent: str, waited: float
    ) -> bool:
        """Hear of a request that is about to leave. Return False to keep it back."""

    def ended(self, turn: Turn, status: int | None) -> None:
        """Hear that its download has ended. The status is None if it failed."""

    def fetched(
        self, kind: FileKind[Any], origin: Origin, copy: Copy[Any], body: bytes, via: str
    ) -> None: ...
    def fetch_failed(self, kind: FileKind[Any], origin: Origin, failure: FetchFailure) -> None: ...
    def refused(self, url: str, refusal: Refuse, *, is_enforced: bool, **more: Any) -> None: ...
    def dropped(self, url: str, reason: str, *, is_enforced: bool) -> None: ...
    def paused(self, url: str, seconds: float, cause: str) -> None: ...
    def limited(
        self, url: str, rate: float | None, source: str, concurrency: int | None
    ) -> None: ...
