"""Turns entries into URLs, through `sitemap_filter` and `sitemap_alternate_links`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...formats.sitemap.entry import SitemapEntry
from .options import Filter, Options

_BATCH = 200

# A URL that an entry stands for: its own, or an alternate's.
Page = tuple[str, SitemapEntry]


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
    entries: list[SitemapEntry] = []
    for batch in batches:
        for entry in batch:
            entry.details()
        entries += batch
        yield []
    kept = _apply(options.filter, entries, options.alternate_links)
    while pages := list(islice(kept, _BATCH)):
        yield pages


def _apply(entry_filter: Filter, entries: list[SitemapEntry], alternates: bool) -> Iterator[Page]:
    """Run a filter written for `SitemapSpider`, which takes and gives dicts of raw strings."""
    by_loc = {entry.loc: entry for entry in entries}

    def as_dict(entry: SitemapEntry) -> dict[str, Any]:
        links = {"alternate": [each.href for each in entry.alternates]} if entry.alternates else {}
        return _RawEntry(entry, entry.fields | {"loc": entry.loc} | links)

    for raw in entry_filter(map(as_dict, entries)):
        entry = raw.entry if isinstance(raw, _RawEntry) else by_loc.get(raw["loc"])
        entry = entry or SitemapEntry(raw["loc"], entries[0].is_sitemap if entries else False)
        yield raw["loc"], entry
        if alternates:
            yield from ((url, entry) for url in raw.get("alternate", ()))


class _RawEntry(dict[str, Any]):
    """Remembers its entry, whatever the filter does to `loc`."""

    def __init__(self, entry: SitemapEntry, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.entry = entry
