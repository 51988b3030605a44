"""A second run over a site, beside SitemapSpider with scrapy-deltafetch and with the HTTP cache."""

import gzip
import tempfile
import time
from pathlib import Path

from scrapy_robots_ext.recrawl.file import open_history
from scrapy_robots_ext.recrawl.ledger import HistoryDatabase
from tests.support.content import index, robots, urlset
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, crawl, header, row, target

PAGES, FIRST_RUN_PAGES, IN_EACH_SITEMAP = 50_000, 5000, 50_000
OLD, NEW = "2026-05-01T08:00:00+00:00", "2026-05-02T08:00:00+00:00"


def path_of(number):
    # Not in the order of the history's index, as on a real site.
    return f"/shop/product-{number * 7919 % 10_000_019}-in-blue.html"


def shop(web, count):
    """Return a site whose pages honour If-None-Match, and a function that changes some."""
    site, changed = web.site(), set()

    def reply(hit):
        version = NEW if hit.path in changed else OLD
        is_same = hit.headers.get("if-none-match") == version
        return Reply(b"", 304) if is_same else Reply(headers={"ETag": version})

    def publish(paths=()):
        changed.update(paths)
        names = {f"/{start}.xml.gz": start for start in range(0, count, IN_EACH_SITEMAP)}
        for name, start in names.items():
            paths = map(path_of, range(start, min(count, start + IN_EACH_SITEMAP)))
            dates = ((site.url + at, NEW if at in changed else OLD) for at in paths)
            body = urlset(*((url, f"<lastmod>{date}</lastmod>") for url, date in dates))
            site.routes[name] = gzip.compress(body.encode(), 1)
        site.routes["/index.xml"] = index(*(site.url + name for name in names))

    site.default, site.routes["/robots.txt"] = reply, robots(f"Sitemap: {site.url}/index.xml")
    publish()
    return site, publish


def visit(site, settings, **arguments):
    site.hits.clear()
    started = time.monotonic()
    spider = "recrawled" if "ADDONS" in settings else "listed"
    result = crawl(settings, spider=spider, sitemap_urls=[f"{site.url}/robots.txt"], **arguments)
    asked = [path for path in site.paths if path.startswith("/shop/")]
    return asked, time.monotonic() - started, result["peak_mb"]


def crawlers(folder):
    delta = {
        "SPIDER_MIDDLEWARES": {"benchmarks.deltafetch.DeltaFetch": 100},
        "DELTAFETCH_ENABLED": 1,
    }
    cache = {
        "HTTPCACHE_ENABLED": 1,
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
        "HTTPCACHE_DIR": f"{folder}/cache",
    }
    return {
        "scrapy-deltafetch": (STOCK | delta | {"DELTAFETCH_DIR": f"{folder}/delta"}, {}),
        "The RFC 2616 HTTP cache": (STOCK | cache, {}),
        "Ours": (OURS, {"sitemap_history": f"{folder}/history.sqlite"}),
    }


def one_percent(count=PAGES):
    changed = {path_of(number) for number in range(0, count, 100)}
    titles = "Changed pages fetched", "Other pages asked for", "Time", "Target"
    header(f"Second run, {count:,} pages, {len(changed)} changed", *titles)
    with tempfile.TemporaryDirectory() as folder:
        for name, (settings, arguments) in crawlers(folder).items():
            with Web() as web:
                site, publish = shop(web, count)
                visit(site, settings, **arguments)
                publish(changed)
                asked, took, _ = visit(site, settings, **arguments)
            found, others = len(changed.intersection(asked)), len(set(asked) - changed)
            is_met = found == len(asked) == len(changed)
            aim = target("all, and no other", is_met) if name == "Ours" else ""
            row(name, found, f"{others:,}", f"{took:.1f} s", aim)


def as_if_crawled(path, site, count):
    """Copy the row that a real run wrote for one page to all, as crawling them takes hours."""
    db = open_history(path)
    way, scope = db.execute("SELECT way, name FROM visits, scopes").fetchone()
    ledger = HistoryDatabase(db, "recrawled")
    urls = [site.url + path_of(number) for number in range(count)]
    ledger.keep_in_scope(scope, urls)
    for url in urls:
        ledger.note_asked(url, way, is_seed=True, recipe=None)
        ledger.note_handled(url, way, OLD, (OLD, None), set(), is_pinned=False)
    ledger.save(time.time(), 0)
    ledger.close()


def nothing_changed(counts=(500_000, 5_000_000)):
    header("Nothing changed", "Pages asked for", "Time", "Memory", "Target")
    for count in counts:
        with Web() as web, tempfile.TemporaryDirectory() as folder:
            site, _ = shop(web, count)
            path, whole = Path(folder, "history.sqlite"), site.routes["/index.xml"]
            site.routes["/index.xml"] = urlset((path_of(0), f"<lastmod>{OLD}</lastmod>"))
            visit(site, OURS, sitemap_history=str(path))
            as_if_crawled(path, site, count)
            site.routes["/index.xml"] = whole
            asked, took, memory = visit(site, OURS, sitemap_history=str(path))
        aim = target("150 MB", memory <= 150)
        aim += "" if count > 500_000 else f", {target('15 s', took <= 15)}"
        row(f"{count:,} pages", len(asked), f"{took:.1f} s", f"{memory:.0f} MB", aim)


def first_run(count=FIRST_RUN_PAGES, rounds=5):
    header("First run", "Without a history", "With one", "Ratio", "Target")
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        site, _ = shop(web, count)
        times = [
            [visit(site, OURS, sitemap_history=path)[1] for path in (None, f"{folder}/{number}")]
            for number in range(rounds)
        ]
    plain, ours = (sum(each) / rounds for each in zip(*times, strict=True))
    ratio = ours / plain
    cells = f"{plain:.1f} s", f"{ours:.1f} s", f"{ratio:.2f}", target("1.10", ratio <= 1.1)
    row(f"{count:,} pages, means of {rounds}", *cells)


def run(options):
    one_percent()
    nothing_changed()
    first_run()
