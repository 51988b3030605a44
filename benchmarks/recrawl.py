"""A second run over a site that is far larger than those of the ordinary web."""

import gzip
import tempfile
import time
from contextlib import closing
from pathlib import Path

from scrapy_robots_ext.recrawl.database import sitemap_number
from scrapy_robots_ext.recrawl.file import open_history
from tests.support.content import index, robots, urlset
from tests.support.server import Reply, Web

from .measure import OURS, crawl, header, row, target

IN_EACH_SITEMAP = 50_000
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
    result = crawl(settings, spider="Seeded", sitemap_urls=[f"{site.url}/robots.txt"], **arguments)
    asked = [path for path in site.paths if path.startswith("/shop/")]
    return asked, time.monotonic() - started, result["peak_mb"]


def as_if_crawled(path, site, count):
    """Copy the row that a real run wrote for one page to all, as crawling them takes hours."""
    db = open_history(path)
    [(first,)] = db.execute("SELECT url FROM pages")
    columns = [name for _, name, *_ in db.execute("PRAGMA table_info(pages)")]
    values = ", ".join({"url": ":url", "body": "random()"}.get(name, name) for name in columns)
    copies = (
        f"INSERT INTO pages SELECT {values} FROM pages WHERE spider = 'pages' AND url = :first",
        "INSERT INTO listings SELECT id, :url, :sitemap, NULL FROM scopes",
    )
    with closing(db), db:
        db.execute("BEGIN")
        for number in range(1, count):
            sitemap = sitemap_number(f"{site.url}/{number - number % IN_EACH_SITEMAP}.xml.gz")
            page = {"url": site.url + path_of(number), "first": first, "sitemap": sitemap}
            for statement in copies:
                db.execute(statement, page)


def nothing_changed(counts=(50_000, 500_000)):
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


PARTS = [nothing_changed]
