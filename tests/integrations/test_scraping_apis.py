"""A middleware that changes URLs, for a mirror or a scraping API, keeps the four promises."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from scrapy.utils.defer import deferred_from_coro

from ..support.content import delay, robots
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn, redirect


def rewriting(change, *, in_place, priority=543):
    class Rewrite:
        def process_request(self, request):
            url = change(request)
            if url and in_place:
                request._set_url(url)
            elif url:
                return request.replace(url=url)
            return None

    return {"DOWNLOADER_MIDDLEWARES": {Rewrite: priority}}


def through(service, **more):
    def change(request):
        if not request.url.startswith(service.url):
            return f"{service.url}/get?{urlencode({'url': request.url, **more})}"
        return None

    return change


def serving(web, site):
    """Return a service that answers for the site, whose `hits` it does not add to."""

    def answer(hit):
        hit.path = urlsplit(parse_qs(urlsplit(hit.target).query)["url"][0]).path
        return site.reply_to(hit)

    service = web.site(robots("Disallow: /get"))
    service.default = answer
    return service


@pytest.mark.parametrize("priority", [50, 543])
def test_a_url_that_is_changed_in_place_falls_under_its_new_site(web, queue, priority):
    def to_mirror(request):
        is_page = not request.meta.get("is_robotstxt_request")
        return is_page and request.url.replace(site.url, mirror.url)

    site, mirror = web.site(), web.site(robots("Disallow: /p0", "Crawl-delay: 0.1"))
    result = crawl(site.urls(4), **rewriting(to_mirror, in_place=True, priority=priority), **queue)
    assert (mirror.paths, len(result.errors)) == (["/p1", "/p2", "/p3"], 1)
    assert min(mirror.gaps) >= 0.1


@pytest.mark.parametrize("priority", [50, 543])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_page_behind_a_scraping_api_stays_under_its_own_site(
    web, queue, tmp_path, in_place, priority
):
    site = web.site(robots("Disallow: /p0", "Disallow: /*?", "Crawl-delay: 0.1"))
    site.routes["/p1"] = in_turn(Reply(status=500), Reply())
    site.routes["/p2"] = in_turn(Reply(status=429, headers={"Retry-After": 1}), Reply())
    api, audit = serving(web, site), tmp_path / "audit.jsonl"
    middleware = rewriting(through(api, api_key="secret"), in_place=in_place, priority=priority)
    result = crawl(site.urls(4), ROBOTS_AUDIT_LOG=str(audit), **middleware, **queue)
    assert (api.paths, len(result.items)) == (["/p1", "/p1", "/p2", "/p2", "/p3"], 3)
    assert min(api.gaps) >= 0.1
    assert max(api.gaps) >= 1
    assert "secret" not in audit.read_text()


@pytest.mark.parametrize("in_place", [True, False])
def test_tdmrep_json_is_read_through_a_scraping_api(web, tmp_path, in_place):
    reserved = '[{"location": "/p0", "tdm-reservation": 1}]'
    site = web.site(routes={"/.well-known/tdmrep.json": reserved})
    api, audit = serving(web, site), tmp_path / "audit.jsonl"
    middleware = rewriting(through(api, token="secret"), in_place=in_place)
    crawl(site.urls(2), ROBOTS_PURPOSE="ai-train", ROBOTS_AUDIT_LOG=str(audit), **middleware)
    assert api.paths == ["/.well-known/tdmrep.json", "/p1"]
    assert "secret" not in audit.read_text()


@pytest.mark.parametrize("name", ["key", "apiKey", "x-api-key", "access_key", "TOKEN"])
def test_a_scraping_api_is_known_by_the_name_of_its_key(web, name):
    site = web.site()
    api = serving(web, site)
    crawl(site.urls(1), **rewriting(through(api, **{name: "secret"}), in_place=False))
    assert api.paths == ["/p0"]


@pytest.mark.parametrize("name", ["year", "keyword", "monkey", "sort_key", "pageToken"])
def test_an_archive_or_a_search_that_names_the_page_is_a_site_of_its_own(web, name):
    site = web.site()
    archive = serving(web, site)

    def change(request):
        is_page = not request.meta.get("is_robotstxt_request")
        return is_page and through(archive, **{name: "x"})(request)

    result = crawl(site.urls(2), **rewriting(change, in_place=False))
    assert (archive.pages, [error.reason for error in result.errors]) == ([], ["rule", "rule"])


@pytest.mark.parametrize("marks_its_work", [False, True])
def test_a_resumed_request_has_its_url_changed_once(web, queue, tmp_path, marks_its_work):
    class Stops(Recorder):
        def parse(self, response):
            deferred_from_coro(self.crawler.engine.close_spider_async(reason="shutdown"))

    def to_mobile(request):
        if request.meta.get("is_robotstxt_request") or request.meta.get("is_mobile"):
            return None
        request.meta["is_mobile"] = marks_its_work
        return request.url.replace("/p", "/m/p")

    site = web.site(delay(0.1), latency=0.05)
    settings = {"JOBDIR": str(tmp_path), **rewriting(to_mobile, in_place=True), **queue}
    crawl(site.urls(4), Stops, **settings)
    crawl(site.urls(4), **settings)
    assert site.paths == ["/m/p0", "/m/p1", "/m/p2", "/m/p3"]


@pytest.mark.parametrize("in_place", [True, False])
def test_a_key_that_is_added_to_every_query_follows_no_robots_txt_elsewhere(web, in_place):
    def with_key(request):
        return "key=" not in request.url and f"{request.url}?key=secret"

    other = web.site()
    site = web.site(redirect(f"{other.url}/robots.txt"))
    site.routes["/robots.txt?key=secret"] = site.routes["/robots.txt"]
    crawl(site.urls(1), **rewriting(with_key, in_place=in_place))
    assert [hit.target for hit in other.hits] == ["/robots.txt"]
