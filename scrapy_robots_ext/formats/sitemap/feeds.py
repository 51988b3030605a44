"""The entries of RSS and Atom feeds."""

from .entry import Details, SitemapEntry
from .layout import Element
from .locations import rebased, resolve_listed

_DATES = ("updated", "pubDate", "published", "date")


class FeedPlan:
    """Says which of a layout's values make up one entry."""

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
