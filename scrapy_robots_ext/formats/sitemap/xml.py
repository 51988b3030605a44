"""URL sets, indexes, RSS and Atom, read entry by entry in flat memory.

No XML library is used. A strict parser stops at the first fault, and libxml2's recovering one
goes on to drop every later `&amp;`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

from .entry import SitemapEntry
from .extractors import (
    FeedExtractor,
    FieldExtractor,
    MediaExtractor,
    UrlExtractor,
    base_of,
    leaf_fields,
    url_extractors,
)
from .layout import Element, LayoutParser, TagNames, split_values
from .repair import MAX_ENTRY, UNDECODABLE, VALUE, Faults, repaired

# How much is read of an entry that is too large. Its URL is nearly always at the start.
_KEPT_OF_LARGE = 32 * 1024
_LONGEST_TAG_NAME = 64


_SITEMAP = TagNames(("urlset", "sitemapindex"), ("url", "sitemap"), "loc")
FORMS = {
    "urlset": _SITEMAP,
    "sitemapindex": _SITEMAP,
    "rss": TagNames(("rss",), ("item",)),
    "RDF": TagNames(("RDF",), ("item",)),
    "feed": TagNames(("feed",), ("entry",)),
}
# The cache's limits, in characters of layout, for all readers of one form together.
_CACHE_SIZE, _LONGEST_CACHED = 256 * 1024, 8 * 1024
_MANY_MEDIA = 3
_NO_URL = UrlExtractor([], is_sitemap=False, own_url=Element())
_MEDIA_START = re.compile(r"<(?:[\w.-]++:)?(image|video)>")

# An extractor for each of an entry's URLs, where its values are, and whether a tag is wrong.
_EntryExtractors = tuple[Sequence[UrlExtractor | MediaExtractor | FeedExtractor], range, bool]


def read_xml(
    head: str, rest: Iterable[str], form: str, base: str, faults: Faults
) -> Iterator[list[SitemapEntry]]:
    """Yield the entries of each piece. The head starts at the root element."""
    entry_tag = _entry_tag(head, form)
    start_tag = re.compile(rf"<(?=(?:{entry_tag})[\s>\0])")
    reader = _EntryReader(form, start_tag, base, faults)
    pieces = repaired(chain([head], rest), entry_tag)
    for text, is_last in _whole_entries(pieces, start_tag, faults):
        yield reader.read(text, is_last) if text else []
    if not reader.has_ended:
        faults.cut_short = faults.cut_short or f"ends before its </{form}>"


def _entry_tag(head: str, form: str) -> str:
    """Return a pattern for entries' names: bare, or with the root's or the first entry's prefix."""
    names = "|".join(FORMS[form].entries)
    firsts = (re.search(rf"<([\w.-]{{1,40}}:)?(?:{each})[\s>]", head) for each in (form, names))
    prefixes = "|".join(re.escape(found[1]) for found in firsts if found and found[1])
    return f"(?:{prefixes})?(?:{names})" if prefixes else names


def _whole_entries(
    pieces: Iterable[str], start_tag: re.Pattern[str], faults: Faults
) -> Iterator[tuple[str, bool]]:
    """Cut the text again, before start tags of entries. Also tell which piece is the last."""
    last_start = re.compile(f".*({start_tag.pattern})", re.DOTALL).match
    held = ""
    is_skipping = False
    for piece in pieces:
        searched = max(0, len(held) - _LONGEST_TAG_NAME)
        held += piece
        if is_skipping:
            found = start_tag.search(held)
            held = held[found.start() if found else -_LONGEST_TAG_NAME :]
            is_skipping, searched = not found, 0
        cut = found.start(1) if (found := last_start(held, searched)) else 0
        if not cut and len(held) > MAX_ENTRY:
            # Some generators put all their URLs into one entry.
            cut = held.rfind("<loc>", _KEPT_OF_LARGE)
            if cut < 0:
                faults.dropped += 1
                cut, is_skipping = max(1, held.rfind("<", 0, _KEPT_OF_LARGE)), True
        text, held = held[:cut], held[cut:]
        yield text, False
    yield held[: held.rfind(">") + 1], True


