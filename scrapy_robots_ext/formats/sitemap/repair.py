"""Turns XML as sites write it into plain tags and text, and marks each place that was wrong."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from html.entities import html5

# XML forbids control characters, so they are free to stand in the text for something else.
VALUE = "\0"
FAULT = "\x01"
# What was `<`, `>` and `&` in a CDATA section.
_LESS, _GREATER, _AND = "\x02", "\x03", "\x04"
UNDECODABLE = "\ufffd"
# The most that is held in memory while looking for the end of an entry, comment or CDATA section.
MAX_ENTRY = 2 * 1024 * 1024

_PIECE = 32 * 1024
_CONTROLS = bytes(code for code in range(32) if code not in b"\t\n\r")
_MARK_CONTROLS = bytes.maketrans(_CONTROLS, FAULT.encode() * len(_CONTROLS))
_CDATA_START = "<![CDATA["
_REFERENCE = re.compile(r"&(#?\w{1,40};)")
_number = re.compile(r"#(?:[xX]([0-9A-Fa-f]+)|([0-9]+));").fullmatch


@dataclass(slots=True)
class Faults:
    """What was wrong with one sitemap."""

    # Entries that had a fault, and still gave a URL.
    damaged: int = 0
    # Entries, or lines of a text file, that gave no URL.
    dropped: int = 0
    # Places between entries where something other than an entry stands.
    stray: int = 0
    # Why the file was not read to its end. It completes "The sitemap ...".
    cut_short: str | None = None
    # A URL for the log, so that the place can be found.
    first_damaged: str | None = None


def repaired(pieces: Iterable[str], entry_tag: str = "url") -> Iterator[str]:
    """Yield the text without comments and control characters, and with CDATA as plain text."""
    sections = _sections(entry_tag)
    held = ""
    enough = 0
    for piece in pieces:
        held += _without_controls(piece)
        if len(held) < enough:
            yield ""
            continue
        # A marker may be cut in two.
        cut = held.find("<", max(0, len(held) - len(_CDATA_START)))
        text, tail = (held, "") if cut < 0 else (held[:cut], held[cut:])
        text, unended = _without_sections(text, sections)
        while len(unended) > MAX_ENTRY:
            more, unended = _without_sections(_opened_in_error(unended), sections)
            text += more
        held = unended + tail
        # Looking again only at twice the length keeps the time linear.
        enough = min(2 * len(unended), MAX_ENTRY + _PIECE)
        yield from _in_pieces(text)
    while held:
        text, unended = _without_sections(held, sections)
        held = unended and _opened_in_error(unended)
        yield from _in_pieces(text)


def unescaped(text: str) -> str:
    """Replace references as XML and HTML define them. A bare `&` stands for itself."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "]" in text:
        text = text.replace("]]>", f"]]>{FAULT}")
    if "&" in text:
        parts = _REFERENCE.split(text)
        parts[1::2] = map(_meaning, parts[1::2])
        text = "".join(parts)
        if FAULT in text:
            # JavaScript and Java write a character beyond U+FFFF as its two UTF-16 halves.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace(_LESS, "<").replace(_GREATER, ">").replace(_AND, "&")


@lru_cache(maxsize=32)
def _sections(entry_tag: str) -> re.Pattern[str]:
    """Match CDATA, a comment, one of these that has not ended yet, or a start without an end.

    A section that was never closed would run on to the end of a later one. It gives itself away
    by holding that one's start, and a comment also by leading out of one entry into the next.
    """
    cdata = r"[^\]<]*+(?:(?:\](?!\]>)|<(?!!\[CDATA\[))[^\]<]*+)*+"
    start, end = rf"(?:{entry_tag})[\s>]", rf"/(?:{entry_tag})>"
    plain = r"[^<-]++|-(?!->)"
    before_entries = rf"(?:{plain}|<(?!!--|{start}|{end}\s*+<{start}))*+"
    entries = rf"<{start}(?:{plain}|<(?!!--|!\[CDATA\[)|<!\[CDATA\[{cdata}(?:\]\]>|\Z))*+"
    comment = rf"{before_entries}(?:{entries})?+"
    return re.compile(
        rf"<!(?:\[CDATA\[({cdata})\]\]>|(--){comment}-->"
        rf"|((?:\[CDATA\[{cdata}|--{comment})\Z)|\[CDATA\[|--)"
    )


def _without_sections(text: str, sections: re.Pattern[str]) -> tuple[str, str]:
    """Return the text up to a section that has not ended yet, and that section."""
    if "!" not in text:
        return text, ""
    parts = sections.split(text)
    unended = ""
    if len(parts) > 1 and parts[-2]:
        unended = f"<!{parts[-2]}"
        del parts[-4:]
    texts = parts[1::4]
    if None in texts:
        others = ("" if is_comment else FAULT for is_comment in parts[2::4])
        texts = [
            other if cdata is None else cdata for cdata, other in zip(texts, others, strict=True)
        ]
    plain = VALUE.join(texts).replace("<", _LESS).replace(">", _GREATER).replace("&", _AND)
    kept = [""] * (2 * len(texts) + 1)
    kept[::2], kept[1::2] = parts[::4], plain.split(VALUE)[: len(texts)]
    return "".join(kept), unended


def _opened_in_error(section: str) -> str:
    return FAULT + section.removeprefix(_CDATA_START if section[2] == "[" else "<!--")


def _in_pieces(text: str) -> Iterator[str]:
    return (text[at : at + _PIECE] for at in range(0, len(text) or 1, _PIECE))


def _without_controls(text: str) -> str:
    # Several times quicker on bytes than a regular expression is on text.
    return text.encode(errors="replace").translate(_MARK_CONTROLS).decode()


@lru_cache(maxsize=1024)
def _meaning(reference: str) -> str:
    found = _number(reference)
    if not found:
        return html5.get(reference) or f"&{reference}{FAULT}"
    code = int(found[1], 16) if found[1] else int(found[2])
    if 0xD800 <= code <= 0xDFFF:
        # The mark must not come between the two halves.
        return FAULT + chr(code) if code < 0xDC00 else chr(code) + FAULT
    return _without_controls(chr(code)) if code <= 0x10FFFF else UNDECODABLE
