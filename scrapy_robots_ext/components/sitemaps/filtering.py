"""Turns entries into URLs, through `sitemap_filter` and `sitemap_alternate_links`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...formats.sitemap.entry import SitemapEntry
from .options import Filter, Options

_BATCH = 200

# A URL that an entry stands for: its own, or an alternate's.
Page = tuple[str, SitemapEntry]


class _RawEntry(dict[str, Any]):
    """What `SitemapSpider` gives a filter. It knows its entry, whatever is done to `loc`."""

    __slots__ = ("entry",)

    def __init__(self, entry: SitemapEntry) -> None:
        super().__init__(entry.fields, loc=entry.loc)
        if entry.alternates:
            self["alternate"] = [each.href for each in entry.alternates]
        self.entry = entry


def listed_urls(batches: Iterator[list[SitemapEntry]], options: Options) -> Iterator[list[Page]]:
    if options.filter is None:
        for batch in batches:
            pages = [(entry.loc, entry) for entry in batch]
            if options.alternate_links:
                pages += [(each.href, entry) for entry in batch for each in entry.alternates]
            yield pages
        return
    # A filter sees a whole sitemap in one call and may skip any stretch of it. So all is
    # parsed first, as parsing inside that call would hold the event loop.
    entries: list[_RawEntry] = []
    for batch in batches:
        entries += map(_RawEntry, batch)
        yield []
    kept = _apply(options.filter, entries, options.alternate_links)
    while pages := list(islice(kept, _BATCH)):
        yield pages


def _apply(entry_filter: Filter, entries: list[_RawEntry], alternates: bool) -> Iterator[Page]:
    by_loc = {raw["loc"]: raw.entry for raw in entries}
    is_index = bool(entries) and entries[0].entry.is_sitemap
    for raw in entry_filter(iter(entries)):
        entry = raw.entry if isinstance(raw, _RawEntry) else by_loc.get(raw["loc"])
        entry = entry or SitemapEntry(raw["loc"], is_index)
        yield raw["loc"], entry
        if alternates:
            yield from ((url, entry) for url in raw.get("alternate", ()))
