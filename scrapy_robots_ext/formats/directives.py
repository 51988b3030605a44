"""What a page tells robots in its meta tags and headers."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

from .dates import read_date
from .usage import TDM_USES, Usage, combine, read_preferences, read_reuse

# A directive's name, with its value or else True.
Directives = dict[str, str | bool]

X_ROBOTS_TAG = "x-robots-tag"
_TDM = "tdm-reservation"
_USAGE_HEADERS = ("content-usage", "content-signal")
HEADERS = (X_ROBOTS_TAG, _TDM, *_USAGE_HEADERS)

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_PREVIEWS = ("none", "standard", "large")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO_DAY = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])-([0-9]{2})[T ]")
_DIRECTIVE_OR_AGENT = r"no(?!v|on\b)|max-|index|follow|archive|all\b|[\w./*-]++\s*+:(?![0-9])"
# A date holds spaces, colons and commas of its own: `Tuesday, June 25, 2030 15:00 PST`.
_DATE = (
    rf"(?:(?:\s*+,(?=\s*+(?:[0-9]|{'|'.join(_MONTHS)})))?+"
    rf"\s*+(?!{_DIRECTIVE_OR_AGENT})[^\s,;]++)*+"
)
_PART = re.compile(
    rf"(unavailable_after)\s*+:({_DATE})"
    r"|(max-[a-z-]++)\s*+:\s*+([^\s,;]*+)"
    r"|([^\s,;:]++)(\s*+:)?",
    re.IGNORECASE,
)


class _Directive(NamedTuple):
    """One directive, and whether it is addressed to our product token."""

    name: str
    value: str
    names_us: bool


class PageSignals(NamedTuple):
    """What a page's headers and meta tags ask of one agent."""

    directives: Directives
    usage: Usage
    # Whether a `nofollow` or `none` was addressed to our product token, not to all robots.
    nofollow_names_us: bool = False
    # The value of `use=` in a Content-Signal header.
    reuse: str | None = None


def may_have_tags(html: bytes, token: str) -> bool:
    """Tell, far faster than parsing, whether the page may have a meta tag for this agent."""
    return _tag_pattern(token).search(html) is not None or html.startswith(_UTF16_MARKS)


def may_mark_links(html: bytes) -> bool:
    return b"nofollow" in html or b"nofollow" in html.lower() or html.startswith(_UTF16_MARKS)


@lru_cache(maxsize=32)
def _tag_pattern(token: str) -> re.Pattern[bytes]:
    names = "|".join(re.escape(name) for name in ("robots", _TDM, token) if name)
    # Each character can match in one way only, and the count is bounded: no backtracking.
    other_attributes = r"""(?:[^<>=n]++|n|=\s*+(?:"[^"]*+"|'[^']*+')?+){0,200}?"""
    pattern = rf"""<meta[\s/]{other_attributes}name\s*+=\s*+["']?\s*+(?:{names})[\s"'/>]"""
    return re.compile(pattern.encode(), re.IGNORECASE)


def read_page(
    headers: Iterable[tuple[str, str]],
    tags: Iterable[tuple[str, str]],
    token: str,
    *,
    tdm_reserved: bool | None = None,
) -> PageSignals:
    """Read headers, as (name, value), and meta tags, as (name, content).

    `tdm_reserved` is what tdmrep.json says of the page. A header outranks it, and a tag both.
    """
    token = token.lower()
    found: list[_Directive] = []
    usages = []
    reuse = None
    in_headers, in_tags = [], []
    for name, value in headers:
        name = name.lower()
        if name == X_ROBOTS_TAG:
            found += _directives_in(value, token, names_us=False)
        elif name in _USAGE_HEADERS:
            usages.append(read_preferences(value))
            reuse = reuse or read_reuse(value)
        elif name == _TDM:
            # A proxy may join two such headers into one.
            values = map(str.strip, value.split(","))
            in_headers += [each == "1" for each in values if each in ("0", "1")]
    for name, content in tags:
        name = name.strip().lower()
        if name and name in ("robots", token):
            found += _directives_in(content, token, names_us=name == token)
        elif name == _TDM and content.strip() in ("0", "1"):
            in_tags.append(content.strip() == "1")
    reserved = max(in_tags or in_headers, default=tdm_reserved)
    if reserved is not None:
        usages.append(dict.fromkeys(TDM_USES, not reserved))
    directives = _strictest(found)
    if "noai" in directives:
        usages.append({"ai-train": False})
    names_us = any(each.name == "nofollow" and each.names_us for each in found)
    return PageSignals(directives, combine(usages), names_us, reuse)


def _directives_in(text: str, token: str, names_us: bool) -> Iterator[_Directive]:
    for_us = True
    for dated, date, limit, amount, word, colon in _PART.findall(text):
        name = (dated or limit or word).lower().strip("\"'")
        if colon:
            # An agent prefix holds until the next one.
            agent = name.partition("/")[0]
            for_us, names_us = agent in (token, "robots", "*"), agent == token
        elif not for_us:
            continue
        elif value := date.strip() or amount.lower():
            yield _Directive(name, value, names_us)
        elif word and name:
            for each in ("noindex", "nofollow") if name == "none" else (name,):
                yield _Directive(each, "", names_us)


def _strictest(found: list[_Directive]) -> Directives:
    directives: Directives = {}
    for name, value, _ in found:
        if value:
            known = str(directives.get(name, value))
            directives[name] = min(known, value, key=partial(_leniency, name))
        else:
            directives.setdefault(name, True)
    for permission in ("index", "follow", "archive"):
        if f"no{permission}" in directives:
            directives.pop(permission, None)
            directives.pop("all", None)
    return directives


def _leniency(name: str, value: str) -> float:
    if name == "unavailable_after":
        date = _read_expiry(value)
        return date.timestamp() if date else float("inf")
    if value in _PREVIEWS:
        return _PREVIEWS.index(value)
    # The only other valid value, -1, means no limit.
    return float(value) if value.isdecimal() else float("inf")


def _read_expiry(text: str) -> datetime | None:
    """Also read `25 Jun 2030` without a time, and an ISO date with a zone's name."""
    in_words = _ISO_DAY.sub(lambda day: f"{day[3]} {_MONTHS[int(day[2]) - 1]} {day[1]} ", text)
    return read_date(text) or read_date(in_words) or read_date(f"{text} 00:00")
