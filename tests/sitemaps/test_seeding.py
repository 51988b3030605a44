"""SitemapSeedMixin."""

import gzip
from datetime import UTC, datetime
from itertools import islice

import pytest
import scrapy
from scrapy import Request
from scrapy.exceptions import CloseSpider

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import closed_hours, index, page, robots, urlset
from ..support.crawling import crawl
from ..support.seeding import MAP, Seeded, seed
from ..support.server import Reply, in_turn, redirect


def test_indexes_are_followed_once_each_and_a_broken_sitemap_stops_no_other(web, log, queue):
    routes = {
        "/map.xml": index("/gone.xml", "/reset.xml", "/junk.xml", "/inner.xml", "/map.xml"),
        "/gone.xml": Reply(status=404),
        "/reset.xml": Reply(fault="reset"),
        "/junk.xml": b"\x00\x01",
        "/inner.xml": index("/map.xml", "/a.xml", "/b.gz"),
        "/a.xml": Reply(gzip.compress(urlset("/a").encode()), headers={"X-Robots-Tag": "nofollow"}),
        "/b.gz": "/b\n/a\n",
    }
    site = web.site(MAP, routes)
    # The resets could make a control of a seed, and so ask for it again.
    assert seed(site, settings=queue | {"ROBOTS_LEARN_LIMITS": False}) == ["/a", "/b"]
    assert [site.paths.count(path) for path in ("/map.xml", "/a")] == [1, 1]
    assert (log.count("gone.xml"), log.count("reset.xml"), log.count("listed again")) == (1, 1, 1)


def test_a_download_that_breaks_off_is_tried_again_and_never_gives_half_a_url(web, log):
    lines = "/first\n/second-page\n"
    once = web.site(MAP, {"/map.xml": in_turn(Reply(lines, fault="cut"), lines)})
    assert seed(once) == ["/first", "/second-page"]
    assert seed(web.site(MAP, {"/map.xml": Reply(lines, fault="cut")})) == ["/first"]
    assert log.count("broke off") == 1


def test_index_depth_is_limited(web, log):
    site = web.site(MAP)
    site.default = lambda hit: index(hit.path + "x") if "map" in hit.path else page()
    seed(site)
    assert len(site.pages) == 1 + 11
    assert log.count("more than 10 indexes deep") == 1


def test_without_sitemap_lines_the_usual_path_is_tried(web):
    assert seed(web.site(routes={"/sitemap.xml": urlset("/a")})) == ["/a"]


def test_html_gives_its_links_only_when_it_is_declared(web, log):
    assert seed(web.site(robots("Sitemap: /map.htm"), {"/map.htm": page("/a")})) == ["/a"]
    assert seed(web.site(routes={"/sitemap.xml": page("/a")})) == []
    assert log.count("No sitemap seeds") == 1


def test_a_site_without_seeds_is_explained(web, log):
    seed(web.site(routes={"/sitemap.xml": Reply(status=404)}))
    assert log.count("robots.txt names no sitemap") == log.count("HTTP 404") == 1


def test_a_sitemap_on_a_cdn_is_read_and_foreign_entries_are_counted(web, log):
    cdn, foreign, allowed, moved = (web.site() for _ in range(4))
    site = web.site(redirect(f"{moved.url}/rules"))
    moved.routes["/rules"] = robots(f"Sitemap: {cdn.url}/index.xml")
    cdn.routes["/index.xml"] = index("/map.xml", f"{foreign.url}/map.xml")
    entries = [f"{each.url}/a" for each in (site, foreign, allowed, moved, cdn)]
    cdn.routes["/map.xml"] = urlset(*entries, "file:///etc/passwd", "http://[bad")
    result = crawl([site.url], Seeded, {"allowed_domains": [site.host, allowed.host]})
    assert ["/a" in each.paths for each in (site, allowed, moved, cdn)] == [
        True,
        True,
        False,
        False,
    ]
    assert foreign.hits == []
    assert result.stats["robots/sitemap/skipped/foreign"] >= 3
    assert log.count(f"{foreign.url}/map.xml") == 1


def test_sitemaps_and_seeds_leave_by_the_start_requests_proxy(web):
    proxy = web.site(MAP, {"/map.xml": urlset("http://www.shop.test/a")})
    crawl([Request("http://shop.test/", meta={"proxy": proxy.url})], Seeded)
    assert proxy.paths == ["/", "/a", "/map.xml"]


def test_sitemap_spiders_attributes_are_honoured(web):
    class Spider(Seeded):
        sitemap_rules = [("/shop/", "parse_shop")]
        sitemap_follow = ["shop"]
        sitemap_alternate_links = True

        def parse_shop(self, response):
            self.metas[response.url] = response.meta

    alternate = '<link rel="alternate" hreflang="de" href="/de/shop/a"/>'
    routes = {
        "/map.xml": index("/shop.xml", "/blog.xml"),
        "/shop.xml": urlset(("/shop/a", alternate), "/about"),
    }
    site = web.site(MAP, routes)
    assert seed(site, Spider) == ["/de/shop/a", "/shop/a"]
    assert "/blog.xml" not in site.paths


