"""Sitemaps that are only links: a text file of URLs, or an HTML page."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lxml import etree

from .entry import SitemapEntry
from .locations import names_host, rebased, resolve_listed
from .repair import UNDECODABLE, Faults

# Spreadsheets quote a line; a tab starts a column that is no part of the URL.
_first_column = re.compile(r'"?([^\t"]*)').match
_starts_url = re.compile(r"https?://|/(?![/*]?\s)", re.IGNORECASE).match
_is_garbled = re.compile(f"[\0-\x1f{UNDECODABLE}]").search
_LINE_END = re.compile(r"[\r\n]")
_MAX_LINE = 64 * 1024
_MAX_DEPTH = 1000


def read_lines(pieces: Iterable[str], base: str, faults: Faults) -> Iterator[list[SitemapEntry]]:
    held = ""
    for piece in chain(pieces, [None]):
        if piece is None:
            # Half a line would pass for a URL.
            piece = "" if faults.cut_short else "\n"
        *lines, held = _LINE_END.split(held + piece)
        held = held[:_MAX_LINE]
        entries = []
        for line in filter(None, map(str.strip, lines)):
            if len(line) < _MAX_LINE and (url := _url_in(line, base)):
                entries.append(SitemapEntry(url))
            elif not line.startswith("#"):
                faults.dropped += 1
        yield entries


def _url_in(line: str, base: str) -> str | None:
    text = found[1].rstrip() if (found := _first_column(line)) else ""
    if (_starts_url(text) or names_host(base, text)) and not _is_garbled(text):
        return resolve_listed(base, text)
    return None


def read_html(pieces: Iterable[str], url: str, faults: Faults) -> Iterator[list[SitemapEntry]]:
    links = _Links(url, faults)
    parser: Any = etree.HTMLParser(target=links, encoding="utf-8")  # type: ignore[arg-type]
    for piece in pieces:
        if links.depth > _MAX_DEPTH and "<" in piece:
            # libxml2 searches all open elements at each end tag, so make it forget them.
            cut = piece.index("<")
            parser.feed(piece[:cut].encode())
            parser.close()
            piece = piece[cut:]
        parser.feed(piece.encode())
        yield links.take()
    parser.close()
    yield links.take()


class _Links:
    """Collects an HTML page's links. It is a parser target, so that no tree is built."""

    def __init__(self, base: str, faults: Faults) -> None:
        self.depth = 0
        self._base = base
        self._has_base = False
        self._faults = faults
        self._entries: list[SitemapEntry] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if tag not in ("a", "area", "base") or "href" not in attributes:
            return
        href = attributes["href"].strip().partition("#")[0]
        if tag == "base":
            # Only the first counts, as in a browser.
            self._base = self._base if self._has_base else rebased(self._base, href)
            self._has_base = True
        elif href:
            url = resolve_listed(self._base, href)
            if url is None or UNDECODABLE in url:
                self._faults.dropped += 1
            elif url.lower().startswith(("http://", "https://")):
                self._entries.append(SitemapEntry(url))

    def end(self, tag: str) -> None:
        self.depth -= 1

    def take(self) -> list[SitemapEntry]:
        entries, self._entries = self._entries, []
        return entries

    def close(self) -> None:
        self.depth = 0
