"""URL sets, indexes, RSS and Atom, read entry by entry in flat memory.

No XML library is used. A strict parser stops at the first fault, and libxml2's recovering one
goes on to drop every later `&amp;`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .entry import SitemapEntry
from .faults import Faults
from .feeds import FeedPlan, base_of
from .layout import Element, Layout, Tags, take_apart
from .protocol import Plan, plans
from .repair import MAX_ENTRY, UNDECODABLE, repaired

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
# In characters, for all readers of one form together.
_LAYOUTS_KEPT = 512 * 1024
_NO_URL = Plan([], is_sitemap=False, own_url=Element("", "", {}))


class _Stretch(NamedTuple):
    """What lies between one entry's start tag and the next."""

    # For each entry: a plan for each of its URLs, where its values are, and whether a tag is wrong.
    plans: list[tuple[Sequence[Plan | FeedPlan], range, bool]]
    size: int
    has_remains: bool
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
        self._layouts = _LAYOUTS[form]
        self._start_tag = start_tag
        self._base = base
        self._faults = faults
        self._is_at_root = True

    def read(self, text: str, is_last: bool) -> list[SitemapEntry]:
        layout, values, faulty = take_apart(text)
        first, *others = self._start_tag.split(layout)
        stretches = [_stretch(self._form, first, is_last), *map(self._layouts.__getitem__, others)]
        if is_last and others:
            stretches[-1] = _stretch(self._form, f"<{others[-1]}", is_last)
        if self._is_at_root and (root := stretches[0].root):
            self._base = base_of(root, values, self._base)
        self._is_at_root = False
        self.has_ended = stretches[-1].ends_file
        base = self._base
        entries = []
        end = 0
        for found, size, has_remains, _, _ in stretches:
            if has_remains:
                self._faults.stray += 1
            start, end = end, end + size
            own = values[start:end]
            own.append("")
            for each, span, is_damaged in found:
                if faulty and not is_damaged:
                    is_damaged = not faulty.isdisjoint(range(start + span.start, start + span.stop))
                for plan in each:
                    entry = plan.entry(own, base)
                    if (entry.loc and not is_damaged) or self._count_fault(entry.loc):
                        entries.append(entry)
        return entries

    def _count_fault(self, url: str) -> bool:
        """Tell whether the URL can be used: it has no bad bytes, and no remains of a tag."""
        faults = self._faults
        if not url or UNDECODABLE in url or ">" in url:
            faults.dropped += 1
            return False
        faults.damaged += 1
        faults.first_damaged = faults.first_damaged or url
        return True


class _Layouts(dict[str, _Stretch]):
    """The stretch for each layout that follows a `<`."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._length = 0

    def __missing__(self, layout: str) -> _Stretch:
        stretch = _stretch(self._form, f"<{layout}")
        if len(layout) < _LAYOUTS_KEPT:
            self._length += len(layout)
            if self._length > _LAYOUTS_KEPT:
                self.clear()
                self._length = len(layout)
            self[layout] = stretch
        return stretch


_LAYOUTS = {form: _Layouts(form) for form in FORMS}


def _stretch(form: str, text: str, is_last: bool = False) -> _Stretch:
    layout = Layout(text, FORMS[form])
    items = layout.items
    if is_last and layout.ends_inside_entry:
        items[-1] = items[-1]._replace(element=None)
    found: list[tuple[Sequence[Plan | FeedPlan], range, bool]] = []
    for element, span, is_damaged in items:
        if element is None:
            found.append(([_NO_URL], span, True))
        elif FORMS[form] is _SITEMAP:
            each = plans(element, is_damaged, in_index=form == "sitemapindex")
            found.append((each, span, is_damaged))
        else:
            found.append(([FeedPlan(element)], span, is_damaged))
    return _Stretch(found, layout.size, layout.has_remains, layout.root, layout.ends_file)