def test_sitemap_urls_need_no_start_request(web):
    direct = web.site(MAP, {"/own.xml": urlset("/a")})
    through_robots = web.site(MAP, {"/map.xml": urlset("/b")})
    urls = f"{direct.url}/own.xml,{through_robots.url}/robots.txt"
    crawl(spider=Seeded, arguments={"sitemap_urls": urls})
    assert (direct.paths, through_robots.paths) == (["/a", "/own.xml"], ["/b", "/map.xml"])


def test_a_filter_written_for_sitemap_spider_works_unchanged(web):
    class Spider(Seeded):
        def sitemap_filter(self, entries):
            for entry in islice(sorted(entries, key=lambda each: each["lastmod"], reverse=True), 2):
                entry["loc"] += "?new"
                yield entry

    entries = [(f"/p{n}", f"<lastmod>{1000 + n}-01-01</lastmod>") for n in range(1000)]
    assert seed(web.site(MAP, {"/map.xml": urlset(*entries)}), Spider) == ["/p998?new", "/p999?new"]


@pytest.mark.parametrize("since", ["2h", "2026-01-01", datetime(2026, 1, 1)])
def test_sitemap_since_skips_old_entries_and_old_sitemaps_only_on_request(web, since):
    old, today = "<lastmod>2020-01-01</lastmod>", f"<lastmod>{datetime.now(UTC).date()}</lastmod>"
    routes = {
        "/map.xml": index(("/pages.xml", old)),
        "/pages.xml": urlset(("/old", old), ("/new", today), "/undated"),
    }
    assert seed(web.site(MAP, routes), sitemap_since=since) == ["/new", "/undated"]
    assert seed(web.site(MAP, routes), sitemap_since=since, sitemap_trust_index_dates="1") == []


def test_a_bad_sitemap_since_stops_the_crawl():
    with pytest.raises(Exception, match="sitemap_since must be a date"):
        crawl(spider=Seeded, arguments={"sitemap_since": "01/02/2026"})


class Stopping(Seeded):
    def parse(self, response):
        self.metas[response.url] = response.meta
        if len(self.metas) == self.stop_after:
            raise CloseSpider


def big_site(web, children, each):
    maps = {f"/{c}.xml": urlset(*(f"/{c}/{n}" for n in range(each))) for c in range(children)}
    return web.site(MAP, {"/map.xml": index(*maps), **maps}, latency=0.01)


def test_seeding_is_lazy_and_starves_no_site(web):
    big, small = big_site(web, 3, 5000), big_site(web, 1, 5)
    result = crawl([big.url, small.url], Stopping, {"stop_after": 80})
    assert len(small.pages) == 8
    assert "/1.xml" not in big.paths
    assert result.stats["robots/sitemap/seeds"] < 500


def test_a_sitemap_over_five_megabytes_does_not_stall_the_crawl(web):
    site = web.site(MAP, {"/map.xml": urlset(*((f"/p{n}", " " * 40_000) for n in range(200)))})
    assert len(seed(site)) == 200


def test_a_job_stopped_in_the_middle_of_a_sitemap_loses_no_page(web, tmp_path):
    site, job = big_site(web, 3, 150), str(tmp_path / "job")
    crawl([site.url], Stopping, {"stop_after": 160}, JOBDIR=job)
    assert len(site.pages) < 400
    assert crawl(spider=Seeded, JOBDIR=job).reason == "finished"
    pages = [path for path in site.paths if not path.endswith(".xml")]
    assert len(pages) == len(set(pages)) == 1 + 450
    assert site.paths.count("/0.xml") == 1


def test_a_sitemap_behind_closed_hours_is_read_on_the_next_run(web, tmp_path):
    cdn, job = web.site(robots(closed_hours())), str(tmp_path / "job")
    site = web.site(robots(f"Sitemap: {cdn.url}/map.xml"))
    cdn.routes["/map.xml"] = urlset(f"{site.url}/a")
    assert crawl([site.url], Seeded, JOBDIR=job).reason == "robots_deferred"
    cdn.routes["/robots.txt"] = robots()
    assert crawl([site.url], Seeded, JOBDIR=job).reason == "finished"
    assert site.paths == ["/", "/a"]


def test_seeding_survives_a_short_outage(web):
    assert seed(web.site(in_turn(Reply(status=503), MAP), {"/map.xml": urlset("/a")})) == ["/a"]


