"""Recrawls fetch only what changed, and never miss it."""

import logging
import random
import sqlite3
import time
from collections import Counter

import pytest
from scrapy import Request
from scrapy.exceptions import DropItem
from scrapy.exporters import JsonItemExporter
from scrapy.linkextractors import LinkExtractor
from scrapy.settings import default_settings
from scrapy.spiders import CrawlSpider, Rule

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import closed_hours, index, page, robots, urlset
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply, in_turn, redirect


def dated(path, day):
    return path, f"<lastmod>{day if isinstance(day, str) else f'2026-05-{day:02}'}</lastmod>"


class Shop(SitemapSeedMixin, Recorder):
    def closed(self, reason):
        self.gone = self.sitemap_gone


class Runs:
    def __init__(self, web, tmp_path):
        self.site, self.path = web.site(), tmp_path / "history" / "shop.sqlite"

    def list(self, *entries):
        self.site.routes["/sitemap.xml"] = urlset(*entries)

    def run(self, spider=Shop, arguments=(), **settings):
        """Return the pages that were asked for, but for the start page."""
        self.site.hits.clear()
        arguments = {"sitemap_history": self.path, **dict(arguments)}
        self.result = crawl([f"{self.site.url}/"], spider, arguments, **settings)
        return [path for path in self.site.paths if path != "/" and not path.endswith(".xml")]

    def counts(self):
        names = ("new", "changed", "unchanged", "gone")
        return [self.result.stats[f"robots/history/{name}"] for name in names]


@pytest.fixture
def runs(web, tmp_path):
    return Runs(web, tmp_path)


def test_a_page_is_fetched_when_it_is_new_or_its_date_differs_either_way(runs, log):
    runs.list(*(dated(path, 10) for path in ["/", "/same", "/later", "/earlier", "/é", "/left"]))
    assert len(runs.run()) == 5
    runs.list(
        *(dated("/", 10), dated("/same", "2026-05-10T00:00:00+00:00"), dated("/é", 10)),
        *(dated("/later", 11), dated("/earlier", 9), dated("/new", 1)),
    )
    assert runs.run() == ["/earlier", "/later", "/new"]
    assert runs.counts() == [1, 2, 3, 1]
    assert runs.result.spider.gone == [f"{runs.site.url}/left"]
    assert log.count("1 new, 2 changed, 3 unchanged, 1 gone") == 1
    assert (runs.run(), runs.counts()) == ([], [0, 0, 6, 0])


def test_a_page_that_is_listed_with_two_dates_settles_and_follows_both(runs):
    runs.list(dated("/a", 1), dated("/a", 2))
    assert (runs.run(), runs.run()) == (["/a"], [])
    runs.list(dated("/a", 1), dated("/a", 3))
    assert runs.run() == ["/a"]


def test_a_page_counts_only_once_its_callback_and_its_items_came_through(runs, log):
    class Spider(Shop):
        def parse(self, response):
            yield {"url": response.url}
            if self.fails and response.url.endswith("/raises"):
                raise ValueError

    class Pipeline:
        def process_item(self, item):
            if item["url"].endswith("/bad-item"):
                raise ValueError
            if item["url"].endswith("/dropped"):
                raise DropItem("unwanted")
            return item

    class Recovering:
        def process_spider_exception(self, response, exception):
            return []

    log.expects_tracebacks = True
    runs.list(*(dated(f"/{name}", 1) for name in ["ok", "raises", "bad-item", "dropped", "500"]))
    runs.site.routes["/500"] = Reply(status=500)
    settings = {"ITEM_PIPELINES": {Pipeline: 1}, "SPIDER_MIDDLEWARES": {Recovering: 500}}
    runs.run(Spider, {"fails": True}, RETRY_ENABLED=False, **settings)
    del runs.site.routes["/500"]
    assert runs.run(Spider, {"fails": False}) == ["/500", "/bad-item", "/raises"]
    assert runs.run(Spider, {"fails": False}) == []


