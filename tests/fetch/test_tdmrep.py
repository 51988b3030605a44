"""tdmrep.json is fetched with the same care as robots.txt."""

import json

import pytest

from scrapy_robots_ext import Disallowed, Unreachable

from ..support.content import delay, page, robots
from ..support.crawling import crawl
from ..support.server import Reply, in_turn, redirect

PATH = "/.well-known/tdmrep.json"
FILE = json.dumps(
    [{"location": "/news/free", "tdm-reservation": 0}, {"location": "/news", "tdm-reservation": 1}]
)
ALLOWED = ["/about", "/news/free"]


def mine(site, **settings):
    urls = [site.url + path for path in ("/news/1", *ALLOWED)]
    return crawl(urls, **{"ROBOTS_PURPOSE": "ai-train"} | settings)


def pages(site):
    return [path for path in site.paths if path.startswith(("/news", "/about"))]


def test_it_is_fetched_once_before_the_first_page_and_takes_a_turn(web, queue):
    site = web.site(delay(0.2), {PATH: Reply(FILE, delay=0.1)})
    result = mine(site, **queue)
    assert [hit.path for hit in site.hits[:2]] == ["/robots.txt", PATH]
    assert site.paths == [PATH, *ALLOWED]
    assert min(site.gaps) >= 0.2
    [error] = result.errors
    assert (type(error), error.reason) == (Disallowed, "purpose")
    assert "/news in tdmrep.json" in str(error)
    assert result.stats["robotstxt/request_count"] == 1
    assert result.stats["robots/tdmrep/request_count"] == 1


@pytest.mark.parametrize("purpose", [None, "search"])
def test_it_is_not_fetched_without_a_purpose_that_it_speaks_of(web, purpose):
    site = web.site(routes={PATH: FILE})
    mine(site, ROBOTS_PURPOSE=purpose)
    assert site.paths == ["/about", "/news/1", "/news/free"]


@pytest.mark.parametrize(
    "settings", [{}, {"ROBOTS_REPORT_ONLY": True, "ROBOTSTXT_OBEY": False}], ids=["obey", "report"]
)
def test_it_is_not_fetched_where_robots_txt_forbids_it(web, settings):
    site = web.site(robots("Disallow: /.well-known/"), {PATH: FILE})
    moved = web.site(robots("Disallow: /moved"), {PATH: redirect("/moved"), "/moved": FILE})
    for each, more in ((site, []), (moved, [PATH])):
        result = mine(each, **settings)
        assert each.paths == [*more, "/about", "/news/1", "/news/free"]
        assert not [name for name in result.stats if "refuse" in name or "forbidden" in name]


def test_a_missing_or_broken_file_reserves_nothing(web):
    replies = [Reply(FILE, 404), Reply(FILE, 403), Reply(page()), redirect(PATH)]
    sites = [web.site(routes={PATH: reply}) for reply in replies]
    crawl([f"{site.url}/news/1" for site in sites], ROBOTS_PURPOSE="ai-train")
    assert [site.paths for site in sites] == [[PATH, "/news/1"]] * 4


@pytest.mark.parametrize("status", [429, 503])
def test_pages_wait_through_its_outage(web, queue, status):
    site = web.site(routes={PATH: in_turn(Reply(status=status), FILE)})
    result = mine(site, **queue)
    assert site.paths == [PATH, PATH, *ALLOWED]
    assert result.reason == "finished"


def test_pages_are_deferred_when_the_outage_lasts(web, queue):
    site = web.site(routes={PATH: Reply(status=500)})
    result = mine(site, ROBOTS_UNREACHABLE_WAIT=0, **queue)
    assert pages(site) == []
    assert [type(error) for error in result.errors] == [Unreachable] * 3
    assert "tdmrep.json is unreachable (HTTP 500)" in str(result.errors[0])
    assert result.reason == "robots_deferred"


