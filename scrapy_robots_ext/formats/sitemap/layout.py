"""Splits XML into its values and its layout: the tags, with a marker where each value was.

A program writes a sitemap's entries from a template, so they share a few layouts. Each layout is
parsed once, whatever tags are wrong or missing, and tells which value is which field.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from .repair import FAULT, UNDECODABLE, VALUE, unescaped

# The same as [^"<], which is matched a third more slowly.
_IN_QUOTES = r"[\0-!#-;=-\U0010ffff]"
# A text with the `>` before it, or an attribute's value with its `="`. Neither reaches past a `<`,
# which is what keeps a fault inside its own tag.
_VALUE = re.compile(
    r"""(?:>(?!<)\s*+(?=[^<])|="|=\s*+["'])"""
    rf"""((?<="){_IN_QUOTES}*+|(?<=')[^'<]*+|[^<]++)""",
    re.ASCII,
)
_INSTRUCTION = re.compile(r"<\?[^<]*?\?>")
_TAG = re.compile(r"""(/?)([^\W\d][\w.:-]*+)?((?:\s*+[\w.:-]++\s*+\0["'])*+)(.*)""", re.DOTALL)
_ATTRIBUTE = re.compile(r"([\w.:-]+)\s*\0")
_EMPTY_ENDINGS = ("/>", f"/{VALUE}")
_LONGEST_CACHED = 200


@dataclass(slots=True, frozen=True)
class Tag:
    """A `<` and all up to the next. Its values are those of its attributes, then its text."""

    # With its prefix. Empty when the `<` starts no tag.
    full_name: str
    name: str
    attributes: tuple[str, ...]
    size: int
    has_text: bool
    is_end: bool
    is_empty: bool
    is_damaged: bool


def split_values(text: str) -> tuple[str, list[str], set[int]]:
    """Return the layout of repaired text, its values, and the positions of those with a fault."""
    parts = _VALUE.split(_INSTRUCTION.sub("", text) if "?" in text else text)
    joined = unescaped(VALUE.join(parts[1::2]))
    faulty = set()
    if FAULT in joined or UNDECODABLE in joined:
        between = joined.replace(UNDECODABLE, FAULT).split(FAULT)[:-1]
        faulty = set(accumulate(each.count(VALUE) for each in between))
        joined = joined.replace(FAULT, "")
    return VALUE.join(parts[::2]), list(map(str.strip, joined.split(VALUE))), faulty


def tags_of(layout: str) -> Iterator[Tag]:
    for text in layout.split("<")[1:]:
        yield _cached_tag(text) if len(text) < _LONGEST_CACHED else _tag(text)


def _tag(text: str) -> Tag:
    _, slash, name, attributes, ending, _ = _TAG.split(text, maxsplit=1)
    name, ending = name or "", ending.strip()
    return Tag(
        full_name=name,
        name=name.rpartition(":")[2],
        attributes=tuple(_ATTRIBUTE.findall(attributes)),
        size=text.count(VALUE),
        has_text=ending.endswith(VALUE),
        is_end=bool(slash),
        is_empty=ending.endswith(_EMPTY_ENDINGS),
        is_damaged=not name or ending not in (">", VALUE, *_EMPTY_ENDINGS),
    )


_cached_tag = lru_cache(maxsize=1024)(_tag)


@dataclass(slots=True)
class Element:
    """An XML element. Its texts and attributes are positions among the layout's values."""

    name: str = ""
    full_name: str = ""
    attributes: dict[str, int] = field(default_factory=dict)
    texts: list[int] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)
    # It holds a broken tag, so a part of its text may be missing.
    is_garbled: bool = False

    def all_texts(self) -> list[int]:
        if not self.children:
            return self.texts
        texts, below = [], [self]
        for element in below:
            texts += element.texts
            below += element.children
        return sorted(texts)

    def only_text(self) -> int | None:
        """Return None for a text that tags interrupt: as a URL it could be wrong."""
        texts = self.all_texts()
        return texts[0] if len(texts) == 1 and not self.is_garbled else None


class ParsedEntry(NamedTuple):
    """The element of one entry. None when only its end tag is left."""

    element: Element | None
    values: range
    is_damaged: bool


