"""The entries of URL sets and indexes (sitemaps.org), with Google's extensions."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from .entry import Alternate, SitemapEntry
from .layout import Element
from .locations import resolve_listed
from .record import Record, fields_of, leaves_of

# The position of the empty text that is added to every entry's values.
ABSENT = -1
_SHARED = ("lastmod", "changefreq", "priority")
# Twice as quick as calling the class.
_new = tuple.__new__


def plans(element: Element, is_damaged: bool, in_index: bool) -> list["Plan"]:
    """Return a plan for each URL in the element."""
    is_sitemap = in_index or element.name == "sitemap"
    children = element.children
    if any(map(_is_loc, children)):
        return [Plan(group, is_sitemap) for group in _groups(children)]
    # Some indexes have the URL straight in the entry. In a damaged one that text may be anything.
    own = Element(texts=[] if is_damaged else element.texts)
    return [Plan(children, is_sitemap, own)]


def _is_loc(element: Element) -> bool:
    return element.name == "loc" and bool(element.texts)


def _groups(children: list[Element]) -> list[list[Element]]:
    """Give each `loc` the elements that go with it, and a date that is given once to all."""
    locs = [at for at, child in enumerate(children) if _is_loc(child)]
    is_loc_last = locs[0] > 0 and locs[-1] == len(children) - 1
    cuts = [at + 1 for at in locs[:-1]] if is_loc_last else locs[1:]
    counts = Counter(child.name for child in children)
    once = (child for child in children if child.name in _SHARED and counts[child.name] == 1)
    shared = [child for child in once if len(child.all_texts()) == 1]
    return [children[start:end] + shared for start, end in pairwise([0, *cuts, len(children)])]


class Plan:
    """Says which of a layout's values make up one entry."""

    def __init__(
        self, children: list[Element], is_sitemap: bool, own_url: Element | None = None
    ) -> None:
        loc = own_url or next(filter(_is_loc, children))
        self._loc = ABSENT if (at := loc.only_text()) is None else at
        self._is_sitemap = is_sitemap
        self._fields = fields_of(
            each for each in children if each.name != "link" and (each.name != "loc" or each is loc)
        )
        self._links = [
            tuple(each.attributes.get(name, ABSENT) for name in ("rel", "href", "hreflang"))
            for each in children
            if each.name == "link"
        ]
        self._images, self._videos, self._news = (
            [leaves_of(each) for each in children if each.name == name]
            for name in ("image", "video", "news")
        )

    def media_count(self, kind: str) -> int:
        return len(self._images if kind == "image" else self._videos)

    def entry(self, values: list[str], base: str) -> SitemapEntry:
        details = (
            self._fields.read(values),
            self._alternates(values, base) if self._links else (),
            _read_all(self._images, values) if self._images else (),
            _read_all(self._videos, values) if self._videos else (),
            self._news[-1].read(values) if self._news else None,
        )
        loc = resolve_listed(base, values[self._loc])
        return SitemapEntry(loc or "", self._is_sitemap, details)

    def _alternates(self, values: list[str], base: str) -> tuple[Alternate, ...]:
        alternates = []
        for rel, href, language in self._links:
            if values[rel] == "alternate" and (url := resolve_listed(base, values[href])):
                alternates.append(_new(Alternate, (url, values[language] or None)))
        return tuple(alternates)


def _read_all(records: list[Record], values: list[str]) -> tuple[dict[str, str], ...]:
    # Before Python 3.12 a comprehension is slower.
    found = []
    for record in records:
        found.append(record.read(values))
    return tuple(found)


@dataclass(slots=True)
class PlanWithMedia:
    """A plan, and more images or videos that come before its own."""

    plan: Plan
    kind: str
    # Each with the position of its first value.
    media: list[tuple[Record, int]]
    start: int
    end: int

    def entry(self, values: list[str], base: str) -> SitemapEntry:
        media = [record.read(values, at) for record, at in self.media]
        entry = self.plan.entry(values[: self.start] + values[self.end :], base)
        if self.kind == "image":
            entry.images = (*media, *entry.images)
        else:
            entry.videos = (*media, *entry.videos)
        return entry
