"""URL sets, indexes, RSS and Atom, read entry by entry in flat memory.

No XML library is used. A strict parser stops at the first fault, and libxml2's recovering one
goes on to drop every later `&amp;`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from .entry import SitemapEntry
from .faults import Faults
from .feeds import FeedPlan, base_of
from .layout import Element, Layout, Tags, take_apart
from .protocol import Plan, plans
from .repair import FAULT, MAX_ENTRY, UNDECODABLE, repaired

_SITEMAP = Tags(("urlset", "sitemapindex"), ("url", "sitemap"), "loc")
FORMS = {
    "urlset": _SITEMAP,
    "sitemapindex": _SITEMAP,
    "rss": Tags(("rss",), ("item",)),
    "RDF": Tags(("RDF",), ("item",)),
    "feed": Tags(("feed",), ("entry",)),
}
# How much is read of an entry that is too large. Its URL is nearly always at the start.
_KEPT_OF_LARGE = 32 * 1024
_LONGEST_TAG_NAME = 64
_LONGEST_CACHED = 8 * 1024


class _Stretch(NamedTuple):
    """What lies between one entry's start tag and the next."""

    # Each with where its entry's values are, and whether the entry's tags are damaged.
    plans: list[tuple[Plan | FeedPlan | None, slice, bool]]
    size: int
    root: Element | None
    ends_file: bool


def read_xml(
    head: str, rest: Iterable[str], form: str, base: str, faults: Faults
) -> Iterator[list[SitemapEntry]]:
    """Yield the entries of each piece. The head starts at the root element."""
    names = "|".join(FORMS[form].entries)
    first = re.search(rf"<([\w.-]{{1,40}}:)(?:{names}|{form})[\s>]", head[:4096])
    entry_tag = f"(?:{re.escape(first[1])})?(?:{names})" if first else names
    start_tag = re.compile(rf"<(?=(?:{entry_tag})[\s>\0])")
    reader = _Entries(form, start_tag, base, faults)
    pieces = repaired(_joined(head, rest), entry_tag)
    for text, is_last in _whole_entries(pieces, start_tag, faults):
        yield reader.read(text, is_last) if text else []
    if not reader.has_ended:
        faults.cut_short = faults.cut_short or f"ends before its </{form}>"


def _joined(head: str, rest: Iterable[str]) -> Iterator[str]:
    yield head
    del head
    yield from rest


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
                cut, is_skipping = held.rfind("<", 0, _KEPT_OF_LARGE), True
        text, held = held[:cut], held[cut:]
        yield text, False
    yield held[: held.rfind(">") + 1], True


class _Entries:
    def __init__(self, form: str, start_tag: re.Pattern[str], base: str, faults: Faults) -> None:
        self.has_ended = False
        self._form = form
        self._start_tag = start_tag
        self._base = base
        self._faults = faults
        self._is_at_root = True

    def read(self, text: str, is_last: bool) -> list[SitemapEntry]:
        layout, values = take_apart(text)
        joined = "".join(values)
        has_marks = FAULT in joined or UNDECODABLE in joined
        layouts = self._start_tag.split(layout)
        form, faults = self._form, self._faults
        entries = []
        at = 0
        for number, each in enumerate(layouts):
            parse = _cached_stretch if len(each) < _LONGEST_CACHED else _stretch
            stretch = parse(each, form, number > 0, is_last)
            own = values[at : at + stretch.size]
            at += stretch.size
            if self._is_at_root:
                self._is_at_root = False
                self._base = base_of(stretch.root, own, self._base) if stretch.root else self._base
            marked = own
            if has_marks:
                own = [value.replace(FAULT, "").strip() for value in own]
            own.append("")
            for plan, span, is_damaged in stretch.plans:
                entry = plan and plan.entry(own, self._base)
                if has_marks and not is_damaged:
                    joined = "".join(marked[span])
                    is_damaged = FAULT in joined or UNDECODABLE in joined
                if not entry or not entry.loc or (is_damaged and _is_doubtful(entry.loc)):
                    faults.dropped += 1
                    continue
                if is_damaged:
                    faults.damaged += 1
                    faults.first_damaged = faults.first_damaged or entry.loc
                entries.append(entry)
        self.has_ended = stretch.ends_file
        return entries


def _is_doubtful(url: str) -> bool:
    """Tell whether a URL holds bytes of another encoding, or the remains of a tag."""
    return UNDECODABLE in url or ">" in url


def _stretch(text: str, form: str, starts_entry: bool, is_last: bool) -> _Stretch:
    layout = Layout(f"<{text}" if starts_entry else text, FORMS[form])
    items = layout.items
    if is_last and layout.ends_inside_entry:
        items[-1] = items[-1]._replace(element=None)
    found: list[tuple[Plan | FeedPlan | None, slice, bool]] = []
    for element, span, is_damaged in items:
        if element is None:
            found.append((None, span, True))
        elif FORMS[form] is _SITEMAP:
            each = plans(element, is_damaged, in_index=form == "sitemapindex")
            found += [(plan, span, is_damaged) for plan in each]
        else:
            found.append((FeedPlan(element), span, is_damaged))
    return _Stretch(found, layout.size, layout.root, layout.ends_file)


_cached_stretch = lru_cache(maxsize=512)(_stretch)
