"""Turns entries into URLs, through `sitemap_filter` and `sitemap_alternate_links`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..formats.sitemap.entry import SitemapEntry
from .hooks import Page
from .options import Filter, Options

_BATCH = 200


class RawEntry(dict[str, Any]):
    """What `SitemapSpider` gives a filter. It knows its entry, whatever is done to `loc`."""

    __slots__ = ("entry",)

    def __init__(self, entry: SitemapEntry) -> None:
        super().__init__(entry.fields, loc=entry.loc)
        if entry.alternates:
            self["alternate"] = [each.href for each in entry.alternates]
        self.entry = entry


def unfiltered(entries: list[SitemapEntry], options: Options) -> list[Page]:
    pages = [(entry.loc, entry) for entry in entries]
    if options.alternate_links:
        pages += [(each.href, entry) for entry in entries for each in entry.alternates]
    return pages


def filtered(entries: list[RawEntry], options: Options) -> Iterator[list[Page]]:
    """Yield in batches what the filter keeps of a whole sitemap.

    All is parsed first: a filter may skip any stretch, and parsing that would hold the event loop.
    """
    if options.filter:
        kept = _apply(options.filter, entries, options.alternate_links)
        while pages := list(islice(kept, _BATCH)):
            yield pages


def _apply(entry_filter: Filter, entries: list[RawEntry], alternates: bool) -> Iterator[Page]:
    by_loc = {raw["loc"]: raw.entry for raw in entries}
    is_index = bool(entries) and entries[0].entry.is_sitemap
    for raw in entry_filter(iter(entries)):
        entry = raw.entry if isinstance(raw, RawEntry) else by_loc.get(raw["loc"])
        entry = entry or SitemapEntry(raw["loc"], is_index)
        yield raw["loc"], entry
        if alternates:
            yield from ((url, entry) for url in raw.get("alternate", ()))
