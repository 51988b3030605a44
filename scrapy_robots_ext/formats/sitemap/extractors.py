"""Makes entries of URL sets and indexes (sitemaps.org, with Google's extensions), RSS and Atom.

An extractor is built once from a layout's elements, and holds the positions of the values that it
needs. It is then given the values of every entry that has this layout.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from .entry import Alternate, Details, SitemapEntry
from .layout import Element
from .locations import rebased, resolve_listed

# The position of the empty text that is added to every entry's values.
_ABSENT = -1
_SHARED_FIELDS = ("lastmod", "changefreq", "priority")
# Twice as quick as calling the class.
_new = tuple.__new__


_DATES = ("updated", "pubDate", "published", "date")


class FieldExtractor:
    """Extracts the texts of an entry, an image, a video or a news story, by tag name."""

    def __init__(self, texts: dict[str, list[list[int]]]) -> None:
        """Each name has the positions of the texts in each of its elements."""
        self._empty = dict.fromkeys(texts, "")
        self._single: list[tuple[str, int]] = []
        self._joined: list[tuple[str, list[tuple[str, int]]]] = []
        for name, elements in texts.items():
            # Repeats are joined with commas, and the parts of one text with spaces.
            parts = [(" " if n else ", ", at) for each in elements for n, at in enumerate(each)]
            if len(parts) == 1:
                self._single.append((name, parts[0][1]))
            elif parts:
                self._joined.append((name, [("", parts[0][1]), *parts[1:]]))

    def read(self, values: list[str], start: int = 0) -> dict[str, str]:
        fields = self._empty.copy()
        for name, at in self._single:
            fields[name] = values[start + at]
        for name, parts in self._joined:
            fields[name] = "".join([before + values[start + at] for before, at in parts])
        return fields


def child_fields(children: Iterable[Element]) -> FieldExtractor:
    """Take each element's text. Of several with one name, the last counts."""
    return FieldExtractor(
        {each.name: [each.all_texts() if each.texts else []] for each in children}
    )


def leaf_fields(element: Element) -> FieldExtractor:
    """Take the texts at any depth below the element."""
    leaves: dict[str, list[list[int]]] = {}
    pending = element.children[::-1]
    while pending:
        child = pending.pop()
        if child.children and not child.texts:
            pending += child.children[::-1]
        else:
            leaves.setdefault(child.name, []).append(child.all_texts())
    return FieldExtractor(leaves)


def url_extractors(element: Element, is_damaged: bool, in_index: bool) -> list["UrlExtractor"]:
    """Return an extractor for each URL in the element."""
    is_sitemap = in_index or element.name == "sitemap"
    children = element.children
    if any(map(_is_loc, children)):
        return [UrlExtractor(group, is_sitemap) for group in _group_by_loc(children)]
    # Some indexes have the URL straight in the entry. In a damaged one that text may be anything.
    own = Element(texts=[] if is_damaged else element.texts)
    return [UrlExtractor(children, is_sitemap, own)]


def _is_loc(element: Element) -> bool:
    return element.name == "loc" and bool(element.texts)


def _group_by_loc(children: list[Element]) -> list[list[Element]]:
    """Give each `loc` the elements that go with it, and a date that is given once to all."""
    locs = [at for at, child in enumerate(children) if _is_loc(child)]
    is_loc_last = locs[0] > 0 and locs[-1] == len(children) - 1
    cuts = [at + 1 for at in locs[:-1]] if is_loc_last else locs[1:]
    counts = Counter(child.name for child in children)
    once = (child for child in children if child.name in _SHARED_FIELDS and counts[child.name] == 1)
    shared = [child for child in once if len(child.all_texts()) == 1]
    return [children[start:end] + shared for start, end in pairwise([0, *cuts, len(children)])]


class UrlExtractor:
    """Extracts one entry of a URL set or an index."""

    def __init__(
        self, children: list[Element], is_sitemap: bool, own_url: Element | None = None
    ) -> None:
        loc = own_url or next(filter(_is_loc, children))
        self._loc = _ABSENT if (at := loc.only_text()) is None else at
        self._is_sitemap = is_sitemap
        self._fields = child_fields(
            each for each in children if each.name != "link" and (each.name != "loc" or each is loc)
        )
        self._links = [
            tuple(each.attributes.get(name, _ABSENT) for name in ("rel", "href", "hreflang"))
            for each in children
            if each.name == "link"
        ]
        self._images, self._videos, self._news = (
            [leaf_fields(each) for each in children if each.name == name]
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


def _read_all(extractors: list[FieldExtractor], values: list[str]) -> tuple[dict[str, str], ...]:
    # Before Python 3.12 a comprehension is slower.
    found = []
    for extractor in extractors:
        found.append(extractor.read(values))
    return tuple(found)


@dataclass(slots=True)
class MediaExtractor:
    """Extracts an entry with many images or videos. `extractor` knows only the last of them."""

    extractor: UrlExtractor
    kind: str
    # Each with the position of its first value.
    media: list[tuple[FieldExtractor, int]]
    start: int
    end: int

    def entry(self, values: list[str], base: str) -> SitemapEntry:
        media = [each.read(values, at) for each, at in self.media]
        entry = self.extractor.entry(values[: self.start] + values[self.end :], base)
        if self.kind == "image":
            entry.images = (*media, *entry.images)
        else:
            entry.videos = (*media, *entry.videos)
        return entry


class FeedExtractor:
    """Extracts one entry of an RSS or Atom feed."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._links = [child for child in element.children if child.name == "link"]
        self._guids = [child for child in element.children if child.name == "guid"]
        self._dates = [
            child.texts[0]
            for name in _DATES
            for child in element.children
            if child.name == name and child.texts
        ]

    def entry(self, values: list[str], base: str) -> SitemapEntry:
        loc = self._url(values, base_of(self._element, values, base))
        date = next(filter(None, (values[at] for at in self._dates)), None)
        return SitemapEntry(loc or "", details=Details({"lastmod": date} if date else {}))

    def _url(self, values: list[str], base: str) -> str | None:
        for link in self._links:
            attributes = {name: values[at] for name, at in link.attributes.items()}
            is_page = attributes.get("rel", "alternate") == "alternate"
            if href := _text(link, values) or (is_page and attributes.get("href")):
                return resolve_listed(base_of(link, values, base), href)
        guids = (_text(guid, values) for guid in self._guids)
        return next((guid for guid in guids if guid.startswith(("http://", "https://"))), None)


def base_of(element: Element, values: list[str], base: str) -> str:
    at = element.attributes.get("xml:base")
    return base if at is None else rebased(base, values[at])


def _text(element: Element, values: list[str]) -> str:
    at = element.only_text()
    return "" if at is None else values[at]