def test_a_page_whose_media_was_deferred_is_fetched_again(web, runs, log, tmp_path):
    class Spider(Shop):
        def parse(self, response):
            yield {"file_urls": [media.url] if response.url.endswith("/a") else []}

    log.expects_tracebacks, media = True, web.site(robots(closed_hours()))
    runs.list(dated("/a", 1))
    settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}
    runs.run(Spider, FILES_STORE=str(tmp_path), **settings)
    assert runs.run() == ["/a"]


@pytest.mark.parametrize("what", ["pipeline", "feed"])
def test_nothing_is_remembered_when_the_output_could_not_be_stored(runs, log, what):
    class Pipeline:
        def process_item(self, item):
            return item

        def close_spider(self):
            raise OSError("the batch was not written")

    class Storage:
        def __init__(self, uri, *, feed_options=None):
            pass

        def open(self, spider):
            return runs.path.with_name("feed").open("wb")

        def store(self, file):
            file.close()
            raise OSError("the upload failed")

    log.expects_tracebacks = True
    runs.list(dated("/a", 1))
    feed = {"FEED_STORAGES": {"up": Storage}, "FEEDS": {"up://items": {"format": "json"}}}
    runs.run(**(feed if what == "feed" else {"ITEM_PIPELINES": {Pipeline: 1}}))
    assert log.count("was not updated", logging.ERROR) == 1
    assert runs.run() == ["/a"]


@pytest.mark.parametrize(
    "fault", ["exists", "is a folder", "unknown scheme", "unknown placeholder", "cannot finish"]
)
def test_a_page_is_fetched_again_when_its_feed_was_not_written(runs, log, tmp_path, fault):
    class Exporter(JsonItemExporter):
        def finish_exporting(self):
            if fault == "cannot finish":
                self.file.close()
                raise OSError("the disk is full")

    if fault == "exists" and not hasattr(default_settings, "FEED_MODE"):
        pytest.skip("this Scrapy writes to a feed that exists")
    log.expects_tracebacks = True
    (tmp_path / "yesterday").touch()
    uri = {
        "exists": f"{tmp_path}/yesterday",
        "is a folder": str(tmp_path),
        "unknown scheme": "nowhere://items",
        "unknown placeholder": f"{tmp_path}/%(unknown)s",
    }.get(fault, f"{tmp_path}/items")
    settings = {"FEED_EXPORTERS": {"json": Exporter}, "FEED_MODE": "create"}
    runs.list(dated("/a", 1))
    assert runs.run(FEEDS={uri: {"format": "json"}}, **settings) == ["/a"]
    assert runs.run() == ["/a"]


def test_an_item_that_cannot_be_exported_costs_only_its_own_page(runs, log, tmp_path):
    class Spider(Shop):
        def parse(self, response):
            yield {"value": object() if response.url.endswith("/bad") else response.url}

    log.expects_tracebacks = True
    runs.list(dated("/bad", 1), dated("/ok", 1))
    feed = {"format": "jsonlines", "batch_item_count": 1}
    runs.run(Spider, FEEDS={f"{tmp_path}/%(batch_id)d.jsonl": feed}, FEED_MODE="create")
    assert sum(len(path.read_text().splitlines()) for path in tmp_path.glob("*.jsonl")) == 2
    assert runs.run() == ["/bad"]


