"""Tells a sitemap's form from its content, and hands it to that form's reader."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from w3lib.encoding import html_body_declared_encoding, read_bom

from ...logs import logger
from ..text import printable
from ..unpack import BrokenGzip, unpack
from .entry import SitemapEntry
from .links import read_html, read_lines
from .repair import MAX_ENTRY, Faults
from .xml import FORMS, read_xml

MAX_SIZE = 100 * 1024 * 1024
# How far into a file its form is looked for: notices and style sheets may come first.
_HEAD = 64 * 1024
# A comment, the root element, or else the first entry of a file whose root is damaged.
_COMMENT_OR_ROOT = re.compile(
    rf"<(?:!--(?:[^<-]++|-(?!->)|<(?!!--))*+-->|(?:[\w.-]++:)?({'|'.join(FORMS)})[\s>/]"
    r"|(url|sitemap)>\s*+<loc>)"
)
_ROOT_OF = {"url": "urlset", "sitemap": "sitemapindex"}
_HTML = re.compile(r"<(?:!doctype html|html|body|a\s)", re.IGNORECASE)

Body = bytes | str | IO[bytes]


def read_sitemap(body: Body, url: str) -> Iterator[SitemapEntry]:
    """Lazily yield the entries of the sitemap found at the URL. Faults are logged, not raised."""
    return chain.from_iterable(read_batches(body, url))


def read_batches(body: Body, url: str) -> Iterator[list[SitemapEntry]]:
    return SitemapReader(body, url).batches()


def is_well_formed(body: Body, url: str) -> bool:
    """Tell whether it is a URL set or an index that has entries and no fault."""
    reader, has_entries = SitemapReader(body, url, html=False, is_guess=True), False
    for batch in reader.batches():
        if reader.form not in (None, *_ROOT_OF.values()) or reader.faults != Faults():
            return False
        has_entries = has_entries or bool(batch)
    return has_entries and reader.is_complete


class SitemapReader:
    """Reads one sitemap, once. With `html=False`, an HTML page gives nothing.

    With `is_guess`, the faults of a file without entries are not logged.
    `is_cut` says that the body is known to lack its end, which a text file cannot show.
    """

    def __init__(
        self,
        body: Body,
        url: str,
        *,
        html: bool = True,
        is_guess: bool = False,
        is_cut: bool = False,
    ) -> None:
        # The root element's name, "text" or "html". None until it is known, and for an empty file.
        self.form: str | None = None
        self.faults = Faults(cut_short="broke off while it was sent" if is_cut else None)
        # The mark outranks an encoding that the text declares.
        self._body = body.encode("utf-8-sig", "replace") if isinstance(body, str) else body
        self._url = url
        self._reads_html = html
        self._is_guess = is_guess
        self._is_finished = False

    @property
    def is_complete(self) -> bool:
        """True when all was read without a fault, so that a URL which did not come is not listed.

        Never for HTML, since an error page looks just like a page of links.
        """
        return self._is_finished and self.form not in (None, "html") and self.faults == Faults()

    def batches(self) -> Iterator[list[SitemapEntry]]:
        """Yield entries in batches, empty ones too, each for a small and bounded amount of work."""
        pieces = self._text()
        head = ""
        for piece in pieces:
            head = (head + piece).lstrip("\ufeff \t\r\n")
            if len(head) >= _HEAD:
                break
            yield []
        batches = self._read(head, pieces)
        del head
        has_entries = False
        for batch in batches:
            has_entries = has_entries or bool(batch)
            yield batch
        self._is_finished = True
        # A site that answers every guess with "Not found" has no sitemap, not a faulty one.
        if has_entries or not self._is_guess:
            self._log_faults()

    def _read(self, head: str, rest: Iterator[str]) -> Iterator[list[SitemapEntry]]:
        if root := next((each for each in _COMMENT_OR_ROOT.finditer(head) if each.lastindex), None):
            self.form = root[1] or _ROOT_OF[root[2]]
            return read_xml(head[root.start() :], rest, self.form, self._url, self.faults)
        pieces = chain([head], rest)
        if _HTML.search(head):
            self.form = "html"
            return read_html(pieces, self._url, self.faults) if self._reads_html else iter(())
        self.form = "text" if head else None
        return read_lines(pieces, self._url, self.faults)

    def _text(self) -> Iterator[str]:
        pieces = self._bytes()
        first = next(pieces, b"")
        encoding = read_bom(first)[0] or html_body_declared_encoding(first.lstrip()) or "utf-8"
        # A declaration that reads as ASCII is not in UTF-16, whatever it says.
        if encoding.startswith(("utf-16", "utf-32")) and b"\0" not in first[:100]:
            encoding = "utf-8"
        return codecs.iterdecode(chain([first], pieces), encoding, "replace")

    def _bytes(self) -> Iterator[bytes]:
        room = MAX_SIZE
        try:
            for piece in unpack(self._body):
                yield piece[:room]
                room -= len(piece)
                if room < 0:
                    self.faults.cut_short = f"is larger than {MAX_SIZE >> 20} MiB"
                    return
        except BrokenGzip as error:
            self.faults.cut_short = f"is damaged gzip ({printable(str(error))})"

    def _log_faults(self) -> None:
        faults, url = self.faults, printable(self._url)
        if self.form is None:
            logger.warning("The sitemap %s is empty.", url)
        if faults.cut_short:
            logger.warning(
                "The sitemap %s %s. The whole entries before that point are used.",
                *(url, faults.cut_short),
            )
        if faults.first_damaged:
            logger.warning(
                "The sitemap %s has faulty XML in %d of its entries, first at %s. "
                "Their URLs are used, but their other fields may be incomplete.",
                *(url, faults.damaged, printable(faults.first_damaged[:300])),
            )
        if faults.stray:
            logger.warning(
                "The sitemap %s has stray text or broken tags between its entries. "
                "Places that were skipped: %d.",
                *(url, faults.stray),
            )
        if faults.dropped:
            logger.warning(
                "The sitemap %s has entries that could not be read: %d. Their URL is missing, "
                "malformed or not in the file's encoding, or they are larger than %d MiB.",
                *(url, faults.dropped, MAX_ENTRY >> 20),
            )
