"""What the response to a robots.txt request means (RFC 9309 2.3.1)."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from ..formats.robotstxt import RobotsTxt
from ..formats.tdmrep import TDMREP_PATH, TdmRep

F = TypeVar("F")


class Source(StrEnum):
    """Where an origin's rules came from."""

    FILE = "file"
    NO_FILE = "no file"
    FORBIDDEN = "403"
    OVERRIDE = "override"


class FileResponse(NamedTuple):
    """A response that settles what an origin's file says, if only that there is none."""

    source: Source
    status: int
    url: str
    body: bytes = b""

    @property
    def is_good(self) -> bool:
        """False for a 401 or 403, which may be one banned proxy's response."""
        return self.source is not Source.FORBIDDEN


@dataclass(frozen=True, slots=True)
class Copy(Generic[F]):
    """An origin's response that requests can be judged by."""

    source: Source
    status: int
    # Where the redirects ended.
    url: str
    file: F
    sha256: str | None
    size: int


@dataclass(frozen=True, slots=True)
class FileKind(Generic[F]):
    """A file in which every origin may speak to robots."""

    name: str
    path: str
    parse: Callable[[bytes], F]
    # What an origin without the file says.
    empty: F

    def may_hide_file(self, received: FileResponse | Copy[F]) -> bool:
        """Tell whether it is what sites show a stranger: a 401, a 404 or their login page."""
        if received.source is Source.FILE:
            return not received.url.endswith(self.path)
        return received.source is not Source.OVERRIDE

    def copy_of(self, received: FileResponse) -> Copy[F]:
        source, status, url, body = received
        if source in (Source.NO_FILE, Source.FORBIDDEN):
            return Copy(source, status, url, self.empty, None, 0)
        sha256 = hashlib.sha256(body).hexdigest()
        return Copy(source, status, url, self.parse(body), sha256, len(body))


class FetchFailure(NamedTuple):
    """A fetch that leaves the origin's file unknown."""

    detail: str
    status: int | None = None
    # Waiting would not help, so requests fail at once.
    is_final: bool = False
    is_connection_refused: bool = False
    # The fetch has not ended, and is kept from going on by our own side.
    is_held: bool = False


ROBOTS_TXT = FileKind("robots.txt", "/robots.txt", RobotsTxt, RobotsTxt(b""))
TDMREP = FileKind("tdmrep.json", TDMREP_PATH, TdmRep, TdmRep(b"[]"))
REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 10


def source_of(status: int) -> Source | None:
    """Return what a final status gives, or None when it makes the origin unreachable."""
    if 200 <= status < 300:
        return Source.FILE
    if status in (401, 403):
        return Source.FORBIDDEN
    if 400 <= status < 500 and status not in (407, 408, 429):
        return Source.NO_FILE
    return None
