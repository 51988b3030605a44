"""The entries of URL sets and indexes (sitemaps.org), with Google's extensions."""

from collections import Counter
from itertools import pairwise

from .entry import Alternate, Details, SitemapEntry
from .layout import Element
from .locations import resolve_listed

# The position of the empty text that is added to every entry's values.
ABSENT = -1
_SHARED = ("lastmod", "changefreq", "priority")
_EXTENSIONS = ("image", "video", "news")
# Twice as quick as calling the class.
_new = tuple.__new__
_Positions = list[tuple[str, int]]


def plans(element: Element, is_damaged: bool, in_index: bool) -> list["Plan"]:
    """Return a plan for each URL in the element."""
    is_sitemap = in_index or element.name == "sitemap"
    children = element.children
    if any(map(_is_loc, children)):
        return [Plan(group, is_sitemap) for group in _groups(children)]
    # Some indexes have the URL straight in the entry. In a damaged one that text may be anything.
    own = Element("", "", {}, [] if is_damaged else element.texts)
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
        texts = loc.all_texts()
        self._loc = texts[0] if len(texts) == 1 and not loc.is_garbled else ABSENT
        self._is_sitemap = is_sitemap
        # Texts that are made of several values: what joins them, and their positions.
        self._joins: list[tuple[str, list[int]]] = []
        self._links: list[tuple[int, ...]] = []
        extensions: dict[str, list[_Positions]] = {name: [] for name in _EXTENSIONS}
        fields = {}
        for child in children:
            if child.name == "link":
                position = child.attributes.get
                self._links.append(tuple(position(n, ABSENT) for n in ("rel", "href", "hreflang")))
            elif child.name in extensions:
                extensions[child.name].append(self._leaves(child))
                fields[child.name] = self._joined(" ", child.texts)
            else:
                fields[child.name] = self._loc if child.name == "loc" else self._text(child)
        self._fields = list(fields.items())
        self._images, self._videos, self._news = extensions.values()

    def entry(self, values: list[str], base: str) -> SitemapEntry:
        loc = resolve_listed(base, values[self._loc]) or ""
        return SitemapEntry(loc, self._is_sitemap, None, (self._details, values, base))

    def _details(self, values: list[str], base: str) -> Details:
        if self._joins:
            values = self._with_joins(values)
        fields = {}
        for name, at in self._fields:
            fields[name] = values[at]
        alternates = self._alternates(values, base) if self._links else ()
        images = _filled(self._images, values) if self._images else ()
        videos = _filled(self._videos, values) if self._videos else ()
        news = _filled(self._news, values)[-1] if self._news else None
        return _new(Details, (fields, alternates, images, videos, news))

    def _alternates(self, values: list[str], base: str) -> tuple[Alternate, ...]:
        alternates = []
        for rel, href, language in self._links:
            if values[rel] == "alternate" and (url := resolve_listed(base, values[href])):
                alternates.append(_new(Alternate, (url, values[language] or None)))
        return tuple(alternates)

    def _with_joins(self, values: list[str]) -> list[str]:
        """Joined texts are counted from the end of the values, before the empty text."""
        values = values + [""] * len(self._joins)
        for number, (separator, positions) in enumerate(self._joins, 1):
            values[ABSENT - number] = separator.join([values[at] for at in positions])
        return values

    def _leaves(self, element: Element) -> _Positions:
        """Find the texts below an element by tag name. Repeats are joined with commas."""
        leaves: dict[str, list[int]] = {}
        pending = element.children[::-1]
        while pending:
            child = pending.pop()
            if child.children and not child.texts:
                pending += child.children[::-1]
            else:
                leaves.setdefault(child.name, []).append(self._text(child))
        return [(name, self._joined(", ", texts)) for name, texts in leaves.items()]

    def _text(self, element: Element) -> int:
        return self._joined(" ", element.all_texts() if element.texts else [])

    def _joined(self, separator: str, positions: list[int]) -> int:
        if len(positions) < 2:
            return positions[0] if positions else ABSENT
        self._joins.append((separator, positions))
        return ABSENT - len(self._joins)


def _filled(records: list[_Positions], values: list[str]) -> tuple[dict[str, str], ...]:
    filled = []
    for positions in records:
        record = {}
        for name, at in positions:
            record[name] = values[at]
        filled.append(record)
    return tuple(filled)