class _EntryReader:
    """Turns one file's text into entries, piece by piece, and counts its faults."""

    def __init__(self, form: str, start_tag: re.Pattern[str], base: str, faults: Faults) -> None:
        self.has_ended = False
        self._form = form
        self._segments = _SEGMENTS[form]
        self._start_tag = start_tag
        self._base = base
        self._faults = faults
        self._is_at_root = True

    def read(self, text: str, is_last: bool) -> list[SitemapEntry]:
        layout, values, faulty = split_values(text)
        first, *others = self._start_tag.split(layout)
        segments = [
            _parse_segment(self._form, first, is_last),
            *map(self._segments.__getitem__, others),
        ]
        if is_last and others:
            segments[-1] = _parse_segment(self._form, f"<{others[-1]}", is_last)
        if self._is_at_root and (root := segments[0].root):
            self._base = base_of(root, values, self._base)
        self._is_at_root = False
        self.has_ended = segments[-1].ends_file
        base = self._base
        entries = []
        end = 0
        for segment in segments:
            if segment.has_stray_text:
                self._faults.stray += 1
            start, end = end, end + segment.size
            own_values = values[start:end]
            own_values.append("")
            for extractors, span, is_damaged in segment.entries:
                if faulty and not is_damaged:
                    is_damaged = not faulty.isdisjoint(range(start + span.start, start + span.stop))
                for extractor in extractors:
                    entry = extractor.entry(own_values, base)
                    if (entry.loc and not is_damaged) or self._count_fault(entry.loc):
                        entries.append(entry)
        return entries

    def _count_fault(self, url: str) -> bool:
        """Tell whether the URL can be used: it has no bad bytes, and no part of a tag."""
        faults = self._faults
        if not url or UNDECODABLE in url or ">" in url:
            faults.dropped += 1
            return False
        faults.damaged += 1
        faults.first_damaged = faults.first_damaged or url
        return True


@dataclass(slots=True)
class Segment:
    """The parsed layout from one entry's start tag to the next. `size` counts its values."""

    entries: list[_EntryExtractors]
    size: int
    has_stray_text: bool = False
    root: Element | None = None
    ends_file: bool = False


def _parse_segment(form: str, text: str, is_last: bool = False) -> Segment:
    parsed = LayoutParser(text, FORMS[form])
    items = parsed.entries
    if is_last and parsed.ends_inside_entry:
        items[-1] = items[-1]._replace(element=None)
    entries: list[_EntryExtractors] = []
    for element, span, is_damaged in items:
        if element is None:
            entries.append(([_NO_URL], span, True))
        elif FORMS[form] is _SITEMAP:
            extractors = url_extractors(element, is_damaged, in_index=form == "sitemapindex")
            entries.append((extractors, span, is_damaged))
        else:
            entries.append(([FeedExtractor(element)], span, is_damaged))
    return Segment(entries, parsed.size, parsed.has_stray_text, parsed.root, parsed.ends_file)


class _SegmentCache(dict[str, Segment]):
    """Parses each layout, given without its first `<`, when it is first asked for."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._length = 0

    def __missing__(self, layout: str) -> Segment:
        segment = self._from_parts(layout) or _parse_segment(self._form, f"<{layout}")
        if len(layout) < _LONGEST_CACHED:
            self._length += len(layout)
            if self._length > _CACHE_SIZE:
                self.clear()
                self._length = len(layout)
            self[layout] = segment
        return segment

    def _from_parts(self, layout: str) -> Segment | None:
        """Read an entry as one with only its last image or video, and the others by themselves.

        Ten images that may each have a caption make a thousand layouts, from just two parts.
        """
        start_tag = _MEDIA_START.search(layout)
        if not start_tag or layout.count(start_tag[0]) < _MANY_MEDIA:
            return None
        head, *others, last = layout.split(start_tag[0])
        rest = self[head + start_tag[0] + last]
        start = end = head.count(VALUE)
        media = []
        for other in others:
            read = _cached_parse_media if len(other) < _LONGEST_CACHED // 4 else _parse_media
            fields, size = read(start_tag[0] + other)
            if not fields:
                return None
            media.append((fields, end))
            end += size
        match rest.entries:
            case [([UrlExtractor() as extractor], span, False)] if (
                extractor.media_count(start_tag[1]) == 1
            ):
                whole = MediaExtractor(extractor, start_tag[1], media, start, end)
                span = range(span.start, span.stop + end - start)
                return replace(rest, entries=[([whole], span, False)], size=rest.size + end - start)
        return None


def _parse_media(text: str) -> tuple[FieldExtractor | None, int]:
    """Return the extractor and the number of values, if the text is one sound element."""
    parsed = LayoutParser(f"<url>{text}</url>", _SITEMAP)
    match parsed.entries:
        case [(Element(children=[element], texts=[]), _, False)]:
            return leaf_fields(element), parsed.size
    return None, 0


_cached_parse_media = lru_cache(maxsize=256)(_parse_media)
_SEGMENTS = {form: _SegmentCache(form) for form in FORMS}