def test_the_mixin_still_seeds_when_obeying_is_off(web, log):
    site = web.site(MAP + "Disallow: /\nCrawl-delay: 200", {"/map.xml": urlset("/a")})
    assert seed(site, settings={"ROBOTSTXT_OBEY": False}) == ["/a"]
    assert log.count("ROBOTSTXT_OBEY") == len(log.warnings) == 1


def test_without_the_add_on_the_mixin_says_so(web, log):
    assert seed(web.site(MAP), settings={"ADDONS": {}}) == []
    assert log.count("scrapy_robots_ext.Addon") == 1


def test_the_mixin_must_come_first():
    with pytest.raises(TypeError, match="before its spider class"):
        type("Backwards", (scrapy.Spider, SitemapSeedMixin), {})


def test_closing_while_a_sitemap_waits_for_its_turn_refuses_nothing(web, log):
    class Spider(Seeded):
        def parse(self, response):
            raise CloseSpider("done")

    site = web.site(robots("Crawl-delay: 200", "Sitemap: /map.xml"))
    result = crawl([f"{site.url}/"], Spider)
    assert (site.paths, log.warnings) == (["/"], [])
    assert "robots/refused/closing" not in result.stats


def test_seeds_and_their_entries_survive_the_marshal_queues(web, tmp_path):
    settings = {
        "JOBDIR": str(tmp_path / "job"),
        "SCHEDULER_DISK_QUEUE": "scrapy.squeues.MarshalLifoDiskQueue",
        "SCHEDULER_START_DISK_QUEUE": "scrapy.squeues.MarshalFifoDiskQueue",
    }
    entries = [(f"/p{n}", "<lastmod>2026-05-02</lastmod>") for n in range(60)]
    site = web.site(MAP, {"/map.xml": urlset(*entries)}, latency=0.01)
    first = crawl([site.url], Stopping, {"stop_after": 5}, CONCURRENT_REQUESTS=1, **settings)
    assert "scheduler/unserializable" not in first.stats
    metas = crawl(spider=Seeded, **settings).spider.metas
    assert {meta["sitemap_entry"].lastmod.day for meta in metas.values()} == {2}
    assert [path for path in site.paths if "/p" in path] == sorted(dict(entries))


class Member(Seeded):
    sitemap_after = "logged_in"

    async def start(self):
        yield scrapy.FormRequest(self.login, self.logged_in, method="POST", meta={"cookiejar": 7})

    def logged_in(self, response):
        pass


def test_seeds_wait_for_the_login_and_share_its_cookies(web, monkeypatch):
    # Scrapy would download the list of public suffixes.
    monkeypatch.setattr("scrapy.downloadermiddlewares.cookies._is_public_domain", lambda _: False)
    login = Reply(headers={"Set-Cookie": "member=1"}, delay=0.1)
    site = web.site(MAP, {"/login": login, "/map.xml": urlset("/a")})
    crawl((), Member, {"login": f"{site.url}/login"})
    cookies = [(hit.path, hit.headers.get("cookie")) for hit in site.pages]
    assert cookies == [("/login", None), ("/map.xml", "member=1"), ("/a", "member=1")]


def test_a_login_that_fails_leaves_the_seeds_with_an_error(web, log):
    site = web.site(MAP, {"/login": Reply(status=403), "/map.xml": urlset("/a")})
    assert crawl((), Member, {"login": f"{site.url}/login"}).reason == "robots_deferred"
    assert (site.paths, log.count("sitemap_after", 40)) == (["/login"], 1)


def test_a_resumed_job_seeds_though_its_login_is_filtered_as_a_duplicate(web, tmp_path):
    class Spider(Member, Stopping):
        pass

    site = big_site(web, 1, 150)
    for stop_after in (5, 0):
        arguments = {"login": f"{site.url}/login", "stop_after": stop_after}
        result = crawl((), Spider, arguments, JOBDIR=str(tmp_path / "job"))
    assert (result.reason, len(set(site.paths))) == ("finished", 3 + 150)


def test_sitemap_after_must_name_a_method():
    with pytest.raises(Exception, match="sitemap_after must be the name"):
        crawl(spider=Seeded, arguments={"sitemap_after": "loged_in"})


def test_links_found_while_the_crawl_closes_are_kept_for_the_next_run(web, tmp_path):
    class Spider(Seeded):
        def parse(self, response):
            if response.url.endswith("/stop"):
                raise CloseSpider
            return super().parse(response)

    late = Reply(page(*(f"/p{n}" for n in range(600))), delay=0.3)
    routes = {"/map.xml": urlset("/stop", "/late"), "/late": late, "/stop": Reply(delay=0.1)}
    stats = crawl([web.site(MAP, routes).url], Spider, JOBDIR=str(tmp_path / "job")).stats
    assert stats["scheduler/enqueued/disk"] == 3 + 600