class TagNames(NamedTuple):
    """What a form of sitemap calls its parts, without prefixes."""

    roots: tuple[str, ...]
    entries: tuple[str, ...]
    # Found outside any entry, this shows that an entry's start tag is missing.
    url: str | None = None


class LayoutParser:
    """Finds the entries in a layout, and their elements.

    An entry ends at its end tag, and else where the next one starts or the root ends.
    """

    def __init__(self, layout: str, names: TagNames) -> None:
        self.entries: list[ParsedEntry] = []
        self.root: Element | None = None
        self.ends_file = False
        # Between entries there is a broken tag or a text, which may once have been an entry.
        self.has_stray_text = False
        # The number of values so far.
        self.size = layout.partition("<")[0].count(VALUE)
        self._names = names
        self._open: list[Element] = []
        self._open_names: defaultdict[str, int] = defaultdict(int)
        self._start = 0
        self._is_damaged = False
        for tag in tags_of(layout):
            self._handle_tag(tag)
            self.size += tag.size
            if tag.has_text:
                self._handle_text_after(tag)
        self.ends_inside_entry = bool(self._open)
        self._end_entry(is_closed=False)

    def _handle_tag(self, tag: Tag) -> None:
        names = self._names
        # An extension may use the same names, under its own prefix.
        is_own = not self._open or tag.full_name in (tag.name, self._open[0].full_name)
        if tag.name in names.roots and (is_own or tag.is_end):
            self._end_entry(is_closed=False)
            self.root = self.root or self._element(tag)
            self.ends_file = tag.is_end or tag.is_empty
        elif tag.name in names.entries and is_own:
            self._handle_entry_tag(tag)
        elif self._open:
            self._handle_inner_tag(tag)
        elif tag.full_name == names.url and not tag.is_end:
            self._start_entry(Element(), is_damaged=True)
            self._handle_inner_tag(tag)
        elif tag.is_damaged and not self.ends_file:
            self.has_stray_text = True

    def _handle_text_after(self, tag: Tag) -> None:
        if self._open:
            self._open[-1].texts.append(self.size - 1)
        elif tag.name in self._names.entries + self._names.roots and not self.ends_file:
            self.has_stray_text = True

    def _handle_entry_tag(self, tag: Tag) -> None:
        if not tag.is_end:
            self._end_entry(is_closed=False)
            self._start_entry(self._element(tag), tag.is_damaged)
        elif self._open:
            self._is_damaged |= tag.is_damaged or tag.full_name != self._open[0].full_name
        else:
            self.entries.append(ParsedEntry(None, range(0), True))
        if tag.is_end or tag.is_empty:
            self._end_entry(is_closed=True)

    def _handle_inner_tag(self, tag: Tag) -> None:
        self._is_damaged |= tag.is_damaged
        if tag.is_end and self._open_names[tag.full_name]:
            depth = len(self._open) - 1
            while self._open[depth].full_name != tag.full_name:
                depth -= 1
            self._close_inside(depth)
            self._open_names[self._open.pop().full_name] -= 1
        elif tag.is_end:
            self._is_damaged = True
        else:
            self._open[-1].is_garbled |= tag.is_damaged
            if tag.full_name:
                self._open[-1].children.append(element := self._element(tag))
                if not tag.is_empty:
                    self._open.append(element)
                    self._open_names[tag.full_name] += 1

    def _close_inside(self, depth: int) -> None:
        """End the elements that lack an end tag where their first child starts."""
        for unclosed in self._open[depth + 1 :]:
            self._is_damaged = True
            self._open_names[unclosed.full_name] -= 1
            self._open[depth].children += unclosed.children
            unclosed.children = []
        del self._open[depth + 1 :]

    def _start_entry(self, element: Element, is_damaged: bool) -> None:
        self._open.append(element)
        self._start, self._is_damaged, self.ends_file = self.size, is_damaged, False

    def _end_entry(self, is_closed: bool) -> None:
        if self._open:
            self._close_inside(0)
            is_damaged = self._is_damaged or not is_closed
            self.entries.append(
                ParsedEntry(self._open.pop(), range(self._start, self.size), is_damaged)
            )

    def _element(self, tag: Tag) -> Element:
        attributes = {name: at for at, name in enumerate(tag.attributes, self.size)}
        return Element(tag.name, tag.full_name, attributes, [], [])