def test_a_redirect_binds_the_first_origin_and_keeps_the_other_sites_pace(web, queue):
    other = web.site(delay(0.2), {"/a": redirect("/b"), "/b": FILE})
    site = web.site(routes={PATH: redirect(f"{other.url}/a")})
    mine(site, **queue)
    assert (pages(site), other.paths) == (ALLOWED, ["/a", "/b"])
    assert min(other.gaps) >= 0.2


def test_robots_timeout_does_not_count_the_wait_for_its_turn_or_slot(web):
    site = web.site(delay(1.2), {PATH: redirect("/moved"), "/moved": FILE})
    slotted = web.site(redirect("/moved"), {"/moved": robots("Disallow: /")})
    result = crawl(
        [f"{site.url}/news/1", f"{slotted.url}/"],
        ROBOTS_PURPOSE="ai-train",
        ROBOTS_TIMEOUT=1,
        DOWNLOAD_SLOTS={slotted.host: {"delay": 2.4}},
    )
    assert [type(error) for error in result.errors] == [Disallowed] * 2
    assert "robots/unreachable" not in result.stats


def test_a_file_that_expires_sooner_than_the_pace_allows_a_page_starves_none(web, queue):
    site = web.site(delay(0.4), {PATH: FILE})
    mine(site, ROBOTS_CACHE_TTL=0.01, **queue)
    assert pages(site) == ALLOWED
    assert min(site.gaps) >= 0.4


def test_a_store_shares_it_and_keeps_it_through_an_outage(web, tmp_path):
    site, store = web.site(routes={PATH: FILE}), f"sqlite://{tmp_path}/store.db"
    mine(site, ROBOTS_STORE=store)
    mine(site, ROBOTS_STORE=store)
    assert site.paths.count(PATH) == 1
    site.routes[PATH] = Reply(status=503)
    mine(site, ROBOTS_STORE=store, ROBOTS_CACHE_TTL=0.001)
    assert site.paths.count(PATH) > 1
    assert pages(site) == sorted(ALLOWED * 3)


@pytest.mark.parametrize("ignore_missing", [False, True])
def test_the_http_cache_replays_it_only_offline(web, tmp_path, ignore_missing):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    site = web.site(delay(0.05), {PATH: in_turn("[]", FILE)})
    assert len(mine(site, **cache).items) == 3
    assert len(mine(site, **cache).items) == 2
    web.close()
    result = mine(site, **cache, HTTPCACHE_IGNORE_MISSING=ignore_missing)
    assert (len(result.items), [error.reason for error in result.errors]) == (2, ["purpose"])


def test_report_only_counts_a_reserved_page_and_does_not_wait_for_an_outage(web):
    site, down = web.site(routes={PATH: FILE}), web.site(routes={PATH: Reply(status=503)})
    result = mine(site, ROBOTS_REPORT_ONLY=True)
    assert (len(result.items), result.stats["robots/would_refuse/purpose"]) == (3, 1)
    assert len(mine(down, ROBOTS_REPORT_ONLY=True).items) == 3


def test_a_header_outranks_the_file_and_a_meta_tag_the_header(web):
    def says(header, tag=None):
        head = f'<meta name="tdm-reservation" content="{tag}">' if tag else ""
        return Reply(page(head=head), headers={"tdm-reservation": header})

    routes = {
        "/news/free/file": Reply(),
        "/news/free/header": says("1"),
        "/news/free/tag-frees": says("1", "0"),
        "/news/free/tag-reserves": says("0", "1"),
    }
    site = web.site(routes=routes | {PATH: FILE})
    result = crawl([site.url + path for path in routes], ROBOTS_PURPOSE="ai-train")
    usage = [result.spider.metas[site.url + path]["robots_usage"]["ai-train"] for path in routes]
    assert usage == [True, False, True, False]
    assert sorted(item["url"].rpartition("/")[2] for item in result.items) == ["file", "tag-frees"]
