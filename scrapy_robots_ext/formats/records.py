"""Turns the bytes of a robots.txt into records, forgiving how people type them."""

import re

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
_FIELDS = list(_SPELLINGS)
_USUAL = {name: field for field in _FIELDS for name in (field, field.lower(), field.title())}
_loose_field = re.compile(
    r"\s*+(?:" + "|".join(f"({spelling})" for spelling in _SPELLINGS.values()) + ")"
    # Without a colon, a line is a record only when it is two words.
    r"(?:\s*+[:\uff1a]|\s++(?=[^\s#]++\s*+(?:#|$)))",
    re.IGNORECASE,
).match


def read_text(body: bytes | str) -> tuple[str, bool]:
    """Return the text with LF line ends, and whether it was cut at MAX_SIZE."""
    truncated = len(body) > MAX_SIZE
    body = body[:MAX_SIZE]
    if isinstance(body, bytes):
        encoding = read_bom(body)[0] or "utf-8"
        body = body.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    text = body.lstrip("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return (text[: text.rfind("\n") + 1] if truncated else text), truncated


def read_records(text: str) -> list[Record]:
    """Return the records whose field we know. Every other line is skipped."""
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        name, colon, value = line.partition(":")
        if colon and name in _USUAL:
            field = _USUAL[name]
        elif line and line[0] != "#" and (loose := _loose_field(line)):
            assert loose.lastindex
            field, value = _FIELDS[loose.lastindex - 1], line[loose.end() :]
        else:
            continue
        if "#" in value:
            value = value.partition("#")[0]
        records.append((number, field, value.strip()))
    return records