@pytest.mark.parametrize(
    ("header", "condition"), [("ETag", "if-none-match"), ("Last-Modified", "if-modified-since")]
)
def test_an_undated_page_is_asked_for_conditionally_and_a_304_reaches_nobody(
    runs, header, condition
):
    def reply(hit):
        is_same = hit.headers.get(condition) == version
        return Reply(b"", 304) if is_same else Reply(page("/unlisted"), headers={header: version})

    version = "Sun, 03 May 2026 00:00:00 GMT"
    runs.list("/a", dated("/b", "0000-00-00"))
    runs.site.routes |= {"/a": reply, "/b": reply}
    runs.run()
    assert runs.run() == ["/a", "/b", "/unlisted"]
    assert {url.rpartition("/")[2] for url in runs.result.spider.metas} == {"", "unlisted"}
    assert (runs.result.errors, runs.counts()) == ([], [0, 0, 2, 0])
    version = "Mon, 04 May 2026 00:00:00 GMT"
    runs.site.routes["/b"] = redirect("/moved")
    runs.run()
    assert (len(runs.result.items), runs.counts()) == (4, [0, 2, 0, 0])
    assert [hit.path for hit in runs.site.pages if condition in hit.headers] in (
        ["/a", "/b"],
        ["/b", "/a"],
    )


def test_pages_fall_due_by_age_on_different_days_and_all_within_it(runs, monkeypatch):
    runs.list(*(dated(f"/{number}", 1) for number in range(60)))
    runs.run()
    now, days = time.time(), {}
    for day in (14, 20, 25, 29):
        clock = type("Time", (), {"time": lambda day=day: now + day * 86400})
        monkeypatch.setattr("scrapy_robots_ext.recrawl.recrawl.time", clock)
        days[day] = runs.run()
    assert days[14] == []
    assert all(0 < len(days[day]) < 45 for day in (20, 25, 29))
    assert sorted(Counter(path for paths in days.values() for path in paths).values()) == [1] * 60
    assert len(runs.run(arguments={"sitemap_max_age": "2d"})) > 0


def test_a_crawl_spiders_links_are_skipped_too_but_not_those_that_always_go(runs):
    class Spider(SitemapSeedMixin, CrawlSpider, Recorder):
        rules = [
            Rule(LinkExtractor(allow="/fresh"), process_request="unfiltered"),
            Rule(LinkExtractor(), "parse_page", follow=True),
        ]

        def unfiltered(self, request, response):
            return request.replace(dont_filter="sitemap" not in response.url)

        def parse_page(self, response):
            yield {"url": response.url}

    # The sitemap is slow, so the start page's links are found first.
    entries = [dated(path, 1) for path in ["/", "/list", "/a", "/b", "/fresh"]]
    runs.site.routes["/sitemap.xml"] = Reply(urlset(*entries), delay=0.2)
    runs.site.routes |= {"/": page("/list", "/a#top"), "/list": page("/b", "/unlisted", "/fresh")}
    runs.run(Spider)
    assert runs.run(Spider) == ["/fresh", "/unlisted"]
    assert runs.site.paths.count("/") == 1


@pytest.mark.parametrize(
    "trouble", [Reply(status=404), Reply(urlset("/b", "/c")[:-30]), page("/b")]
)
def test_a_sitemap_that_failed_or_was_cut_short_makes_nothing_gone(runs, trouble):
    routes = runs.site.routes
    routes |= {"/sitemap.xml": index("/1.xml", "/2.xml"), "/2.xml": urlset("/b", "/c")}
    routes["/1.xml"] = urlset("/a", "/left")
    runs.run()
    routes |= {"/1.xml": urlset("/a"), "/2.xml": trouble}
    runs.run()
    assert runs.result.spider.gone == []
    routes["/2.xml"] = urlset("/b", "/c")
    runs.run()
    assert runs.result.spider.gone == [f"{runs.site.url}/left"]


def test_runs_that_read_different_sitemaps_of_a_site_call_nothing_of_the_other_gone(runs):
    runs.site.routes |= {"/1.xml": urlset("/a"), "/2.xml": urlset("/b")}
    for name in "121":
        runs.run(arguments={"sitemap_urls": f"{runs.site.url}/{name}.xml"})
        assert runs.result.spider.gone == []


