"""What a request is like when it comes back from the queue, and what it takes with it."""

from scrapy import Request
from scrapy.core.downloader import Slot

from ..support.content import page
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn, redirect

ONE_AT_A_TIME = {"CONCURRENT_REQUESTS": 1, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}


def too_many():
    return Reply("", 429, {"Retry-After": "0.1"})


def test_a_failed_page_goes_behind_the_others(web):
    routes = {"/": page("/a", "/b", "/c", "/d"), "/d": in_turn(too_many(), Reply())}
    site = web.site(routes=routes)
    crawl([f"{site.url}/"], **ONE_AT_A_TIME)
    assert site.pages[-1].path == "/d"


def test_a_request_does_not_take_a_stale_cache_entry_back_to_the_queue(web, tmp_path):
    class Watch:
        def process_request(self, request):
            has_entry.append("cached_response" in request.meta)

    stale = Reply(headers={"ETag": "1", "Cache-Control": "max-age=0"})
    has_entry, site = [], web.site(routes={"/p0": in_turn(stale, too_many(), stale)})
    settings = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(tmp_path),
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
        "DOWNLOADER_MIDDLEWARES": {Watch: 200},
    }
    assert [len(crawl(site.urls(1), **settings).items) for _ in range(2)] == [1, 1]
    assert (len(site.pages), any(has_entry)) == (3, False)


def test_a_request_that_a_middleware_returns_for_a_failure_keeps_its_retries(web):
    class Again:
        def process_response(self, request, response):
            return request.replace(dont_filter=True) if response.status == 429 else response

    site = web.site(routes={"/p0": in_turn(too_many(), Reply())})
    [meta] = crawl(site.urls(1), DOWNLOADER_MIDDLEWARES={Again: 200}).spider.metas.values()
    assert not {"dont_retry", "dont_cache"} & set(meta)


def test_the_redirect_of_a_request_that_came_back_meets_the_duplicate_filter(web):
    site = web.site(routes={"/old": in_turn(too_many(), redirect("/new"))})
    result = crawl([f"{site.url}/old", f"{site.url}/new"])
    assert (len(result.items), site.paths.count("/old")) == (1, 2)


def test_one_request_object_that_is_sent_twice_at_once_is_two_requests(web):
    class Twice(Recorder):
        async def start(self):
            request = Request(*site.urls(1), dont_filter=True, errback=self.failed)
            yield request
            yield request

    site = web.site(latency=0.2)
    result = crawl(spider=Twice, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (len(result.items), result.errors) == (2, [])


def test_a_slot_whose_delay_is_over_does_not_draw_another(web, monkeypatch):
    monkeypatch.setattr(Slot, "download_delay", lambda slot: 30.0)
    site = web.site()
    crawl(site.urls(2), DOWNLOAD_DELAY=0.05, ROBOTS_OVERRIDES={site.host: "User-agent: *"})
    assert site.gaps[0] < 15
