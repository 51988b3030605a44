"""Downloads that items need: what a site reserves, and what a resumed job makes whole."""

import pytest
from scrapy import Request
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ext import RobotsRefusal

from ..support.content import delay, robots
from ..support.crawling import Recorder, crawl
from ..support.server import Reply


class WithFiles(Recorder):
    def parse(self, response):
        name = response.url.rpartition("/")[2]
        yield {"name": name, "file_urls": [f"{self.media}/{name}"]}


@pytest.fixture
def files(tmp_path, log):
    # Older releases of Scrapy log every file that they do not get as an error.
    log.expects_tracebacks = True
    return {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": str(tmp_path / "files"),
    }


@pytest.fixture
def job(tmp_path):
    return {"JOBDIR": str(tmp_path / "job"), "ROBOTS_STORE": "memory://"}


def whole(result):
    return sorted(item["name"] for item in result.items if item["files"])


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"ROBOTS_PURPOSE": "ai-train"}, ["p0"]),
        ({"ROBOTS_PURPOSE": "search"}, ["p0", "p1", "p2"]),
        ({"ROBOTS_PURPOSE": "ai-train", "ROBOTS_REPORT_ONLY": True}, ["p0", "p1", "p2"]),
    ],
)
def test_a_file_whose_header_reserves_the_purpose_is_not_stored(web, files, settings, kept):
    noai, reserved = {"X-Robots-Tag": "noai"}, {"tdm-reservation": "1"}
    media = web.site(routes={"/p1": Reply("x", 200, noai), "/p2": Reply("x", 200, reserved)})
    result = crawl(web.site().urls(3), WithFiles, {"media": media.url}, **files, **settings)
    assert (len(result.items), whole(result)) == (3, kept)


def test_items_whose_media_was_given_up_on_are_yielded_whole_by_the_next_run(web, files, job):
    site, media = web.site(), web.site(Reply(status=503))
    arguments = site.urls(3), WithFiles, {"media": media.url}
    first = crawl(*arguments, ROBOTS_UNREACHABLE_WAIT=0, **files, **job)
    assert (first.reason, whole(first), len(site.pages)) == ("robots_deferred", [], 3)
    media.routes["/robots.txt"] = robots()
    second = crawl(*arguments, **files, **job)
    assert (second.reason, whole(second)) == ("finished", ["p0", "p1", "p2"])


def test_a_follow_up_with_half_an_item_does_not_shut_out_the_whole_one(web, job):
    class Spider(Recorder):
        stops = False

        async def parse(self, response):
            name = response.url.rpartition("/")[2]
            self.metas[name] = None
            if self.stops and len(self.metas) == 4:
                deferred_from_coro(self.crawler.engine.close_spider_async(reason="shutdown"))
            try:
                files = [await self.crawler.engine.download_async(Request(f"{media.url}/{name}"))]
            except RobotsRefusal:
                files = []
            item = {"name": name, "files": len(files)}
            yield Request(f"{site.url}/detail/{name}", self.detail, cb_kwargs={"item": item})

        def detail(self, response, item):
            yield item

    site, media = web.site(), web.site(delay(200))
    first = crawl(site.urls(4), Spider, {"stops": True}, **job)
    media.routes["/robots.txt"] = robots()
    second = crawl(site.urls(4), Spider, **job)
    assert {*whole(first), *whole(second)} == {"p0", "p1", "p2", "p3"}


def test_a_later_page_that_shares_media_which_was_given_up_on_is_kept_too(web, files, job):
    class Spider(Recorder):
        def parse(self, response):
            yield {"name": response.url.rpartition("/")[2], "file_urls": [f"{media.url}/logo"]}

    site, media = web.site(delay(0.3)), web.site(Reply(status=503))
    first = crawl(site.urls(4), Spider, ROBOTS_UNREACHABLE_WAIT=0, **files, **job)
    assert (first.reason, whole(first), len(site.pages)) == ("robots_deferred", [], 4)
    media.routes["/robots.txt"] = robots()
    second = crawl(site.urls(4), Spider, **files, **job)
    assert (second.reason, whole(second)) == ("finished", ["p0", "p1", "p2", "p3"])


class ClosesAtFirstPage(WithFiles):
    def parse(self, response):
        deferred_from_coro(self.crawler.engine.close_spider_async(reason="shutdown"))
        yield from super().parse(response)


@pytest.mark.parametrize("purpose", [None, "ai-train"])
def test_closing_lets_the_last_items_wait_for_a_first_robots_txt(web, files, purpose):
    media = web.site(Reply(status=404, delay=0.2))
    arguments = web.site().urls(1), ClosesAtFirstPage, {"media": media.url}
    result = crawl(*arguments, ROBOTS_PURPOSE=purpose, **files)
    assert (result.reason, whole(result)) == ("shutdown", ["p0"])


def test_closing_does_not_wait_out_a_robots_txt_that_hangs(web, files, job):
    site, media = web.site(), web.site(Reply(fault="hang"))
    # Longer than a crawl may take in a test.
    patient = {"ROBOTS_TIMEOUT": 600, **files, **job}
    first = crawl(site.urls(1), ClosesAtFirstPage, {"media": media.url}, **patient)
    media.routes["/robots.txt"] = robots()
    second = crawl([], WithFiles, {"media": media.url}, **patient)
    assert (first.reason, whole(first), whole(second)) == ("shutdown", [], ["p0"])


def test_one_long_pause_is_announced_once_however_many_downloads_it_stops(web, files, log):
    media = web.site()
    media.default = Reply(status=429, headers={"Retry-After": 7200})
    result = crawl(web.site(delay(0.05)).urls(6), WithFiles, {"media": media.url}, **files)
    assert result.stats["robots/refused/retry_after"] == 6
    assert log.count("Holding the requests") == 1
