"""The queue only adds speed, and no arrangement of Scrapy's parts makes the core hang or lose."""

import logging
import random
import socket
from collections import Counter

import pytest
import scrapy
from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ext import RobotsRefusal, RobotsThrottle, SitemapSeedMixin
from scrapy_robots_ext.loop import sleep
from scrapy_robots_ext.policy.decisions import TURN_IN_USE

from ..support.content import delay, page, robots, urlset
from ..support.crawling import STOCK_QUEUE, Recorder, crawl
from ..support.server import Reply, gaps_of, in_turn, redirect

GAP = 0.1


def random_sites(web, seed):
    rng, sites = random.Random(seed), []
    paths = [f"/{name}" for name in "abcdefg"]
    for _ in range(6):
        gap = rng.choice([0, 0.03, 0.06])
        rules = robots(f"Disallow: {rng.choice(paths)}", f"Crawl-delay: {gap}")
        answer = rng.choice([rules, rules, in_turn(Reply(status=503), rules), Reply(status=404)])
        site = web.site(answer, {"/": page(*paths)})
        site.gap = 0 if isinstance(answer, Reply) else gap
        sites.append(site)
    for site in sites:
        for path in paths:
            other = rng.choice(sites).url
            site.routes[path] = rng.choice(
                [
                    page(other + rng.choice(paths)),
                    redirect(f"{other}{path}-from-{sites.index(site)}"),
                    in_turn(Reply(status=500), Reply()),
                    Reply(status=404),
                ]
            )
    return sites


@pytest.mark.parametrize("seed", [1, 2])
def test_the_servers_see_the_same_with_our_queue_as_with_the_gate_alone(web, seed):
    seen = []
    for queue in ({}, STOCK_QUEUE):
        sites = random_sites(web, seed)
        result = crawl([f"{site.url}/" for site in sites], **queue)
        assert all(gap >= site.gap for site in sites if site.gap for gap in site.gaps)
        errors = Counter(type(error) for error in result.errors)
        # A control may ask for a page again.
        paths = [set(site.paths) for site in sites]
        seen.append((paths, len(result.items), errors, result.reason))
    assert seen[0] == seen[1]
    assert seen[0][1] > 15


@pytest.mark.parametrize("priority", [50, 500, 990])
def test_a_middleware_can_fetch_a_token_from_the_same_paced_site(web, queue, priority):
    class Tokens:
        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        async def process_request(self, request):
            if "/p" in request.url:
                await self.crawler.engine.download_async(Request(f"{site.url}/token"))

    site = web.site(delay(GAP))
    assert len(crawl(site.urls(3), DOWNLOADER_MIDDLEWARES={Tokens: priority}, **queue).items) == 3
    assert site.paths.count("/token") == 3
    assert min(site.gaps) >= GAP


def test_a_middleware_can_hold_a_request_until_a_later_one_is_answered(web):
    class Holder:
        async def process_request(self, request):
            while request.url.endswith("/p0") and not site.pages:
                await sleep(0.02)

    site = web.site(delay(GAP))
    crawl(site.urls(2), DOWNLOADER_MIDDLEWARES={Holder: 500})
    assert [hit.path for hit in site.pages] == ["/p1", "/p0"]


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_redirect_among_queued_start_requests_does_not_hang(web, tmp_path, on_disk):
    site = web.site(delay(0.05), {"/p0": redirect("/moved"), "/p2": redirect("/again")})
    crawl(site.urls(5), JOBDIR=str(tmp_path / "job") if on_disk else None)
    assert len(site.pages) == 7


@pytest.mark.parametrize("priority", [-1, 0, 1])
def test_a_request_that_cannot_be_stored_loses_none_of_the_others(web, tmp_path, priority):
    class Spider(Recorder):
        def parse(self, response):
            if response.url.endswith("/p0"):
                yield Request(f"{site.url}/lambda", lambda response: None, priority=priority)

    site = web.site(delay(0.05))
    crawl(site.urls(4), Spider, JOBDIR=str(tmp_path / "job"))
    assert site.paths == ["/lambda", "/p0", "/p1", "/p2", "/p3"]


