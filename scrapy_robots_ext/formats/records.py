"""Turns the bytes of a robots.txt into records, forgiving how people type them."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from w3lib.encoding import read_bom

from .wrapping import unwrapped

MAX_SIZE = 4 * 1024 * 1024

USER_AGENT = "User-agent"
ALLOW = "Allow"
DISALLOW = "Disallow"
SITEMAP = "Sitemap"
CRAWL_DELAY = "Crawl-delay"
REQUEST_RATE = "Request-rate"
VISIT_TIME = "Visit-time"
CONTENT_SIGNAL = "Content-Signal"
CONTENT_USAGE = "Content-Usage"

# The line number, one of the field names above, and the value.
Record = tuple[int, str, str]

_SPELLINGS = {
    USER_AGENT: "user[-_ ]?agents?",
    DISALLOW: "(?:diss?all?ow|diasllow|disallaw)(?:ed|s)?",
    ALLOW: "allow(?:ed|s)?",
    SITEMAP: "site[-_ ]?maps?",
    CRAWL_DELAY: "crawl[-_ ]?delay",
    REQUEST_RATE: "request[-_ ]?rate",
    VISIT_TIME: "visit[-_ ]?time",
    CONTENT_SIGNAL: "content[-_ ]?signals?",
    CONTENT_USAGE: "content[-_ ]?usage",
}
_HASH = ord("#")
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_FIELDS = list(_SPELLINGS)
_USUAL = {
    name.encode(): code
    for code, field in enumerate(_FIELDS)
    for name in (field, field.lower(), field.title())
}
# The bytes that a record can start with. 0xC2 to 0xE3 cover the spaces outside ASCII.
_INITIALS = frozenset([*(name[0] for name in _USUAL), *range(0xC2, 0xE4)])
_loose_field = re.compile(
    r"\s*+(?:" + "|".join(f"({spelling})" for spelling in _SPELLINGS.values()) + ")"
    # Without a colon, a line is a record only when it is two words.
    r"(?:\s*+[:\uff1a]|\s++(?=[^\s#]++\s*+(?:#|$)))",
    re.IGNORECASE,
).match


def read_lines(body: bytes | str) -> list[bytes]:
    """Return the whole lines within MAX_SIZE, out of any HTML that a browser put around them."""
    return unwrapped(whole_lines(body)).splitlines()


def whole_lines(body: bytes | str) -> bytes:
    """Return the whole lines within MAX_SIZE, in UTF-8 or in bytes that were never valid."""
    start = body[:MAX_SIZE]
    if isinstance(start, str):
        start = _LONE_SURROGATE.sub("?", start).encode("utf-8", "surrogateescape")
    encoding, mark = read_bom(start)
    if encoding and mark:
        start = start[len(mark) :]
        if encoding != "utf-8":
            start = start.decode(encoding, "replace").encode()
    if len(body) > MAX_SIZE:
        return start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
    return start


def as_text(line: bytes) -> str:
    return line.decode("utf-8", "surrogateescape")


class Records:
    """The lines whose field we know. They are packed, as a crawl holds them for every origin."""

    __slots__ = ("_ends", "_fields", "_numbers", "_values")

    def __init__(self, lines: list[bytes]) -> None:
        numbers, fields, values = [], [], []
        for number, line in enumerate(map(bytes.lstrip, lines), 1):
            if not line or line[0] not in _INITIALS:
                continue
            name, colon, value = line.partition(b":")
            field = _USUAL.get(name)
            if field is not None and colon:
                fields.append(field)
            elif loose := _loose_field(as_text(line)):
                assert loose.lastindex
                fields.append(loose.lastindex - 1)
                value = loose.string[loose.end() :].encode("utf-8", "surrogateescape")
            else:
                continue
            numbers.append(number)
            values.append(value.partition(b"#")[0] if _HASH in value else value)
        self._numbers = array("I", numbers)
        self._fields = bytes(fields)
        self._values = b"\n".join(values)
        self._ends: array[int] | None = None

    def __iter__(self) -> Iterator[Record]:
        fields = [_FIELDS[code] for code in self._fields]
        values = map(str.strip, as_text(self._values).split("\n"))
        return zip(self._numbers, fields, values, strict=False)

    def at_line(self, number: int) -> Record:
        if self._ends is None:
            sizes = (len(value) + 1 for value in self._values.split(b"\n"))
            self._ends = array("I", accumulate(sizes, initial=0))
        at = bisect_left(self._numbers, number)
        value = self._values[self._ends[at] : self._ends[at + 1]]
        return number, _FIELDS[self._fields[at]], as_text(value).strip()

    @property
    def size(self) -> int:
        """Roughly the bytes that these records take once rules are built from them."""
        return 2 * len(self._values) + 100 * len(self._fields)
