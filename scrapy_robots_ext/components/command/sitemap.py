"""`scrapy robots sitemap`: the URLs in a site's sitemaps."""

import argparse
import sys
from pathlib import Path

from ...formats.sitemap.entry import SitemapEntry
from ...formats.sitemap.reader import read_sitemap
from ...formats.urls import path_of
from ..crawl.identity import Route
from ..crawl.state import CrawlState
from ..sitemaps.options import Options, read_since
from ..sitemaps.walk import Walk
from .output import ERROR, OK, complain, say, say_json
from .source import is_file, site_origin


async def list_sitemap(state: CrawlState, arguments: list[str], opts: argparse.Namespace) -> int:
    # Imported late, as every `scrapy` command loads this module.
    from tqdm import tqdm

    site, since = arguments[0], read_since(opts.since, "--since")
    if is_file(site):
        for entry in read_sitemap(Path(site).read_bytes(), ""):
            if not (since and entry.is_older_than(since)):
                _say_entry(entry, opts)
        return OK
    origin = site_origin(site)
    is_sitemap = "://" in site and path_of(site) != path_of("/")
    options = Options(urls=(site,) if is_sitemap else (), since=since)
    walk = Walk(state, options, origin, Route(meta={}, headers={}), set(), set())
    walk.is_start_site = not is_sitemap
    count = 0
    # `disable=None` shows the bar only on a terminal.
    with tqdm(unit=" URLs", disable=None, leave=False) as progress:
        async for pages in walk.pages():
            with progress.external_write_mode():
                for _, entry in pages:
                    _say_entry(entry, opts)
                sys.stdout.flush()
            count += len(pages)
            progress.update(len(pages))
    if not count:
        complain(f"no URLs from {origin.url}: {walk.explain_nothing()}")
    return ERROR if walk.faults else OK


def _say_entry(entry: SitemapEntry, opts: argparse.Namespace) -> None:
    if not opts.json:
        say(entry.loc)
        return
    lastmod = entry.lastmod
    say_json(
        {
            "loc": entry.loc,
            "lastmod": lastmod and lastmod.isoformat(),
            "changefreq": entry.changefreq,
            "priority": entry.priority,
        }
    )
