"""Seeding many sites at once, each with a full sitemap of 50,000 entries."""

import gzip
from urllib.parse import urlsplit

from tests.support.content import robots, urlset
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, crawl, header, row, target

DATE = "<lastmod>2026-05-01T10:00:00+00:00</lastmod>"


def serve(web, delay, is_packed, latency):
    """Return a proxy that plays every site. All but the host is built once."""
    template = urlset(*((f"HOST/products/name-{n}", DATE) for n in range(50_000)))
    # One packed file serves all, as its URLs are relative.
    packed = gzip.compress(template.replace("HOST", "").encode())

    def sitemap(hit):
        base = hit.target.removesuffix(hit.path)
        return Reply(packed if is_packed else template.replace("HOST", base), delay=latency)

    def rules(hit):
        return robots(f"Crawl-delay: {delay}", f"Sitemap: http://{hit.headers['host']}/map.xml")

    return web.site(rules, {"/map.xml": sitemap})


def measure(name, sites, seconds, *, delay=0, is_packed=False, latency=0.0):
    is_ours = name == "Ours"
    with Web() as web:
        proxy = serve(web, delay, is_packed, latency)
        result = crawl(
            OURS if is_ours else STOCK,
            spider="seeded" if is_ours else "sitemaps",
            sitemap_urls=[f"http://h{number}.test/robots.txt" for number in range(sites)],
            proxy=proxy.url,
            seconds=seconds,
        )
    first = {}
    for url, at in zip(result["pages"], result["times"], strict=True):
        first.setdefault(urlsplit(url).hostname, at)
    kind = [f"{sites:,} sites", "gzipped" if is_packed else "plain"]
    kind += [f"`Crawl-delay: {delay}`"] * bool(delay) + [f"{latency:g} s to answer"] * bool(latency)
    peak = result["peak_mb"]
    row(
        f"{name}, {', '.join(kind)}",
        f"{len(result['pages']):,} in {seconds} s",
        f"{len(first):,} after {max(first.values(), default=seconds):.0f} s",
        f"{sum(hit.path == '/map.xml' for hit in proxy.hits):,}",
        f"{peak:,.0f} MB",
        target("250 MB, every site", peak <= 250 and len(first) == sites) if is_ours else "",
    )


def run(options):
    header("Seeding", "Pages", "Sites with a page", "Sitemap requests", "Peak memory", "Target")
    measure("Ours", 300, 45)
    measure("`SitemapSpider`", 300, 45)
    measure("Ours", 300, 30, delay=5)
    measure("Ours", 300, 40, latency=2)
    measure("Ours", 3000, 180, delay=30, is_packed=True)
