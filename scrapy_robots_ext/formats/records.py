"""Turns the bytes of a robots.txt into records, forgiving how people type them."""

import html
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate

from w3lib.encoding import read_bom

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
    # The first two are in this order so that a rule's code tells whether it allows.
    DISALLOW: "(?:diss?all?ow|diasllow|disallaw)(?:ed|s)?",
    ALLOW: "allow(?:ed|s)?",
    USER_AGENT: "user[-_ ]?agents?",
    SITEMAP: "site[-_ ]?maps?",
    CRAWL_DELAY: "crawl[-_ ]?delay",
    REQUEST_RATE: "request[-_ ]?rate",
    VISIT_TIME: "visit[-_ ]?time",
    CONTENT_SIGNAL: "content[-_ ]?signals?",
    CONTENT_USAGE: "content[-_ ]?usage",
}
_HASH = ord("#")
_COMMENT = re.compile(rb"#[^\n]*+")
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_FIELDS = list(_SPELLINGS)
CODES = {field: code for code, field in enumerate(_FIELDS)}
# Most lines use the usual spelling of the commonest field, which is the first with their initial.
_USUAL_BY_INITIAL = {
    ord(name[0]): (code, f"{name}:".encode())
    for field, code in reversed(CODES.items())
    for name in (field, field.lower())
}
# These bytes start the spaces outside ASCII, which any field may follow.
_USUAL_BY_INITIAL |= dict.fromkeys(range(0xC2, 0xE4), (0, b""))
_USUAL_BY_FIRST_BYTE = [_USUAL_BY_INITIAL.get(byte) for byte in range(256)]
_loose_field = re.compile(
    r"\s*+(?:" + "|".join(f"({spelling})" for spelling in _SPELLINGS.values()) + ")"
    # Without a colon, a line is a record only when it is two words.
    r"(?:\s*+[:\uff1a]|\s++(?=[^\s#]++\s*+(?:#|$)))",
    re.IGNORECASE,
).match

_before_text = re.compile(
    rb"""
    (?: \s*+ (?:
        <!--.{0,500}?--> | <[!?][^<>]*+> | <(?:html|body|head/)(?:\s[^<>]*+)?>
        | <head[\s>] (?:[^<]*+<(?!/head>)){0,30}+ [^<]*+ </head>
    )){0,20}+
    (?: \s*+ <pre(?:\s[^<>]*+)?>
        # A browser leaves the <pre> out when the server calls the file HTML.
        | (?<=<body>) (?:<p>)?+ (?=\s*+[^<\s])
    )
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
).match
_AFTER_TEXT = re.compile(rb"</(?:pre|p|body|html)>(?:\s*+<[^<>]*+>)*+", re.IGNORECASE)
# Without its semicolon, `&copy=1` is a query that nobody escaped.
_MARKUP = re.compile(rb"&#?\w{1,32};|<br ?/?>", re.IGNORECASE)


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
    """The lines whose field we know. They are packed, as a crawl holds them for every origin.

    A record's `place` is its index among them.
    """

    __slots__ = ("_ends", "_numbers", "_values", "codes")

    def __init__(self, lines: list[bytes]) -> None:
        numbers, codes, values = [], [], []
        for number, indented in enumerate(lines, 1):
            line = indented.lstrip()
            if not line or not (usual := _USUAL_BY_FIRST_BYTE[line[0]]):
                continue
            code, name = usual
            value = line.removeprefix(name)
            if value == line:
                if not (loose := _loose_field(as_text(line))):
                    continue
                assert loose.lastindex
                code = loose.lastindex - 1
                value = loose.string[loose.end() :].encode("utf-8", "surrogateescape")
            numbers.append(number)
            codes.append(code)
            values.append(value)
        self._numbers = array("I", numbers)
        self.codes = bytes(codes)
        packed = b"\n".join(values)
        self._values = _COMMENT.sub(b"", packed) if _HASH in packed else packed
        self._ends: array[int] | None = None

    def __iter__(self) -> Iterator[Record]:
        fields = [_FIELDS[code] for code in self.codes]
        return zip(self._numbers, fields, map(str.strip, self.values()), strict=False)

    def values(self) -> list[str]:
        """Return the value of each record, with the spaces around it."""
        return as_text(self._values).split("\n")

    def record(self, place: int, value: str) -> Record:
        return self._numbers[place], _FIELDS[self.codes[place]], value.strip()

    def __getitem__(self, place: int) -> Record:
        if self._ends is None:
            sizes = (len(value) + 1 for value in self._values.split(b"\n"))
            self._ends = array("I", accumulate(sizes, initial=0))
        return self.record(place, as_text(self._values[self._ends[place] : self._ends[place + 1]]))

    @property
    def size(self) -> int:
        """Roughly the bytes that these records take once rules are built from them."""
        return 2 * len(self._values) + 100 * len(self.codes)


def unwrapped(body: bytes) -> bytes:
    """Take a UTF-8 text file out of any HTML in which a browser or a scraping API shows it."""
    before = _before_text(body)
    if not before:
        return body
    text, *rest = _AFTER_TEXT.split(body[before.end() :], maxsplit=1)
    # Rules may follow a server's own warning in a <pre>.
    return b"\n".join([_MARKUP.sub(_plain, text), *filter(bytes.strip, rest)])


def _plain(found: re.Match[bytes]) -> bytes:
    return b"\n" if found[0].startswith(b"<") else html.unescape(found[0].decode()).encode()
