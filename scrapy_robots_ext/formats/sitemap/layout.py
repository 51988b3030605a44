"""Takes XML apart into its values and its layout: the tags, with a mark where each value was.

A program writes a sitemap's entries from a template, so they share a few layouts. Each layout is
parsed once, and says which value is which field.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from .repair import FAULT, UNDECODABLE, VALUE, unescaped

# A text with the `>` before it, or an attribute's value with its `="`. Neither reaches past a `<`,
# which is what keeps a fault inside its own tag.
_VALUE = re.compile(
    r"""[>=](?:(?<=>)\s*+(?=[^<])|(?<==)\s*+["'])((?<=")[^"<]*+|(?<=')[^'<]*+|[^<]++)"""
)
_INSTRUCTION = re.compile(r"<\?[^<]*?\?>")
_TAG = re.compile(
    r"""<(/?)([^\W\d][\w.:-]*+)?((?:\s*+[\w.:-]++\s*+\0["'])*+)\s*+([^<]*+)""",
)
_ATTRIBUTE = re.compile(r"([\w.:-]+)\s*\0")
_GOOD_ENDINGS = (">", VALUE, "/>", f"/{VALUE}")


def take_apart(text: str) -> tuple[str, list[str], set[int]]:
    """Return the layout of repaired text, its values, and the positions of those with a fault."""
    parts = _VALUE.split(_INSTRUCTION.sub("", text) if "?" in text else text)
    joined = unescaped(VALUE.join(parts[1::2]))
    faulty = set()
    if FAULT in joined or UNDECODABLE in joined:
        between = joined.replace(UNDECODABLE, FAULT).split(FAULT)[:-1]
        faulty = set(accumulate(each.count(VALUE) for each in between))
        joined = joined.replace(FAULT, "")
    return VALUE.join(parts[::2]), list(map(str.strip, joined.split(VALUE))), faulty


@dataclass(slots=True)
class Element:
    """Texts and attributes are given as positions among the layout's values."""

    tag: str
    name: str
    attributes: dict[str, int]
    texts: list[int] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)
    # It holds a `<` that starts no tag, so a part of its text is missing.
    is_garbled: bool = False

    def all_texts(self) -> list[int]:
        texts, below = [], [self]
        for element in below:
            texts += element.texts
            below += element.children
        return sorted(texts)


class Item(NamedTuple):
    """The element of one entry. None when only its end tag is left."""

    element: Element | None
    values: range
    is_damaged: bool


class Tags(NamedTuple):
    """What a form of sitemap calls its parts, without prefixes."""

    roots: tuple[str, ...]
    entries: tuple[str, ...]
    # Found outside any entry, this shows that an entry's start tag is missing.
    url: str | None = None


class _Tag(NamedTuple):
    element: Element
    is_end: bool
    is_empty: bool
    is_damaged: bool
    text: int | None
    # How many values come before it.
    position: int


class Layout:
    """Finds the entries in a layout. No tag that is wrong or missing reaches beyond its entry."""

    def __init__(self, layout: str, tags: Tags) -> None:
        self.items: list[Item] = []
        self.size = layout.count(VALUE)
        self.root: Element | None = None
        self.ends_file = False
        # Between entries there is a broken tag or a text, which may once have been an entry.
        self.has_remains = False
        self._tags = tags
        self._open: list[Element] = []
        self._open_tags: Counter[str] = Counter()
        self._start = 0
        self._is_damaged = False
        for tag in _tags_of(layout):
            self._take(tag)
        self.ends_inside_entry = bool(self._open)
        self._end_entry(self.size, is_closed=False)

    def _take(self, tag: _Tag) -> None:
        element, tags = tag.element, self._tags
        is_own = not self._open or element.tag in (element.name, self._open[0].tag)
        if element.name in tags.roots and (is_own or tag.is_end):
            self._end_entry(tag.position, is_closed=False)
            self.root = self.root or element
            self.ends_file = tag.is_end or tag.is_empty
        elif element.name in tags.entries and is_own:
            self._take_entry_tag(tag)
        elif self._open:
            self._take_inner_tag(tag)
        elif element.tag == tags.url and not tag.is_end:
            self._start_entry(Element("", "", {}), tag.position, is_damaged=True)
            self._take_inner_tag(tag)
        elif tag.is_damaged and not self.ends_file:
            self.has_remains = True
        if tag.text is None or self.ends_file:
            return
        if self._open:
            self._open[-1].texts.append(tag.text)
        elif element.name in tags.entries or element.name in tags.roots:
            self.has_remains = True

    def _take_entry_tag(self, tag: _Tag) -> None:
        if not tag.is_end:
            self._end_entry(tag.position, is_closed=False)
            self._start_entry(tag.element, tag.position, tag.is_damaged)
        elif self._open:
            self._is_damaged |= tag.is_damaged or tag.element.tag != self._open[0].tag
        else:
            self.items.append(Item(None, range(0), True))
        if tag.is_end or tag.is_empty:
            self._end_entry(tag.position, is_closed=True)

    def _take_inner_tag(self, tag: _Tag) -> None:
        element = tag.element
        self._is_damaged |= tag.is_damaged
        if tag.is_end and self._open_tags[element.tag]:
            depth = len(self._open) - 1
            while self._open[depth].tag != element.tag:
                depth -= 1
            self._close_inside(depth)
            self._open_tags[self._open.pop().tag] -= 1
        elif tag.is_end:
            self._is_damaged = True
        else:
            self._open[-1].is_garbled |= tag.is_damaged
            if element.tag:
                self._open[-1].children.append(element)
            if element.tag and not tag.is_empty:
                self._open.append(element)
                self._open_tags[element.tag] += 1

    def _close_inside(self, depth: int) -> None:
        """End the elements that lack an end tag where their first child starts."""
        for unclosed in self._open[depth + 1 :]:
            self._is_damaged = True
            self._open_tags[unclosed.tag] -= 1
            self._open[depth].children += unclosed.children
            unclosed.children = []
        del self._open[depth + 1 :]

    def _start_entry(self, element: Element, position: int, is_damaged: bool) -> None:
        self._open.append(element)
        self._start, self._is_damaged, self.ends_file = position, is_damaged, False

    def _end_entry(self, position: int, is_closed: bool) -> None:
        if self._open:
            self._close_inside(0)
            is_damaged = self._is_damaged or not is_closed
            self.items.append(Item(self._open.pop(), range(self._start, position), is_damaged))


def _tags_of(layout: str) -> Iterator[_Tag]:
    position = layout.partition("<")[0].count(VALUE)
    for found in _TAG.finditer(layout):
        slash, tag, listed, ending = found.groups("")
        names = _ATTRIBUTE.findall(listed) if listed else ()
        attributes = {name: position + number for number, name in enumerate(names)}
        following = position + len(names) + ending.count(VALUE)
        ending = ending.rstrip()
        yield _Tag(
            Element(tag, tag.rpartition(":")[2], attributes),
            bool(slash),
            ending.endswith(("/>", f"/{VALUE}")),
            not tag or ending not in _GOOD_ENDINGS,
            following - 1 if ending.endswith(VALUE) else None,
            position,
        )
        position = following
