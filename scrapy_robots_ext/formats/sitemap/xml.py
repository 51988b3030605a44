"""URL sets, indexes, RSS and Atom, read with a pull parser in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lxml import etree

from .entry import Alternate, SitemapEntry
from .repair import repaired

_Element = Any
_PROTOCOL_FIELDS = ("loc", "lastmod", "changefreq", "priority")


class _LocalNames(dict[str, str]):
    """Maps a tag to its name without namespace or prefix, faster than a function call."""

    def __missing__(self, tag: str) -> str:
        if len(self) > 1000:
            self.clear()
        name = self[tag] = tag.rpartition("}")[2].rpartition(":")[2]
        return name


_NAMES = _LocalNames()


def read_xml(
    pieces: Iterable[str], root: str, warn: Callable[[str], None]
) -> Iterator[list[SitemapEntry]]:
    """Yield the entries of each piece. The text starts at the root element."""
    tags, read_entry = _FORMS[_NAMES[root]]
    # A prefix that is never declared stays part of the tag.
    prefix = root[: root.find(":") + 1]
    parser: Any = etree.XMLPullParser(
        tag=[f"{{*}}{start}{tag}" for tag in (*tags, _NAMES[root]) for start in {"", prefix}],
        recover=True,
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    complete = False
    without_url = 0
    # The parser is never closed, as that would also end an entry that was cut short.
    for text in repaired(pieces):
        parser.feed(text.encode())
        entries = []
        last = None
        for _, element in parser.read_events():
            name = _NAMES[element.tag]
            if name not in tags:
                complete = complete or element.getparent() is None
                continue
            last = element
            if (entry := read_entry(element, name)).loc:
                entries.append(entry)
            else:
                without_url += 1
        if last is not None and (parent := last.getparent()) is not None:
            del parent[: parent.index(last)]
        yield entries
    if without_url:
        warn(f"has {without_url} entries without a URL")
    if not complete:
        warn("is cut short or broken: only the whole entries before that point are used")


def _protocol_entry(element: _Element, kind: str) -> SitemapEntry:
    fields: dict[str, str] = {}
    extensions: list[_Element] = []
    for child in element:
        name = _NAMES[child.tag]
        if name in _PROTOCOL_FIELDS:
            if name not in fields:
                text = child.text
                fields[name] = text.strip() if text else ""
        else:
            extensions.append(child)
    loc = fields.get("loc") or (element.text or "").strip()
    entry = SitemapEntry(loc, kind == "sitemap", fields)
    if extensions:
        _add_extensions(entry, extensions)
    return entry


def _add_extensions(entry: SitemapEntry, elements: list[_Element]) -> None:
    alternates, images, videos = [], [], []
    for element in elements:
        name = _NAMES[element.tag]
        if name == "link":
            href = element.get("href")
            if href and element.get("rel") == "alternate":
                alternates.append(Alternate(href.strip(), element.get("hreflang")))
            continue
        if name == "image":
            images.append(_leaves(element))
        elif name == "video":
            videos.append(_leaves(element))
        elif name == "news":
            entry.news = _leaves(element)
        entry.fields[name] = _text(element)
    entry.alternates, entry.images, entry.videos = tuple(alternates), tuple(images), tuple(videos)


def _text(element: _Element) -> str:
    text: str | None = element.text
    return text.strip() if text else ""


def _leaves(element: _Element) -> dict[str, str]:
    """Return the texts below an element by tag name. Repeats are joined with commas."""
    leaves: dict[str, str] = {}
    for child in element:
        found = _leaves(child).items() if len(child) else ((_NAMES[child.tag], _text(child)),)
        for name, text in found:
            leaves[name] = f"{leaves[name]}, {text}" if name in leaves else text
    return leaves


def _feed_entry(element: _Element, kind: str) -> SitemapEntry:
    texts: dict[str, str] = {}
    for child in element:
        name, text = _NAMES[child.tag], _text(child)
        if name == "link" and not text and child.get("rel", "alternate") == "alternate":
            text = child.get("href", "").strip()
        if text:
            texts.setdefault(name, text)
    guid = texts.get("guid", "")
    loc = texts.get("link") or (guid if guid.startswith(("http://", "https://")) else "")
    dates = [texts[name] for name in ("updated", "pubDate", "published", "date") if name in texts]
    return SitemapEntry(loc, fields={"lastmod": dates[0]} if dates else {})


_FORMS: dict[str, tuple[tuple[str, ...], Callable[[_Element, str], SitemapEntry]]] = {
    "urlset": (("url", "sitemap"), _protocol_entry),
    "sitemapindex": (("url", "sitemap"), _protocol_entry),
    "rss": (("item",), _feed_entry),
    "RDF": (("item",), _feed_entry),
    "feed": (("entry",), _feed_entry),
}
ROOTS = tuple(_FORMS)
