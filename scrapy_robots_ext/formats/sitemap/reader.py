"""Tells a sitemap's form from its content, and hands it to that form's reader."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain

from w3lib.encoding import html_body_declared_encoding, read_bom

from ..text import printable
from ..unpack import BrokenGzip, unpack
from ..urls import resolve
from .entry import SitemapEntry
from .links import read_html, read_lines
from .xml import ROOTS, read_xml

logger = logging.getLogger(__name__)

MAX_SIZE = 100 * 1024 * 1024
# How far into a file its form is looked for: notices and style sheets may come first.
_HEAD = 64 * 1024
_COMMENT_OR_ROOT = re.compile(
    rf"<!--.*?(?:-->|\Z)|<((?:[\w.-]+:)?(?:{'|'.join(ROOTS)}))[\s>/]", re.DOTALL
)
_HTML = re.compile(r"<(?:!doctype html|html|body|a\s)", re.IGNORECASE)


def read_sitemap(body: bytes | str, url: str) -> Iterator[SitemapEntry]:
    """Lazily yield the entries of the sitemap found at the URL. Faults are logged, not raised."""
    return chain.from_iterable(read_batches(body, url))


def read_batches(body: bytes | str, url: str, *, html: bool = True) -> Iterator[list[SitemapEntry]]:
    """Yield entries in batches, empty ones too, each for a small and bounded amount of work."""

    def warn(fault: str) -> None:
        logger.warning("The sitemap %s %s", printable(url), fault)

    # The mark outranks an encoding that the text declares.
    source = _Source(body.encode("utf-8-sig", "replace") if isinstance(body, str) else body, warn)
    pieces = source.text()
    head = ""
    for piece in pieces:
        head = (head + piece).lstrip("\ufeff \t\r\n")
        if len(head) >= _HEAD:
            break
        yield []
    if root := next((found for found in _COMMENT_OR_ROOT.finditer(head) if found[1]), None):
        batches = read_xml(chain([head[root.start() :]], pieces), root[1], url, warn)
    elif not _HTML.search(head):
        batches = read_lines(chain([head], pieces), lambda: source.is_whole, warn)
    elif html:
        batches = read_html(chain([head], pieces), url)
    else:
        return
    unreadable = 0
    for batch in batches:
        for entry in batch:
            entry.loc = resolve(url, entry.loc) or ""
        entries = [entry for entry in batch if entry.loc and "\ufffd" not in entry.loc]
        unreadable += len(batch) - len(entries)
        yield entries
    if unreadable:
        warn(f"has {unreadable} URLs that are malformed or not in the file's encoding")


class _Source:
    """A body as pieces of text, unpacked up to the size limit."""

    def __init__(self, body: bytes, warn: Callable[[str], None]) -> None:
        self._body = body
        self._warn = warn
        self.is_whole = False

    def text(self) -> Iterator[str]:
        pieces = self._bytes()
        first = next(pieces, b"")
        encoding = read_bom(first)[0] or html_body_declared_encoding(first.lstrip()) or "utf-8"
        # A declaration that reads as ASCII is not in UTF-16, whatever it says.
        if encoding.startswith(("utf-16", "utf-32")) and b"\0" not in first:
            encoding = "utf-8"
        return codecs.iterdecode(chain([first], pieces), encoding, "replace")

    def _bytes(self) -> Iterator[bytes]:
        room = MAX_SIZE
        try:
            for piece in unpack(self._body):
                yield piece[:room]
                room -= len(piece)
                if room < 0:
                    self._warn(f"is larger than {MAX_SIZE >> 20} MiB: the rest is not read")
                    return
        except BrokenGzip as error:
            self._warn(f"is damaged gzip: {printable(str(error))}")
        else:
            self.is_whole = True