def test_two_runs_and_another_spider_share_one_file_at_once(runs):
    class Other(Shop):
        name = "other"

    runs.list(*(dated(f"/{number}", 1) for number in range(10)))
    jobs = [([runs.site.url], each, {"sitemap_history": runs.path}, {}) for each in (Shop, Shop)]
    assert [len(result.items) for result in crawl_together(*jobs)] == [11, 11]
    assert (len(runs.run(Other)), runs.run(Other), runs.run()) == (10, [], [])


@pytest.mark.parametrize("kind", ["text", "database", "later version"])
def test_a_file_that_is_not_a_history_is_refused_untouched(runs, kind):
    runs.path.parent.mkdir()
    if kind == "text":
        runs.path.write_text("url,title\n" * 50)
    else:
        if kind == "later version":
            runs.run()
        db = sqlite3.connect(runs.path)
        db.executescript("CREATE TABLE orders (id); PRAGMA user_version = 2")
        db.close()
    before = runs.path.read_bytes()
    with pytest.raises(Exception, match=r"sitemap_history .*shop\.sqlite cannot be used"):
        runs.run()
    assert runs.path.read_bytes() == before


def test_a_bad_age_stops_the_crawl(runs):
    with pytest.raises(Exception, match="sitemap_max_age must be an age"):
        runs.run(arguments={"sitemap_max_age": "monthly"})


def test_a_link_that_failed_is_made_again_though_its_page_is_skipped(runs):
    runs.list(dated("/list", 1), dated("/a", 1))
    runs.site.routes["/list"] = page('<a class="product" href="/a"></a>')
    runs.site.routes["/a"] = lambda hit: Reply(status=500 if "referer" in hit.headers else 200)
    runs.run(Kinds, RETRY_ENABLED=False)
    runs.site.routes["/a"] = in_turn(Reply())
    assert runs.run(Kinds) == ["/a"]
    assert {"path": "/a", "by": "product"} in runs.result.items


class Kinds(SitemapSeedMixin, Recorder):
    """A link's class says how it is followed."""

    def parse(self, response, by="parse"):
        yield {"path": "/" + response.url.rpartition("/")[2], "by": by}
        for link in response.css("a"):
            url, kind = response.urljoin(link.attrib["href"]), link.attrib.get("class")
            if kind == "product":
                yield Request(url, self.product)
            elif kind == "kwargs":
                yield Request(url, self.parse, cb_kwargs={"by": "kwargs"})
            elif kind == "meta":
                yield Request(url, self.with_meta, meta={"by": "meta"})
            else:
                yield Request(url)

    def product(self, response):
        return self.parse(response, "product")

    def with_meta(self, response):
        return self.parse(response, response.meta["by"])


@pytest.mark.parametrize("seed", range(4))
def test_a_run_with_a_history_yields_every_item_of_a_full_run_whose_page_changed(runs, seed):
    def rewrite(path):
        links = (f'<a class="{kinds[to]}" href="{to}"></a>' for to in rng.sample(paths, 2))
        runs.site.routes[path] = page(*links)
        days[path] += 1

    rng, paths = random.Random(seed), [f"/{number}" for number in range(24)]
    # One kind for each page, as the duplicate filter lets only the first link through.
    kinds = {path: rng.choice(["plain", "product"] * 7 + ["kwargs", "meta"]) for path in paths}
    listed, days, asked = rng.sample(paths, 19), Counter(), []
    changed = {"/", *paths}
    for _ in range(3):
        for path in sorted(changed):
            rewrite(path)
        runs.list(*(dated(path, days[path]) for path in listed))
        runs.run(Kinds, {"sitemap_history": None})
        wanted = [item for item in runs.result.items if item["path"] in changed]
        full = len(runs.site.pages)
        runs.run(Kinds)
        assert [item for item in wanted if item not in runs.result.items] == []
        asked.append(len(runs.site.pages) / full)
        changed = set(rng.sample(paths, 4))
    assert asked[0] == 1
    assert max(asked[1:]) < 0.9
