"""`scrapy robots sitemap`: the URLs in a site's sitemaps."""

import argparse
import sys
from pathlib import Path

from ...formats.sitemap.entry import SitemapEntry
from ...formats.sitemap.reader import read_batches
from ...formats.urls import path_of
from ..fetching.route import Route
from ..sitemaps.options import Options, read_since
from ..sitemaps.reach import Reach
from ..sitemaps.walk import Walk
from .output import ERROR, OK, complain, say, say_json
from .source import is_file, site_origin


async def list_sitemap(reach: Reach, arguments: list[str], opts: argparse.Namespace) -> int:
    # Imported late, as the other jobs load this module too.
    from tqdm import tqdm

    site, since = arguments[0], read_since(opts.since, "--since")
    if is_file(site):
        for batch in read_batches(Path(site).read_bytes(), ""):
            _say_entries(
                [each for each in batch if not (since and each.is_older_than(since))], opts
            )
        return OK
    origin = site_origin(site)
    is_sitemap = "://" in site and path_of(site) != path_of("/")
    options = Options(urls=(site,) if is_sitemap else (), since=since)
    walk = Walk(
        reach,
        options,
        origin,
        Route(meta={}, headers={}),
        set(),
        set(),
        is_start_site=not is_sitemap,
    )
    count = 0
    # `disable=None` shows the bar only on a terminal.
    with tqdm(unit=" URLs", disable=None, leave=False) as progress:
        async for pages in walk.pages():
            with progress.external_write_mode():
                _say_entries([entry for _, entry in pages], opts)
                sys.stdout.flush()
            count += len(pages)
            progress.update(len(pages))
    if not count:
        complain(f"no URLs from {origin.url}: {walk.explain_nothing()}")
    return ERROR if walk.faults else OK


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