@pytest.mark.parametrize("priority", [500, 990])
def test_a_middleware_that_catches_everything_sees_only_refusals(web, queue, priority):
    class CatchAll:
        def process_exception(self, request, exception):
            caught.append(exception)
            return HtmlResponse(request.url)

    # The pause finds the others in the download slot already.
    caught, site = [], web.site(robots("Disallow: /p5"))
    site.default = in_turn(Reply(), Reply(status=429, headers={"Retry-After": "1"}), Reply())
    settings = {"DOWNLOADER_MIDDLEWARES": {CatchAll: priority}, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    crawl(site.urls(6), **settings, **queue)
    assert set(site.paths) == {f"/p{number}" for number in range(5)}
    assert [isinstance(error, RobotsRefusal) for error in caught] == [True]


def test_a_paused_site_hands_its_requests_back_and_frees_the_downloader(web):
    class Spider(Recorder):
        def parse(self, response):
            if response.url.startswith(healthy.url):
                is_paused = len(paused.pages) > 2 and paused.pages[2].replied_at
                if is_paused and next(rounds, None) is None:
                    self.held = [each.url for each in self.crawler.engine.downloader.active]
                    raise CloseSpider("done")
                yield Request(healthy.url, dont_filter=True)

    paused, healthy, rounds = web.site(), web.site(), iter(range(20))
    paused.default = in_turn(
        Reply(), Reply(), Reply(status=429, headers={"Retry-After": "900"}, delay=0.05)
    )
    settings = {"CONCURRENT_REQUESTS": 4, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    result = crawl([*paused.urls(9), healthy.url], Spider, **settings)
    assert (result.reason, len(paused.pages), result.spider.held) == ("done", 3, [])


def test_the_queue_hands_out_a_paced_sites_requests_one_by_one(web):
    class Counter:
        def process_request(self, request):
            if "/p" in request.url:
                ahead.append(len(ahead) - len(site.pages))

    ahead, site = [], web.site(delay(0.02))
    crawl(site.urls(8), DOWNLOADER_MIDDLEWARES={Counter: 500})
    # One more may follow a request that a busy machine has held up.
    assert len(ahead) == 8
    assert max(ahead) <= 1


def test_items_whose_media_was_cut_off_are_yielded_whole_by_the_resumed_job(web, log, tmp_path):
    class Spider(Recorder):
        stops = False

        def parse(self, response):
            name = response.url.rpartition("/")[2]
            self.metas[name] = None
            yield {"name": name, "file_urls": [f"{media.url}/{name}", f"{media.url}/logo"]}
            if self.stops and len(self.metas) == 12:
                deferred_from_coro(self.crawler.engine.close_spider_async(reason="shutdown"))

    # Older releases of Scrapy log every file that they do not get as an error.
    log.expects_tracebacks = True
    site, media = web.site(), web.site(delay(200))
    settings = {
        "JOBDIR": str(tmp_path / "job"),
        "ROBOTS_STORE": "memory://",
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": str(tmp_path / "files"),
    }
    first = crawl(site.urls(12), Spider, {"stops": True}, **settings)
    media.routes["/robots.txt"] = robots()
    second = crawl(site.urls(12), Spider, **settings)
    whole = [item["name"] for item in first.items + second.items if len(item["files"]) == 2]
    assert set(whole) == {f"p{number}" for number in range(12)}
    assert log.count("go back to the queue") == 1


@pytest.mark.parametrize("keeps_a_job", [False, True])
def test_a_site_that_is_given_up_brings_an_error_and_the_finish_reason(
    web, log, tmp_path, queue, keeps_a_job
):
    down, healthy = web.site(Reply(status=503)), web.site()
    job = str(tmp_path / "job") if keeps_a_job else None
    result = crawl(down.urls(3) + healthy.urls(2), ROBOTS_UNREACHABLE_WAIT=0, JOBDIR=job, **queue)
    assert (result.reason, len(healthy.pages)) == ("robots_deferred", 2)
    assert len(log.lines(logging.ERROR)) == log.count(down.host, logging.ERROR) == 1


def test_many_sites_that_are_given_up_bring_a_summary(web, log):
    crawl([web.site(Reply(status=503)).url for _ in range(25)], ROBOTS_UNREACHABLE_WAIT=0)
    assert len(log.lines(logging.ERROR)) == 21
    assert log.count("25 sites", logging.ERROR) == 1


@pytest.mark.parametrize("keeps_a_job", [False, True])
def test_a_connection_that_is_always_refused_is_a_dead_link(web, log, tmp_path, keeps_a_job):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{unused.getsockname()[1]}/", web.site().url]
        job = str(tmp_path / "job") if keeps_a_job else None
        result = crawl(urls, ROBOTS_UNREACHABLE_WAIT=0, JOBDIR=job)
    assert (result.reason, len(result.errors)) == ("finished", 1)
    assert log.count(f"Error downloading <GET {urls[0]}>", logging.ERROR) == 1


@pytest.mark.parametrize("setting", ["CLOSESPIDER_PAGECOUNT", "CLOSESPIDER_PAGECOUNT_NO_ITEM"])
def test_our_own_fetches_are_not_pages_for_closespider(web, setting):
    class Spider(SitemapSeedMixin, Recorder):
        pass

    sites = [web.site(routes={"/sitemap.xml": urlset()}) for _ in range(8)]
    urls = [site.url for site in sites]
    assert crawl(urls, Spider, **{setting: 9}).reason == "finished"
    assert crawl(urls, Spider, CLOSESPIDER_PAGECOUNT=4).reason == "closespider_pagecount"


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_agent_and_a_slot_for_each_request_keep_the_rules_and_few_lanes(web, tmp_path, on_disk):
    class Spider(Recorder):
        def parse(self, response):
            if response.url.endswith("/"):
                for number, url in enumerate(site.urls(150)):
                    agent = {"User-Agent": f"Bot{number}"}
                    yield Request(url, headers=agent, meta={"download_slot": url})
            folders.append(len(list(tmp_path.glob("job/requests.queue/robots1-*"))))

    folders, site = [], web.site("User-agent: Bot7\nUser-agent: Bot140\nDisallow: /")
    crawl([f"{site.url}/"], Spider, JOBDIR=str(tmp_path / "job") if on_disk else None)
    assert {f"/p{number}" for number in range(150)} - set(site.paths) == {"/p7", "/p140"}
    assert max(folders) <= 65


@pytest.mark.parametrize(
    ("hosts", "groups"),
    [
        (["shop.test", "www.shop.test"], {}),
        (["a.shops.test", "b.shops.test", "other.test"], '{"all": ["*.shops.test", "other.test"]}'),
    ],
)
def test_the_names_of_one_site_share_its_pace(web, monkeypatch, queue, hosts, groups):
    proxy = web.site(delay(GAP))
    monkeypatch.setenv("http_proxy", proxy.url)
    urls = [f"http://{host}/{number}" for host in hosts for number in range(2)]
    crawl(urls, ROBOTS_PACE_GROUPS=groups, **queue)
    assert len(proxy.pages) == len(urls)
    assert min(gaps_of(proxy.pages)) >= GAP


def test_robots_pace_paces_a_crawl_that_refuses_nothing(web, queue):
    site, down = web.site(delay(GAP) + "Disallow: /"), web.site(Reply(status=503))
    result = crawl([*site.urls(3), down.url], ROBOTSTXT_OBEY=False, ROBOTS_PACE=True, **queue)
    assert (len(result.items), result.reason) == (4, "finished")
    assert min(site.gaps) >= GAP


class RenamedHandlers(DownloadHandlers):
    @property
    def download_request_async(self):
        raise AttributeError


class WithoutTheMethod(Downloader):
    def __init__(self, crawler):
        super().__init__(crawler)
        self.handlers = RenamedHandlers(crawler)


class NotCallingTheMethod(Downloader):
    async def _download(self, slot, request):
        self.handlers.__dict__.pop("download_request_async", None)
        return await super()._download(slot, request)


class PastTheManager(Downloader):
    def fetch(self, request):
        self.middleware.__dict__.pop("download_async", None)
        return super().fetch(request)


@pytest.mark.parametrize("downloader", [WithoutTheMethod, NotCallingTheMethod, PastTheManager])
def test_a_scrapy_that_has_changed_stops_the_crawl_and_says_why(web, log, queue, downloader):
    site, log.expects_tracebacks = web.site(delay(GAP) + "Disallow: /p1"), True
    try:
        reason = crawl(site.urls(5), DOWNLOADER=downloader, **queue).reason
    except RuntimeError as error:
        reason = str(error)
    assert reason == "robots_unprotected" or "cannot protect" in reason
    assert log.count(f"This Scrapy ({scrapy.__version__})", logging.ERROR) == 1
    assert len(site.pages) <= 1
    assert "/p1" not in site.paths


def test_a_failure_inside_the_spider_opened_signal_stops_the_crawl(web, log, monkeypatch):
    monkeypatch.setattr("scrapy_robots_ext.store.sharing.StoreConnection.start", lambda self: 1 / 0)
    site = web.site()
    assert crawl(site.urls(3), **STOCK_QUEUE).reason == "robots_unprotected"
    assert (site.hits, log.count("division by zero", logging.ERROR)) == ([], 1)


def test_a_request_that_loses_its_turn_and_gets_another_at_once_is_not_lost(web, monkeypatch):
    def check(self, request, flight):
        losses[request.url] += 1
        return real(self, request, flight) if losses[request.url] > 2 else TURN_IN_USE

    real, losses, site = RobotsThrottle.check, Counter(), web.site()
    monkeypatch.setattr(RobotsThrottle, "check", check)
    result = crawl(site.urls(20))
    assert (len(result.items), len(site.pages), result.errors) == (20, 20, [])
