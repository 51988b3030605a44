"""A cluster's seeds, under a duplicate filter of the user's and while Redis takes no writes."""

from threading import Timer

import pytest
from scrapy_redis.dupefilter import RFPDupeFilter

from ...support.cluster import PLAIN_QUEUE
from ...support.content import page, robots, urlset
from ...support.crawling import crawl, crawl_together
from ...support.seeding import Seeded
from ...support.server import Reply


class InAHash(RFPDupeFilter):
    def request_seen(self, request):
        assert request.url.startswith("http://127.")
        return not self.server.hset(self.key, request.url, 1)


class ByUrl(RFPDupeFilter):
    def request_fingerprint(self, request):
        assert request.url.startswith("http://127.")
        return request.url


def shop(web, count):
    site = web.site(robots(), {"/": Reply(page("/p0", "/own"), delay=0.1)})
    site.routes["/sitemap.xml"] = urlset(*site.urls(count))
    return site


@pytest.mark.parametrize("dupefilter", [InAHash, ByUrl])
def test_workers_with_a_users_filter_fetch_each_page_once(web, cluster, dupefilter):
    site = shop(web, 40)
    cluster["DUPEFILTER_CLASS"] = f"{__name__}.{dupefilter.__name__}"
    crawl_together(*[([site.url + "/"], Seeded, (), cluster)] * 2)
    assert len(site.pages) == len(set(site.paths)) == 43
    crawl([site.url + "/again"], Seeded, **cluster)
    assert site.paths.count("/p1") == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"SCHEDULER_PERSIST": False},
        {"SCHEDULER_FLUSH_ON_START": True},
        {"SCHEDULER_PERSIST": False, **PLAIN_QUEUE},
    ],
    ids=["at close", "at start", "plain queue"],
)
def test_a_flush_forgets_the_seeds_too(web, cluster, settings):
    site = shop(web, 2)
    cluster |= settings | {"DUPEFILTER_CLASS": f"{__name__}.InAHash"}
    for _ in range(2):
        crawl([site.url + "/"], Seeded, **cluster)
    assert site.paths == sorted(["/", "/own", "/p0", "/p1", "/sitemap.xml"] * 2)


@pytest.mark.parametrize("fault", ["read-only", "no replicas"])
def test_no_page_is_lost_while_redis_takes_no_writes(web, cluster, server, fault):
    def refuse_writes(is_on):
        if fault == "read-only":
            server.replicaof(*((primary.host, primary.port) if is_on else ("NO", "ONE")))
        else:
            server.config_set("min-replicas-to-write", int(is_on))

    def outage(hit):
        refuse_writes(True)
        recovery.start()
        return page("/", "/a", "/a", "/p0")

    # It never answers a replica, so the data stays.
    primary = web.site()
    site, recovery = shop(web, 100), Timer(0.7, refuse_writes, [False])
    site.default = lambda hit: page(f"/link/{hit.path[2:]}" if hit.path[1] == "p" else "/")
    site.routes["/p5"] = outage
    result = crawl([site.url + "/"], Seeded, **cluster)
    recovery.join()
    assert (result.reason, len(site.pages), len(set(site.paths))) == ("finished", 203, 203)
