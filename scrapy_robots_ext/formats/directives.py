"""What a page tells robots in its meta tags and headers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .dates import read_date
from .usage import Usage, combine, read_preferences

# A directive's name, with its value or else True.
Directives = dict[str, str | bool]

X_ROBOTS_TAG = "x-robots-tag"
_TDM = "tdm-reservation"
_USAGE_HEADERS = ("content-usage", "content-signal")
HEADERS = (X_ROBOTS_TAG, _TDM, *_USAGE_HEADERS)

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_PREVIEWS = ("none", "standard", "large")
_PART = re.compile(
    # A date may hold one comma, after its weekday.
    r"(unavailable_after)\s*+:\s*+((?:[a-z]++,)?[^,;]*+)"
    r"|(max-[a-z-]++)\s*+:\s*+([^\s,;]*+)"
    r"|([^\s,;:]++)(\s*+:)?",
    re.IGNORECASE,
)


class PageSignals(NamedTuple):
    directives: Directives
    usage: Usage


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
    headers: Iterable[tuple[str, str]], tags: Iterable[tuple[str, str]], token: str
) -> PageSignals:
    """Read headers, as (name, value), and meta tags, as (name, content)."""
    token = token.lower()
    directives: Directives = {}
    usages = []
    reservation = None
    for name, value in headers:
        name = name.lower()
        if name == X_ROBOTS_TAG:
            _add_directives(directives, value, token)
        elif name in _USAGE_HEADERS:
            usages.append(read_preferences(value))
        elif name == _TDM and value.strip() in ("0", "1"):
            reservation = max(reservation or "0", value.strip())
    tagged = []
    for name, content in tags:
        name = name.strip().lower()
        if name and name in ("robots", token):
            _add_directives(directives, content, token)
        elif name == _TDM and content.strip() in ("0", "1"):
            tagged.append(content.strip())
    if reservation := max(tagged, default=reservation):
        usages.append(dict.fromkeys(("ai-input", "ai-train"), reservation == "0"))
    if "noai" in directives:
        usages.append({"ai-train": False})
    for permission in ("index", "follow", "archive"):
        if f"no{permission}" in directives:
            directives.pop(permission, None)
            directives.pop("all", None)
    return PageSignals(directives, combine(usages))


def _add_directives(directives: Directives, text: str, token: str) -> None:
    for_us = True
    for dated, date, limit, amount, word, colon in _PART.findall(text):
        name = (dated or limit or word).lower().strip("\"'")
        if colon:
            # An agent prefix holds until the next one.
            for_us = name.partition("/")[0] in (token, "robots", "*")
        elif not for_us:
            continue
        elif value := date.strip() or amount.lower():
            _keep_stricter(directives, name, value)
        elif name == "none":
            directives.update(noindex=True, nofollow=True)
        elif word and name:
            directives.setdefault(name, True)


def _keep_stricter(directives: Directives, name: str, value: str) -> None:
    known = str(directives.get(name, value))
    directives[name] = min(known, value, key=lambda each: _leniency(name, each))


def _leniency(name: str, value: str) -> float:
    if name == "unavailable_after":
        date = read_date(value)
        return date.timestamp() if date else float("inf")
    if value in _PREVIEWS:
        return _PREVIEWS.index(value)
    # The only other valid value, -1, means no limit.
    return float(value) if value.isdecimal() else float("inf")
