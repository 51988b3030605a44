"""URL sets, indexes, RSS and Atom, read entry by entry in flat memory.

No XML library is used. A strict parser stops at the first fault, and libxml2's recovering one
goes on to drop every later `&amp;`.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from .entry import SitemapEntry
from .faults import Faults
from .feeds import base_of
from .repair import MAX_ENTRY, UNDECODABLE, repaired
from .stretches import FORMS, STRETCHES, read_stretch
from .tokens import take_apart

# How much is read of an entry that is too large. Its URL is nearly always at the start.
_KEPT_OF_LARGE = 32 * 1024
_LONGEST_TAG_NAME = 64


def read_xml(
    head: str, rest: Iterable[str], form: str, base: str, faults: Faults
) -> Iterator[list[SitemapEntry]]:
    """Yield the entries of each piece. The head starts at the root element."""
    entry_tag = _entry_tag(head, form)
    start_tag = re.compile(rf"<(?=(?:{entry_tag})[\s>\0])")
    reader = _Entries(form, start_tag, base, faults)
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


class _Entries:
    def __init__(self, form: str, start_tag: re.Pattern[str], base: str, faults: Faults) -> None:
        self.has_ended = False
        self._form = form
        self._stretches = STRETCHES[form]
        self._start_tag = start_tag
        self._base = base
        self._faults = faults
        self._is_at_root = True

    def read(self, text: str, is_last: bool) -> list[SitemapEntry]:
        layout, values, faulty = take_apart(text)
        first, *others = self._start_tag.split(layout)
        stretches = [
            read_stretch(self._form, first, is_last),
            *map(self._stretches.__getitem__, others),
        ]
        if is_last and others:
            stretches[-1] = read_stretch(self._form, f"<{others[-1]}", is_last)
        if self._is_at_root and (root := stretches[0].root):
            self._base = base_of(root, values, self._base)
        self._is_at_root = False
        self.has_ended = stretches[-1].ends_file
        base = self._base
        entries = []
        end = 0
        for stretch in stretches:
            if stretch.has_remains:
                self._faults.stray += 1
            start, end = end, end + stretch.size
            own = values[start:end]
            own.append("")
            for each, span, is_damaged in stretch.entries:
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
