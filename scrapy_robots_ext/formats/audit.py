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
REJECTIONS = (429, 503)
# How every line that we write begins.
LINE_START = b'{"v":'


class UnknownVersion(ValueError):
    pass


class Event(Struct, tag_field="event", tag=str.lower, kw_only=True, gc=False):
    v: int
    run: str
    time: float


class Settings(Struct):
    """Those of a crawl's settings that bear on how it is judged."""

    obey: bool = field(default=True, name="ROBOTSTXT_OBEY")
    user_agent: str | None = field(default=None, name="ROBOTSTXT_USER_AGENT")
    report_only: bool = field(default=False, name="ROBOTS_REPORT_ONLY")
    purpose: str | None = field(default=None, name="ROBOTS_PURPOSE")
    max_delay: float = field(default=300.0, name="ROBOTS_MAX_DELAY")
    groups: dict[str, list[str]] = field(default_factory=dict, name="ROBOTS_PACE_GROUPS")


@final
class Start(Event):
    token: str
    spider: str | None = None
    job: str | int | None = None
    machine: str | None = None
    settings: Settings = field(default_factory=Settings)


@final
class End(Event):
    pass


class Fetch(Event):
    origin: str
    outcome: str
    status: int | None = None
    via: str = "site"
    sha256: str | None = None
    text: str | None = None


@final
class Robots(Fetch):
    pass


@final
class Tdmrep(Fetch):
    pass


@final
class Sent(Event):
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


@final
class Answer(Event):
    url: str
    # The `time` of the request's own record.
    sent: float
    # None when the download failed.
    status: int | None = None


class Pause(Event):
    url: str
    seconds: float
    cause: str


class Limit(Event):
    url: str
    # Requests a second, or None. Without `concurrency` either, the limit is lifted.
    rate: float | None
    source: str
    # Requests at once, where the site limits those.
    concurrency: int | None = None


class Refused(Event):
    url: str
    reason: str
    rule: str | None = None
    line: int | None = None
    enforced: bool = True
    # A download handler had already followed a redirect there by itself.
    reached: bool = False


class Dropped(Event):
    url: str
    reason: str
    enforced: bool = True


Record = Start | End | Robots | Tdmrep | Sent | Answer | Pause | Limit | Refused | Dropped

_decoder = msgspec.json.Decoder(Record)
_WEB = ("https://", "http://")
# The year 9000: any later time could not be shown.
_END_OF_TIME = 2.2e11


def read_record(line: bytes) -> Record | None:
    """Return the line's record, or None when it holds none."""
    try:
        record: Record | None = _decoder.decode(line)
    except (ValueError, RecursionError):
        record = _read_leniently(line)
    if record is None or not 0 <= record.time < _END_OF_TIME:
        return None
    if record.v != VERSION:
        raise UnknownVersion(record.v)
    # Without its site, a request would drop out of every count.
    if type(record) is Sent and not (record.url.startswith(_WEB) or origin_of(record.url)):
        return None
    return record


def read_records(lines: list[bytes]) -> list[Record]:
    """Read, in one go, lines that are each known to hold a record."""
    try:
        return _decoder.decode_lines(b"\n".join(lines))
    except ValueError:
        return [record for line in lines if (record := read_record(line))]


def _read_leniently(line: bytes) -> Record | None:
    """A robots.txt that is not UTF-8 is logged with lone surrogates, which msgspec rejects."""
    try:
        members = json.loads(line.decode())
        version, _, _ = members["v"], members["run"], members["event"]
        if version == VERSION:
            record: Record = msgspec.convert(members, Record)
            return record
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    raise UnknownVersion(version)
