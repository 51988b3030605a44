"""A site that is crawled again and again with one history."""

import time
from collections import Counter

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import page, urlset
from ..support.crawling import Recorder, crawl
from ..support.server import Reply


def dated(path, day):
    return path, f"<lastmod>{day if isinstance(day, str) else f'2026-05-{day:02}'}</lastmod>"


class Shop(SitemapSeedMixin, Recorder):
    def parse(self, response):
        for output in super().parse(response):
            yield output | {"text": response.text} if isinstance(output, dict) else output


class Runs:
    """Each page has a body of its own, which changes with `edit`."""

    def __init__(self, web, tmp_path):
        self.site, self.path = web.site(), tmp_path / "history" / "shop.sqlite"
        self.site.default = self.serve
        self.versions = Counter()
        self.has_etags = False
        # The history's clock.
        self.now = None

    def time(self):
        return self.now or time.time()

    def body(self, path):
        return page(f"<p>{path} in version {self.versions[path]}</p>")

    def serve(self, hit):
        if hit.path.endswith(".xml"):
            return Reply(status=404)
        etag = f'"{self.versions[hit.path]}"'
        if self.has_etags and hit.headers.get("if-none-match") == etag:
            return Reply(b"", 304)
        return Reply(self.body(hit.path), headers={"ETag": etag} if self.has_etags else {})

    def edit(self, *paths):
        self.versions.update(paths)

    def remove(self, *paths):
        self.site.routes |= dict.fromkeys(paths, Reply(status=404))

    def list(self, *entries):
        self.site.routes["/sitemap.xml"] = urlset(*entries)

    def run(self, spider=Shop, arguments=(), start="/", **settings):
        """Return the pages that were asked for, but for the start page."""
        self.site.hits.clear()
        arguments = {"sitemap_history": self.path, **dict(arguments)}
        self.result = crawl([self.site.url + start], spider, arguments, **settings)
        return [path for path in self.site.paths if path != start and not path.endswith(".xml")]

    def counts(self, *names):
        names = names or ("new", "changed", "unchanged", "gone")
        return [self.result.stats[f"robots/history/{name}"] for name in names]

    def _paths(self, urls):
        return sorted(url.removeprefix(self.site.url) for url in urls)

    @property
    def parsed(self):
        return [path for path in self._paths(self.result.spider.metas) if path != "/"]

    @property
    def gone(self):
        return self._paths(self.result.spider.sitemap_gone)

    @property
    def unlisted(self):
        return self._paths(self.result.spider.sitemap_unlisted)
