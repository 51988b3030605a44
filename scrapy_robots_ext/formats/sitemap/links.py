"""Sitemaps that are only links: a text file of URLs, or an HTML page."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from lxml import etree

from ..urls import resolve
from .entry import SitemapEntry

# Spreadsheets quote a line; a tab starts a column that is no part of the URL.
_URL_LINE = re.compile(r'"?((?:https?://|/(?![/*]?\s))[^\t"]*)', re.IGNORECASE)
_LINE_END = re.compile(r"[\r\n]")
_MAX_LINE = 64 * 1024


def read_lines(
    pieces: Iterable[str], is_whole: Callable[[], bool], warn: Callable[[str], None]
) -> Iterator[list[SitemapEntry]]:
    held = ""
    skipped = 0
    for piece in chain(pieces, [None]):
        if piece is None:
            piece = "\n" if is_whole() else ""
        *lines, held = _LINE_END.split(held + piece)
        held = held[:_MAX_LINE]
        entries = []
        for line in filter(None, map(str.strip, lines)):
            if len(line) < _MAX_LINE and (found := _URL_LINE.match(line)):
                entries.append(SitemapEntry(found[1].rstrip()))
            elif not line.startswith("#"):
                skipped += 1
        yield entries
    if skipped:
        warn(f"has {skipped} lines that are not URLs")


def read_html(pieces: Iterable[str], url: str) -> Iterator[list[SitemapEntry]]:
    links = _Links(url)
    parser: Any = etree.HTMLParser(target=links, encoding="utf-8")  # type: ignore[arg-type]
    for piece in pieces:
        parser.feed(piece.encode())
        yield links.take()
    parser.close()
    yield links.take()


class _Links:
    """A parser target, so that no tree is built."""

    def __init__(self, base: str) -> None:
        self._base = base
        self._entries: list[SitemapEntry] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        href = attributes.get("href", "").strip().partition("#")[0]
        if href and tag in ("a", "area", "base") and (url := resolve(self._base, href)):
            if tag == "base":
                self._base = url
            elif url.lower().startswith(("http://", "https://")):
                self._entries.append(SitemapEntry(url))

    def take(self) -> list[SitemapEntry]:
        entries, self._entries = self._entries, []
        return entries

    def close(self) -> None:
        """lxml requires this of a target."""
