"""Reading sitemaps, and seeding a crawl from large ones."""

import gzip
import logging
import warnings
from functools import partial

from usp.tree import sitemap_from_str

from scrapy_robots_ext import read_sitemap
from tests.support.content import index, robots, urlset
from tests.support.server import Web

from .measure import OURS, STOCK, best_times, crawl, header, ms, row, target

with warnings.catch_warnings(action="ignore"):
    from scrapy.utils.sitemap import Sitemap

PLAIN = "<lastmod>2026-05-01T10:00:00+00:00</lastmod>"
PLAIN += "<changefreq>daily</changefreq><priority>0.5</priority>"
RICH = (
    PLAIN
    + '<xhtml:link rel="alternate" hreflang="de" href="https://site.test/de/page"/>'
    + '<xhtml:link rel="alternate" hreflang="fr" href="https://site.test/fr/page"/>'
    + "<image:image><image:loc>https://site.test/a.jpg</image:loc>"
    + "<image:title>A</image:title></image:image>"
)
NAMESPACES = (
    'xmlns:xhtml="http://www.w3.org/1999/xhtml" '
    'xmlns:image="http://www.google.com/schemas/sitemap-image/1.1"'
)


def sitemap(base, count, more):
    text = urlset(*((f"{base}/products/some-product-name-{n}", more) for n in range(count)))
    return text.replace("<urlset", f"<urlset {NAMESPACES}").encode()


def count_all(read, body, expected):
    assert sum(1 for _ in read(body)) == expected


def reading():
    logging.getLogger("usp").setLevel(logging.ERROR)
    readers = [
        lambda body: read_sitemap(body, "https://site.test/sitemap.xml"),
        Sitemap,
        lambda body: sitemap_from_str(body.decode()).all_pages(),
    ]
    readers.append(lambda body: (entry.fields for entry in readers[0](body)))
    peers = "Scrapy", "ultimate-sitemap-parser"
    header("Read", "Ours", *peers, "Against Scrapy", "Target", "Ours, using every field")
    for count in (100, 50_000):
        for title, more in (("plain", PLAIN), ("with images and alternates", RICH)):
            body = sitemap("https://site.test", count, more)
            works = (partial(count_all, read, body, count) for read in readers)
            us, peer, usp, whole = best_times(*works, repeat=3 if count > 100 else 50)
            ratio = f"{peer / us:.1f}x", target("2x", peer / us >= 2)
            every_field = f"{ms(whole)} ({peer / whole:.1f}x)"
            row(f"{count:,} entries, {title}", ms(us), ms(peer), ms(usp), *ratio, every_field)


def seeding():
    header("Until 1,000 pages", "First page", "All", "Peak memory", "Longest stall", "Target")
    for name, children, packed in [
        *(("Ours", children, packed) for children in (10, 100) for packed in (True, False)),
        ("`SitemapSpider`", 10, True),
    ]:
        with Web() as web:
            site = web.site()
            names = [f"/{child}.xml{'.gz' * packed}" for child in range(children)]
            site.routes["/robots.txt"] = robots(f"Sitemap: {site.url}/index.xml")
            site.routes["/index.xml"] = index(*(site.url + name for name in names))
            template = sitemap(f"{site.url}/CHILD", 50_000, PLAIN)
            for child, path in enumerate(names):
                # Only ten are built: a lazy crawl never asks for more.
                if child < 10:
                    body = template.replace(b"CHILD", b"%d" % child)
                    body = gzip.compress(body, 1) if packed else body
                site.routes[path] = body
            stop = {"CLOSESPIDER_PAGECOUNT": 1015}
            if name == "Ours":
                result = crawl(
                    OURS | stop, spider="seeded", sitemap_urls=[f"{site.url}/robots.txt"]
                )
            else:
                result = crawl(
                    STOCK | stop, spider="sitemaps", sitemap_urls=[f"{site.url}/robots.txt"]
                )
        first, peak = result["times"][0], result["peak_mb"]
        row(
            f"{name}, {children} x 50,000 URLs, {'gzipped' if packed else 'plain'}",
            *(f"{first:.2f} s", f"{result['times'][999]:.1f} s", f"{peak:,.0f} MB"),
            ms(result["longest_stall"]),
            target("2 s, 150 MB", first <= 2 and peak < 150) if name == "Ours" else "",
        )


def run(options):
    reading()
    seeding()
