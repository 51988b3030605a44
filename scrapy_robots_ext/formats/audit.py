"""The audit log's records: one JSON object a line.

Fields and events are only ever added, so whatever the first release lacks has a default.
"""

import json
from typing import final

import msgspec
from msgspec import Struct, field

from .urls import origin_of

VERSION = 1
BYPASS = "bypass"
# The statuses by which a site turns a request away.
REJECTIONS = frozenset((401, 403, 420, 429, 430, 503, 999))
# The causes of the pauses that a site asks for. Any other pause is our own caution.
ASKED_PAUSES = ("retry_after", "rate_limit")
# How every line that we write begins.
LINE_START = b'{"v":'
# No record is written later than this, so a pause that claims more was cut short.
_LONGEST_STALL = 5.0


class UnknownVersion(ValueError):
    """A later release wrote the line, in a format that we cannot read."""


def _event_of(class_name: str) -> str:
    return class_name.removesuffix("Record").lower()


class BaseRecord(Struct, tag_field="event", tag=_event_of, kw_only=True, gc=False):
    """What every line has: the format's version, the crawl's id, and the Unix time."""

    v: int
    run: str
    time: float


class RecordedSettings(Struct):
    """Those of a crawl's settings that bear on how it is judged."""

    obey: bool = field(default=True, name="ROBOTSTXT_OBEY")
    user_agent: str | None = field(default=None, name="ROBOTSTXT_USER_AGENT")
    report_only: bool = field(default=False, name="ROBOTS_REPORT_ONLY")
    pace: bool | None = field(default=None, name="ROBOTS_PACE")
    purpose: str | None = field(default=None, name="ROBOTS_PURPOSE")
    max_delay: float = field(default=300.0, name="ROBOTS_MAX_DELAY")
    groups: dict[str, list[str]] = field(default_factory=dict, name="ROBOTS_PACE_GROUPS")

    @property
    def paces(self) -> bool:
        return not self.report_only and (self.obey if self.pace is None else self.pace)


@final
class StartRecord(BaseRecord):
    """A crawl has started."""

    token: str
    spider: str | None = None
    job: str | int | None = None
    machine: str | None = None
    # The run logs each request for robots.txt, each resend and each failure. Before 0.3.0 none did.
    complete: bool = False
    settings: RecordedSettings = field(default_factory=RecordedSettings)


@final
class EndRecord(BaseRecord):
    """A crawl has ended."""


class FetchRecord(BaseRecord):
    """The crawl has got one of an origin's files, or has failed to."""

    origin: str
    outcome: str
    status: int | None = None
    via: str = "site"
    sha256: str | None = None
    text: str | None = None


@final
class RobotsRecord(FetchRecord):
    """A fetch of robots.txt."""


@final
class TdmrepRecord(FetchRecord):
    """A fetch of tdmrep.json."""


@final
class SentRecord(BaseRecord):
    """A request is about to leave."""

    url: str
    basis: str
    user_agent: str = ""
    token: str | None = None
    line: int | None = None
    sha256: str | None = None
    delay: float = 0.0
    gap: float | None = None
    would_refuse: str | None = None
    # False for a file that the crawl reads for itself, of which a purpose says nothing.
    content: bool = True
    # A browser or a service made it, and may have made more for it.
    indirect: bool = False


@final
class RobotsRequestRecord(BaseRecord, tag="robots_request"):
    """A request for robots.txt, or for where that redirects, is about to leave."""

    url: str
    user_agent: str
    token: str


@final
class ResponseRecord(BaseRecord, tag="answer"):
    """A download has ended."""

    url: str
    # The `time` of the request's own record.
    sent: float
    # None when the download failed.
    status: int | None = None
    # False when no connection was made, so that the site saw nothing.
    connected: bool = True
    # It is a bot challenge or a ban page, whatever its status.
    ban: bool = False


class PauseRecord(BaseRecord):
    """A response has paused its site."""

    url: str
    seconds: float
    cause: str
    # How much of it had passed by `time`, as on a busy machine.
    elapsed: float = 0.0

    @property
    def end(self) -> float:
        return self.time + self.seconds - min(self.elapsed, _LONGEST_STALL)


class LimitRecord(BaseRecord):
    """A site's rate limit was learnt, changed or lifted."""

    url: str
    # Requests a second, or None. Without `concurrency` either, the limit is lifted.
    rate: float | None
    source: str
    # Requests at once, where the site limits those.
    concurrency: int | None = None


class RefusedRecord(BaseRecord):
    """We did not send a request, or in report-only mode would not have."""

    url: str
    reason: str
    rule: str | None = None
    line: int | None = None
    enforced: bool = True
    # A download handler had already followed a redirect there by itself.
    reached: bool = False


class DroppedRecord(BaseRecord):
    """A page's directives ruled out a link or an item."""

    url: str
    reason: str
    enforced: bool = True


AuditRecord = (
    StartRecord
    | EndRecord
    | RobotsRecord
    | TdmrepRecord
    | SentRecord
    | RobotsRequestRecord
    | ResponseRecord
    | PauseRecord
    | LimitRecord
    | RefusedRecord
    | DroppedRecord
)

_decoder = msgspec.json.Decoder(AuditRecord)
_WEB = ("https://", "http://")
# The year 9000: any later time could not be shown.
_END_OF_TIME = 2.2e11


def read_record(line: bytes) -> AuditRecord | None:
    """Return the line's record, or None when it holds none."""
    try:
        record: AuditRecord | None = _decoder.decode(line)
    except (ValueError, RecursionError):
        record = _read_leniently(line)
    if record is None or not 0 <= record.time < _END_OF_TIME:
        return None
    if record.v != VERSION:
        raise UnknownVersion(record.v)
    # Without its site, a request would drop out of every count.
    if type(record) is SentRecord and not (record.url.startswith(_WEB) or origin_of(record.url)):
        return None
    return record


def read_records(lines: list[bytes]) -> list[AuditRecord]:
    """Read, in one go, lines that are each known to hold a record."""
    try:
        return _decoder.decode_lines(b"\n".join(lines))
    except ValueError:
        return [record for line in lines if (record := read_record(line))]


def _read_leniently(line: bytes) -> AuditRecord | None:
    """A robots.txt that is not UTF-8 is logged with lone surrogates, which msgspec rejects."""
    try:
        members = json.loads(line.decode())
        version, _, _ = members["v"], members["run"], members["event"]
        if version == VERSION:
            record: AuditRecord = msgspec.convert(members, AuditRecord)
            return record
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    raise UnknownVersion(version)
