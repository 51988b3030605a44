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
from .sitemap_files import KINDS, generated

with warnings.catch_warnings(action="ignore"):
    from scrapy.utils.sitemap import Sitemap

URL = "https://site.test/sitemap.xml"
PLAIN = "<lastmod>2026-05-01T10:00:00+00:00</lastmod>"
PLAIN += "<changefreq>daily</changefreq><priority>0.5</priority>"


def sitemap(base, count, more):
    return urlset(
        *((f"{base}/products/some-product-name-{n}", more) for n in range(count))
    ).encode()


def urls_alone(body):
    return sum(1 for _ in read_sitemap(body, URL))


def every_field(body):
    """Scrapy gives the raw text of fields and alternates. We add images, videos and news."""
    count = 0
    for entry in read_sitemap(body, URL):
        _ = entry.fields, entry.alternates, entry.images, entry.videos, entry.news
        count += 1
    return count


def with_scrapy(body):
    return sum(1 for _ in Sitemap(body))


def with_usp(body):
    return sum(1 for _ in sitemap_from_str(body.decode()).all_pages())


def reading():
    logging.getLogger("scrapy_robots_ext").setLevel(logging.ERROR)
    header("Read", "Scrapy", "Ours, URLs alone", "Ours, every field", "Target")
    files = [(100, kind, 0) for kind in ("plain", "shop")]
    files += [(10_000, kind, 0) for kind in KINDS]
    files += [(10_000, "plain", 0.01), (10_000, "shop", 0.01), (10_000, "shop", 0.2)]
    for count, kind, damaged in files:
        body = generated(kind, count, damaged)
        # A peer that gave up early would look quick.
        assert min(urls_alone(body), with_scrapy(body)) >= count * (1 - damaged)
        works = (partial(read, body) for read in (with_scrapy, urls_alone, every_field))
        peer, urls, fields = best_times(*works, repeat=5 if count > 100 else 50)
        row(
            f"{count:,} entries, {kind}" + (f", {damaged:.0%} damaged" if damaged else ""),
            ms(peer),
            *(f"{ms(us)} ({peer / us:.1f}x)" for us in (urls, fields)),
            target("2x, 1.8x", peer / urls >= 2 and peer / fields >= 1.8),
        )


def against_usp():
    logging.getLogger("usp").setLevel(logging.ERROR)
    header("Read every field", "ultimate-sitemap-parser", "Ours")
    for kind in ("plain", "shop"):
        body = generated(kind, 10_000)
        peer, us = best_times(partial(with_usp, body), partial(every_field, body), repeat=3)
        row(f"10,000 entries, {kind}", ms(peer), f"{ms(us)} ({peer / us:.1f}x)")


def growth():
    header("Read every field", "1,500", "15,000", "Growth", "Target")
    video = "<v:video><v:title>Film</v:title><v:tag>a</v:tag><v:tag>b</v:tag></v:video>"
    for title, build in {
        "Links on an HTML page": lambda n: "<html>" + '<p><a href="b/c">d</a>' * n,
        "Links in unclosed tags": lambda n: "<html>" + "<b><a href=b>c</a></i>" * n,
        "Links, each after a `<base>`": lambda n: "<html>" + '<base href="a/"><a href="b">' * n,
        "Links after one long `<base>`": lambda n: f'<base href="{"a/" * n}">' + "<a href=b>" * n,
        "Videos in one entry": lambda n: urlset(("/a", video * n)),
        "Tags in one video": lambda n: urlset(("/a", f"<video>{'<tag>word</tag>' * n}</video>")),
        "URLs in one entry": lambda n: urlset(("/a", "<loc>/b</loc><image/>" * n)),
        "Unclosed tags in one entry": lambda n: urlset(("/a", "<b>c</d>" * n)),
        "Entries with unclosed CDATA": lambda n: urlset(*[("/a", "<b><![CDATA[c</b>")] * n),
    }.items():
        works = (partial(every_field, build(count).encode()) for count in (1500, 15_000))
        small, large = best_times(*works, repeat=3)
        ratio = large / small
        row(title, ms(small), ms(large), f"{ratio:.0f}x", target("under 20x", ratio < 20))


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
    against_usp()
    growth()
    seeding()
