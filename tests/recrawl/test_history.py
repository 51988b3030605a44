"""Recrawls fetch only what changed, and never miss it."""

import logging
import random
import sqlite3
import time
from collections import Counter
from datetime import UTC, datetime
from weakref import WeakSet

import pytest
from scrapy import Request
from scrapy.exceptions import DropItem
from scrapy.exporters import JsonItemExporter
from scrapy.linkextractors import LinkExtractor
from scrapy.settings import default_settings
from scrapy.spiders import CrawlSpider, Rule

from scrapy_robots_ext import SitemapEntry, SitemapSeedMixin

from ..support.content import closed_hours, page, robots, urlset
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply, in_turn, redirect
from .runs import Shop, dated


def test_a_page_is_fetched_when_it_is_new_or_its_date_differs_either_way(runs, log):
    runs.list(*(dated(path, 10) for path in ["/", "/same", "/later", "/earlier", "/é", "/left"]))
    assert len(runs.run()) == 5
    runs.list(
        *(dated("/", 10), dated("/same", "2026-05-10T00:00:00+00:00"), dated("/é", 10)),
        *(dated("/later", 11), dated("/earlier", 9), dated("/new", 1)),
    )
    runs.edit("/later", "/earlier")
    runs.remove("/left")
    assert runs.run() == ["/earlier", "/later", "/left", "/new"]
    assert runs.counts() == [1, 2, 3, 1]
    assert runs.gone == ["/left"]
    assert log.count("1 new, 2 changed, 3 unchanged, 1 gone") == 1
    assert (runs.run(), runs.counts()) == ([], [0, 0, 6, 0])


def test_a_page_that_is_listed_with_two_dates_settles_and_follows_both(runs):
    runs.list(dated("/a", 1), dated("/a", 2))
    assert (runs.run(), runs.run()) == (["/a"], [])
    runs.list(dated("/a", 1), dated("/a", 3))
    runs.edit("/a")
    assert (runs.run(), runs.run()) == (["/a"], [])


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
        body = page("/unlisted", f"<p>{hit.path} of {version}</p>")
        is_same = hit.headers.get(condition) == version
        return Reply(b"", 304) if is_same else Reply(body, headers={header: version})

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


def test_pages_fall_due_by_age_on_different_days_and_all_within_it(runs):
    runs.list(*(dated(f"/{number}", 1) for number in range(60)))
    runs.run()
    now, days = time.time(), {}
    for day in (14, 20, 25, 29):
        runs.now = now + day * 86400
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
        db.executescript("CREATE TABLE orders (id); PRAGMA user_version = 3")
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


def test_the_closing_line_counts_what_came_and_what_is_owed(runs, log):
    runs.list(*(dated(f"/{number}", 1) for number in range(200)))
    came = len(runs.run(CLOSESPIDER_PAGECOUNT=10, CONCURRENT_REQUESTS=1))
    assert runs.counts("new", "owed") == [came, 200 - came]
    assert log.count(f"{came} new") == log.count(f"{200 - came} still owed") == 1
    assert (len(runs.run()), runs.counts("unchanged", "owed")) == (200 - came, [came, 0])


def test_neither_a_forbidden_page_nor_one_that_has_moved_to_a_listed_one_is_owed(runs):
    runs.list(*(dated(path, 1) for path in ["/no", "/old", "/new"]))
    runs.site.routes["/robots.txt"] = robots("Disallow: /no")
    runs.site.routes["/old"] = Reply(b"", 301, {"Location": "/new"}, delay=0.1)
    runs.run()
    assert (runs.counts("owed"), runs.run()) == ([0], [])
    runs.list(dated("/old", 2), dated("/new", 2))
    assert (runs.run(), runs.counts("changed", "unchanged")) == (["/new", "/old"], [0, 2])


def test_a_short_age_on_one_site_leaves_another_sites_links(web, runs):
    runs.list(dated("/list", 1), dated("/a", 1))
    runs.site.routes["/list"] = page('<a class="product" href="/a"></a>')
    runs.run(Kinds)
    runs.now = time.time() + 86400
    other = web.site(routes={"/sitemap.xml": urlset("/b")})
    for _ in range(2):
        crawl([other.url], Kinds, {"sitemap_history": runs.path, "sitemap_max_age": "1h"})
    runs.list(dated("/list", 1), dated("/a", 2))
    runs.run(Kinds)
    assert {"path": "/a", "by": "product"} in runs.result.items


@pytest.mark.parametrize("is_still_linked", [True, False])
def test_a_link_is_forgotten_only_once_its_page_has_been_parsed_without_it(runs, is_still_linked):
    def listing(hit):
        is_same = hit.headers.get("if-none-match") == '"1"'
        link = '<a class="product" href="/a"></a>'
        return Reply(b"", 304) if is_same else Reply(page(link), headers={"ETag": '"1"'})

    runs.list(dated("/list", 1), dated("/a", 1))
    runs.site.routes["/list"] = listing
    runs.run(Kinds)
    if not is_still_linked:
        del runs.site.routes["/list"]
    for days in (70, 140):
        runs.now = time.time() + days * 86400
        runs.run(Kinds)
    assert ({"path": "/a", "by": "product"} in runs.result.items) == is_still_linked


def test_links_that_wait_for_a_slow_sitemap_are_not_kept_in_memory(runs):
    def sitemap(hit):
        # It redirects to itself until the start page's links have been found.
        return Reply(urlset(dated("/a", 1)), delay=0.1) if alive else redirect("/sitemap.xml")

    class Spider(Shop):
        def parse(self, response):
            if response.url.endswith("/"):
                for number in range(600):
                    links.add(link := response.follow(f"/{number % 3}"))
                    yield link
                yield None
                alive.append(len(links))

    links, alive = WeakSet(), []
    runs.site.routes["/sitemap.xml"] = sitemap
    assert runs.run(Spider, REDIRECT_MAX_TIMES=100_000) == ["/0", "/1", "/2", "/a"]
    assert alive[0] < 10


def test_a_unit_test_can_set_what_is_gone_and_build_an_entry():
    spider = Shop()
    assert spider.sitemap_gone == spider.sitemap_unlisted == []
    spider.sitemap_gone = ["https://shop.example/a"]
    assert (spider.sitemap_gone, Shop().sitemap_gone) == (["https://shop.example/a"], [])
    noon = datetime(2026, 5, 1, 12, tzinfo=UTC)
    for lastmod in (noon, "2026-05-01T12:00:00Z"):
        assert SitemapEntry("https://shop.example/a", lastmod=lastmod).lastmod == noon
