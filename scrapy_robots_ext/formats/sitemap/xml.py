"""URL sets, indexes, RSS and Atom, read with a pull parser in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from lxml import etree

from ..urls import resolve
from .entry import Alternate, Details, SitemapEntry
from .repair import repaired

_Element = Any
# The tree can only be pruned between entries, and takes many times the size of its text.
MAX_ENTRY = 2 * 1024 * 1024


class _LocalNames(dict[str, str]):
    """Maps a tag to its name without namespace or prefix, faster than a function call."""

    def __missing__(self, tag: str) -> str:
        if len(self) > 1000:
            self.clear()
        name = self[tag] = tag.rpartition("}")[2].rpartition(":")[2]
        return name


_NAMES = _LocalNames()


def read_xml(
    pieces: Iterable[str], root: str, base: str, warn: Callable[[str], None]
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
        remove_blank_text=True,
        collect_ids=False,
    )
    complete = False
    without_url = unended = 0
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
            if (entry := read_entry(element, name, base)).loc:
                entries.append(entry)
            else:
                without_url += 1
        unended = unended + len(text) if last is None else 0
        while last is not None and (parent := last.getparent()) is not None:
            del parent[: parent.index(last)]
            last = parent
        yield entries
        if complete:
            break
        if unended > MAX_ENTRY:
            warn(f"has an entry larger than {MAX_ENTRY >> 20} MiB: the rest is not read")
            return
    if without_url:
        warn(f"has {without_url} entries without a URL")
    if not complete:
        warn("is cut short or broken: only the whole entries before that point are used")


def _protocol_entry(element: _Element, kind: str, base: str) -> SitemapEntry:
    holder = element[0] if len(element) else element
    if _NAMES[holder.tag] != "loc":
        holder = next((child for child in element if _NAMES[child.tag] == "loc"), element)
    loc = holder.text
    details = partial(_protocol_details, element, base)
    return SitemapEntry(loc.strip() if loc else "", kind == "sitemap", details)


def _protocol_details(element: _Element, base: str) -> Details:
    fields: dict[str, str] = {}
    alternates, images, videos = [], [], []
    news = None
    for child in element:
        name = _NAMES[child.tag]
        if name == "link":
            href = child.get("href")
            if href and child.get("rel") == "alternate" and (url := resolve(base, href.strip())):
                alternates.append(Alternate(url, child.get("hreflang")))
            continue
        if name == "image":
            images.append(_leaves(child))
        elif name == "video":
            videos.append(_leaves(child))
        elif name == "news":
            news = _leaves(child)
        text = child.text
        fields[name] = text.strip() if text else ""
    return Details(fields, tuple(alternates), tuple(images), tuple(videos), news)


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


def _feed_entry(element: _Element, kind: str, base: str) -> SitemapEntry:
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
    return SitemapEntry(loc, details=Details({"lastmod": dates[0]} if dates else {}))


_FORMS: dict[str, tuple[tuple[str, ...], Callable[[_Element, str, str], SitemapEntry]]] = {
    "urlset": (("url", "sitemap"), _protocol_entry),
    "sitemapindex": (("url", "sitemap"), _protocol_entry),
    "rss": (("item",), _feed_entry),
    "RDF": (("item",), _feed_entry),
    "feed": (("entry",), _feed_entry),
}
ROOTS = tuple(_FORMS)
