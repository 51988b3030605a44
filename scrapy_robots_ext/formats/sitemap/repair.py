"""Escapes the bare `&` of real sitemaps, at which an XML parser would drop part of a URL."""

import re
from collections.abc import Iterable, Iterator
from html.entities import html5

_LOOSE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9A-Fa-f]+);)(\w+;)?")
_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"
# Longer than any entity or CDATA marker.
_LOOKBACK = 40


def repaired(pieces: Iterable[str]) -> Iterator[str]:
    in_cdata = False
    for text in _whole_tokens(pieces):
        parts = []
        at = 0
        while at < len(text):
            found = text.find(_CDATA_END if in_cdata else _CDATA_START, at)
            end = len(text) if found < 0 else found
            part = text[at:end]
            parts.append(part if in_cdata else _LOOSE_AMPERSAND.sub(_escape, part))
            in_cdata ^= found >= 0
            at = end
        yield "".join(parts)


def _whole_tokens(pieces: Iterable[str]) -> Iterator[str]:
    """Cut the text again so that no entity or CDATA marker spans two pieces."""
    held = ""
    for piece in pieces:
        text = held + piece
        tail = max(0, len(text) - _LOOKBACK)
        cut = max(text.rfind("&", tail), text.rfind("<", tail))
        if cut < 0:
            cut = len(text)
        # Keep a `]]` with the `>` that may follow it.
        for _ in range(2):
            cut -= text[cut - 1 : cut] == "]"
        held = text[cut:]
        yield text[:cut]
    yield held


def _escape(found: re.Match[str]) -> str:
    name = found[1] or ""
    if name in html5:
        return "".join(f"&#{ord(char)};" for char in html5[name])
    return f"&amp;{name}"
