"""No site waits for another's sitemaps, and what waits takes no memory."""

import threading

import pytest
from scrapy.exceptions import CloseSpider

from scrapy_robots_ext.sitemaps import download, feeder, walk
from scrapy_robots_ext.sitemaps.hooks import SeedingHooks, SeedingListener

from ..support.content import index, robots, urlset
from ..support.crawling import crawl
from ..support.seeding import MAP, Seeded, seed
from ..support.server import Reply

SLOW = "Crawl-delay: 200"


class UntilLast(Seeded):
    def parse(self, response):
        if response.url.endswith("/last"):
            raise CloseSpider("reached")


def listing(base, count):
    return urlset(*(f"{base}/p{number}" for number in range(count)))


def test_a_site_does_not_wait_behind_many_paced_ones(web, monkeypatch):
    monkeypatch.setattr(download, "STALLS_AFTER", 0.02)
    monkeypatch.setattr(walk, "STALLS_AFTER", 0.02)
    paced = [web.site(MAP + SLOW, {"/map.xml": index("/next.xml")}) for _ in range(70)]
    last = web.site(MAP, {"/map.xml": urlset("/last")})
    urls = [f"{site.url}/robots.txt" for site in [*paced, last]]
    assert crawl((), UntilLast, {"sitemap_urls": urls}).reason == "reached"


@pytest.mark.parametrize("names", [["/paced.xml", "/quick.xml"], ["/index.xml"], ["/mixed.xml"]])
def test_one_hosts_sitemaps_feed_a_quick_site_past_a_paced_one(web, names):
    paced, quick = web.site(robots(SLOW)), web.site()
    routes = {
        "/paced.xml": listing(paced.url, 200),
        "/quick.xml": urlset(f"{quick.url}/last"),
        "/index.xml": index("/paced.xml", "/quick.xml"),
        "/mixed.xml": urlset(*paced.urls(6000), f"{quick.url}/last"),
    }
    cdn = web.site(routes=routes)
    arguments = {
        "sitemap_urls": [cdn.url + name for name in names],
        "allowed_domains": [paced.host, quick.host],
    }
    assert crawl((), UntilLast, arguments).reason == "reached"


def test_dead_sitemap_lines_hold_up_neither_each_other_nor_the_crawl(web):
    class Spider(Seeded):
        def parse(self, response):
            if response.url.endswith("/a"):
                # They would hang for DOWNLOAD_TIMEOUT, which is longer than a test may take.
                threading.Thread(target=web.close).start()
            return super().parse(response)

    far = web.site()
    far.default = Reply(fault="hang")
    lines = [f"Sitemap: {url}" for url in [*far.urls(3), "/1.xml", "/2.xml", "/map.xml"]]
    site = web.site(robots(*lines), {"/map.xml": urlset("/a")})
    site.routes |= dict.fromkeys(["/1.xml", "/2.xml"], far.default)
    # Closing the servers is an outage, which the crawl would otherwise wait out.
    settings = {"CONCURRENT_REQUESTS": 2, "RETRY_ENABLED": False, "ROBOTS_LEARN_LIMITS": False}
    assert seed(site, Spider, settings) == ["/a"]


def test_indexes_without_end_stop_at_the_limit(web, log, monkeypatch):
    monkeypatch.setattr(walk, "MAX_INDEXES", 20)
    site = web.site(MAP, {"/": ""})
    site.default = lambda hit: index(*(f"{hit.path}{number}" for number in range(50)))
    assert crawl([site.url], Seeded).reason == "finished"
    assert len(site.pages) < 20 + 20
    assert log.count("past the limit of 20 indexes") == 1


def test_sites_share_one_budget_of_queued_seeds(web, monkeypatch):
    monkeypatch.setattr(feeder, "_MAX_QUEUED", 20)
    sites = [web.site(robots(SLOW)) for _ in range(10)]
    quick = web.site(routes={"/last": Reply(delay=0.2)})
    urls = [url for site in sites for url in site.urls(100)]
    cdn = web.site(routes={"/map.xml": urlset(*urls, f"{quick.url}/last")})
    domains = [site.host for site in [*sites, quick]]
    result = crawl(
        (), UntilLast, {"sitemap_urls": f"{cdn.url}/map.xml", "allowed_domains": domains}
    )
    assert 10 < result.stats["robots/sitemap/seeds"] < 100


def test_large_downloads_past_the_budget_are_asked_for_again_and_lose_nothing(web, monkeypatch):
    monkeypatch.setattr(download, "_LIMIT", 1)
    large = Reply(urlset(("/a", " " * 900_000)), delay=0.3)
    sites = [web.site(MAP, {"/map.xml": large}) for _ in range(4)]
    crawl([site.url for site in sites], Seeded)
    assert all(site.paths.count("/a") == 1 for site in sites)
    assert 4 < sum(site.paths.count("/map.xml") for site in sites) <= 4 * 3


def test_many_small_sitemaps_are_fetched_side_by_side(web, monkeypatch):
    def sitemap(hit):
        in_flight.append(sum(not each.replied_at for site in sites for each in site.pages))
        return Reply(urlset(), delay=0.3)

    # So only the sizes that have been seen can make room for more.
    monkeypatch.setattr(download, "STALLS_AFTER", 60)
    in_flight, sites = [], [web.site(MAP, {"/map.xml": sitemap}) for _ in range(60)]
    crawl((), Seeded, {"sitemap_urls": [f"{site.url}/robots.txt" for site in sites]})
    assert len(in_flight) == 60
    assert max(in_flight) > download._BUDGET / download._USUAL_SIZE


class Listener(SeedingListener):
    def __init__(self):
        self.urls, self.events = [], []

    async def listed(self, origin, sitemap, entries):
        self.urls += [entry.loc for entry in entries]

    async def choose(self, origin, sitemap, pages):
        return [page for page in pages if page[0].endswith("999")]

    async def read(self, origin, coverage):
        self.events.append(not coverage.incomplete)

    def seeded(self, origin):
        self.events.append(origin)


@pytest.mark.parametrize(("second", "is_whole"), [(urlset(), True), (Reply(status=404), False)])
def test_a_listener_hears_of_each_page_of_a_long_sitemap_once(web, second, is_whole):
    class Spider(Seeded):
        async def start(self):
            SeedingHooks.of(self.crawler).listeners.append(listener)
            async for request in super().start():
                yield request

    listener, site = Listener(), web.site(MAP)
    site.routes["/map.xml"] = index("/1.xml", "/2.xml")
    site.routes |= {"/1.xml": listing(site.url, 8000), "/2.xml": second}
    assert len(seed(site, Spider)) == 8
    assert (listener.urls, listener.events) == (site.urls(8000), [is_whole, site.url])
