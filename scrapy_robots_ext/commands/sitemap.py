"""`scrapy robots sitemap`: the URLs in a site's sitemaps."""

import argparse
import sys
from pathlib import Path

from scrapy.crawler import Crawler

from ..formats.sitemap.entry import SitemapEntry
from ..formats.sitemap.reader import read_batches
from ..formats.urls import path_of
from ..sitemaps.hooks import ListedPage
from ..sitemaps.listing import SitemapListing
from ..sitemaps.options import SitemapOptions, read_since
from .output import ERROR, OK, complain, say, say_json
from .site_files import is_file, site_origin


async def list_sitemap(crawler: Crawler, arguments: list[str], opts: argparse.Namespace) -> int:
    # Imported late, as the other subcommands load this module too.
    from tqdm import tqdm

    site, since = arguments[0], read_since(opts.since, "--since")
    if is_file(site):
        for batch in read_batches(Path(site).read_bytes(), ""):
            _say_entries(
                [each for each in batch if not (since and each.is_older_than(since))], opts
            )
        return OK
    origin = site_origin(site)
    url = site if "://" in site else origin.url
    is_sitemap = path_of(url) != path_of("/")
    options = SitemapOptions(urls=(url,) if is_sitemap else (), since=since)
    count = 0
    # `disable=None` shows the bar only on a terminal.
    with tqdm(unit=" URLs", disable=None, leave=False) as progress:

        async def say_pages(pages: list[ListedPage]) -> None:
            nonlocal count
            with progress.external_write_mode():
                _say_entries([entry for _, entry in pages], opts)
                sys.stdout.flush()
            count += len(pages)
            progress.update(len(pages))

        listing = SitemapListing(crawler, url, options, say_pages)
        await listing.run()
    if not count:
        complain(f"no URLs from {origin.url}: {listing.explain_nothing()}")
    return ERROR if listing.has_faults else OK


def _say_entries(entries: list[SitemapEntry], opts: argparse.Namespace) -> None:
    if not opts.json:
        say(*(entry.loc for entry in entries))
        return
    for entry in entries:
        lastmod = entry.lastmod
        say_json(
            {
                "loc": entry.loc,
                "lastmod": lastmod and lastmod.isoformat(),
                "changefreq": entry.changefreq,
                "priority": entry.priority,
            }
        )
