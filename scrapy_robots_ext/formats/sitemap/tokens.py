"""Takes XML apart into its values and its layout: the tags, with a mark where each value was.

A program writes a sitemap's entries from a template, so they share a few layouts. Each layout is
parsed once, and says which value is which field.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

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
