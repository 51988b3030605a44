"""Finding the sitemap that is there, and keeping its seeds on the site."""

from urllib.parse import urlsplit

import pytest
from scrapy import Request

from ..support.content import closed_hours, index, page, robots, urlset
from ..support.crawling import crawl
from ..support.seeding import MAP, Seeded, seed, seeds_of
from ..support.server import Reply, in_turn, redirect

MISSING = Reply(status=404)
NAMES = ["sitemap.xml", "sitemap_index.xml", "sitemap-index.xml"]
GUESSES = [folder + name for folder in ("/", "/docs/") for name in NAMES]
LINK = '<html><head><link rel="sitemap" href="/maps/all.xml"></head></html>'


def bare_site(web, rules=None, routes=()):
    site = web.site(rules, {"/": page(), **dict(routes)})
    site.default = MISSING
    return site


def guesses(site):
    return [hit.path for hit in site.pages if "sitemap" in hit.path]


@pytest.fixture
def named(web, monkeypatch):
    """Crawl sites with names, through a proxy. Returns the result and the URLs asked for."""

    def run(start, routes, **arguments):
        def reply(hit):
            found = routes.get(
                hit.target, page() if urlsplit(hit.target).path[1:2] in "ab" else None
            )
            return found(hit) if callable(found) else found or MISSING

        proxy = web.site(reply)
        proxy.default = reply
        monkeypatch.setenv("http_proxy", proxy.url)
        return crawl([start], Seeded, arguments), [hit.target for hit in proxy.hits]

    return run


def test_guesses_go_in_order_and_stop_at_the_first_that_answers(web):
    for number, path in enumerate(GUESSES, 1):
        site = bare_site(web, routes={path: urlset("/docs/a"), "/docs/a": page()})
        assert seed(site, start="/docs/index.html") == ["/docs/a"]
        assert guesses(site) == GUESSES[:number]


@pytest.mark.parametrize(
    "dead", [MISSING, Reply(status=500), Reply(fault="reset"), page("/"), "Not found", ""]
)
def test_dead_sitemap_lines_lead_to_the_guesses(web, dead):
    routes = {"/map.xml": dead, "/sitemap.xml": dead, "/sitemap_index.xml": urlset("/a")}
    assert "/a" in seed(web.site(MAP, routes))


@pytest.mark.parametrize("delay", [0, 0.3], ids=["before the guesses end", "after"])
@pytest.mark.parametrize(
    "head",
    [
        LINK,
        "<html><LINK TYPE=application/xml HREF=' maps/all.xml ' REL='index Sitemap'>",
        '<html><base href="/maps/"><link rel=sitemap href=gone.xml><link rel=sitemap href=all.xml>',
    ],
)
def test_the_start_pages_link_leads_to_the_sitemap(web, log, head, delay):
    routes = {"/": Reply(head, delay=delay), "/maps/all.xml": urlset("/a"), "/a": page()}
    assert (seed(bare_site(web, routes=routes)), log.warnings) == (["/a"], [])


@pytest.mark.parametrize("case", ["named", "guessed", "not the start page", "another site"])
def test_a_link_is_left_alone(web, case):
    other = web.site(routes={"/": LINK})
    rules, routes = {
        "named": (MAP, {"/": LINK, "/map.xml": urlset()}),
        "guessed": (None, {"/": LINK, "/sitemap.xml": urlset()}),
        "not the start page": (None, {"/": page("/b"), "/b": LINK}),
        "another site": (None, {"/": redirect(f"{other.url}/")}),
    }[case]
    site = bare_site(web, rules, routes)
    seed(site)
    assert "/maps/all.xml" not in site.paths + other.paths


def test_a_resumed_job_remembers_the_link(web, tmp_path):
    routes = {"/": LINK, "/maps/all.xml": in_turn(*[Reply(status=502)] * 2, urlset("/a"))}
    site = bare_site(web, routes=routes | {"/a": page()})
    settings = {"JOBDIR": str(tmp_path / "job"), "RETRY_ENABLED": False}
    assert crawl([site.url + "/"], Seeded, **settings).reason == "robots_deferred"
    assert seeds_of(crawl([], Seeded, **settings)) == [f"{site.url}/a"]


@pytest.mark.parametrize("rules", [None, robots("Sitemap: /sitemap.xml")])
def test_a_well_formed_sitemap_is_read_despite_a_404(web, log, rules):
    routes = {"/sitemap.xml": Reply(index("/1.xml"), 404), "/1.xml": Reply(urlset("/a"), 404)}
    assert (seed(web.site(rules, routes)), log.warnings) == (["/a"], [])


@pytest.mark.parametrize(
    "body",
    [
        page("/a"),
        "/a",
        urlset(),
        urlset("/a").replace("</urlset>", ""),
        "<rss><channel><item><link>/a</link></item></channel></rss>",
    ],
)
def test_any_other_404_is_a_missing_sitemap(web, log, body):
    assert seed(web.site(MAP, {"/map.xml": Reply(body, 404)})) == []
    assert log.count("The sitemap") >= log.count("was not read (HTTP 404).") == 1


@pytest.mark.parametrize("path", ["/map.xml", "/MAP.XML?page=2", "/map.xml.gz", "/moved"])
@pytest.mark.parametrize("reply", [page("/a"), redirect("/home")])
def test_a_page_in_place_of_an_xml_file_is_a_failed_sitemap(web, log, path, reply):
    if path == "/moved":
        reply = redirect("/new.xml")
    routes = {path: reply, "/home": page("/a"), "/new.xml": page("/a")}
    site = bare_site(web, robots(f"Sitemap: {path}"), routes)
    result = crawl([site.url], Seeded)
    assert ("/a" in site.paths, result.stats["robots/sitemap/failed"]) == (False, 1)
    assert log.count("The sitemap") == 1 <= log.count("it is an HTML page")


def test_nothing_is_guessed_when_one_line_answers(web):
    site = bare_site(web, MAP + "Sitemap: /gone.xml", {"/map.xml": urlset()})
    seed(site)
    assert guesses(site) == []


def test_guesses_obey_the_rules_and_the_pace(web):
    site = bare_site(web, robots("Disallow: /sitemap.xml", "Crawl-delay: 0.1"))
    seed(site, start="/docs/")
    assert guesses(site) == GUESSES[1:]
    assert min(site.gaps) >= 0.1


def test_each_folder_may_have_its_own_sitemap_and_few_are_tried_in_vain(web):
    site = bare_site(web, routes={f"/{n}/sitemap.xml": urlset(f"/{n}/a") for n in (0, 1)})
    crawl([f"{site.url}/{n}/" for n in range(30)], Seeded)
    assert {"/0/a", "/1/a"} <= set(site.paths)
    assert len(guesses(site)) == 3 + 2 + 3 * 3


def test_a_folder_is_found_through_the_start_pages_redirect(web, log):
    routes = {"/docs": Reply(status=301, headers={"Location": "/docs/"}, delay=0.1)}
    site = bare_site(web, routes=routes | {"/docs/sitemap.xml": urlset("/a"), "/a": page()})
    assert (seed(site, start="/docs"), log.warnings) == (["/a"], [])


@pytest.mark.parametrize(("old", "new"), [("a.test", "www.a.test"), ("www.a.test", "a.test")])
@pytest.mark.parametrize("rules", [None, MAP])
def test_the_site_is_followed_to_its_twin(named, log, old, new, rules):
    path = "map.xml" if rules else "sitemap.xml"
    routes = {
        f"http://{old}/": redirect(f"http://{new}/"),
        f"http://{new}/robots.txt": rules,
        f"http://{new}/{path}": urlset("/a"),
    }
    result, _ = named(f"http://{old}/", routes, allowed_domains=[old])
    assert (seeds_of(result), log.warnings) == ([f"http://{new}/a"], [])


@pytest.mark.parametrize("has_moved", [True, False])
def test_a_new_name_is_followed_only_when_robots_txt_has_moved_there(named, has_moved):
    routes = {"http://old.test/": redirect("http://new.test/")}
    routes["http://new.test/sitemap.xml"] = urlset("/a")
    if has_moved:
        routes["http://old.test/robots.txt"] = redirect("http://new.test/robots.txt")
    result, asked = named("http://old.test/", routes)
    assert seeds_of(result) == ["http://new.test/a"] * has_moved
    assert ("http://new.test/sitemap.xml" in asked) == has_moved


def test_no_seed_leaves_allowed_domains_but_for_the_twin(named):
    away = redirect("http://other.test/a")
    listed = ["http://a.test/a", "http://a.test/away", "/again", "/back", "http://sub.a.test/a"]
    routes = {
        "http://www.a.test/sitemap.xml": urlset(*listed),
        "http://a.test/away": away,
        # Scrapy's own check lets the redirect of a retry pass.
        "http://www.a.test/again": in_turn(Reply(status=500), away),
        "http://www.a.test/back": redirect("http://a.test/b"),
    }
    result, asked = named("http://www.a.test/", routes, allowed_domains=["www.a.test"])
    assert seeds_of(result) == ["http://a.test/a", "http://a.test/b"]
    assert {urlsplit(url).hostname for url in asked} == {"a.test", "www.a.test"}
    assert result.stats["robots/sitemap/skipped/offsite"] == 2


def test_a_link_does_not_inherit_a_seeds_leave_to_go_offsite(web, monkeypatch):
    class Spider(Seeded):
        allowed_domains = ["www.a.test"]

        def parse(self, response):
            yield Request("http://other.test/b", meta=response.meta)

    proxy = web.site(MAP, {"/map.xml": urlset("http://a.test/a")})
    monkeypatch.setenv("http_proxy", proxy.url)
    crawl(["http://www.a.test/"], Spider)
    assert proxy.paths == ["/", "/a", "/map.xml"]


@pytest.mark.parametrize("cause", ["busy", "closed"])
def test_a_sitemap_left_unread_for_a_passing_cause_defers_the_crawl(web, log, cause):
    cdn = web.site(robots(closed_hours()) if cause == "closed" else None)
    cdn.default = Reply(status=502)
    site = web.site(robots(f"Sitemap: {cdn.url}/map.xml"))
    assert crawl([site.url], Seeded).reason == "robots_deferred"
    assert log.count(f"{cdn.url}/map.xml was not read", 40) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(status=500), "robots_deferred"),
        (Reply(fault="hang"), "robots_deferred"),
        (MISSING, "finished"),
    ],
)
def test_a_sitemap_in_an_index_defers_the_crawl_unless_it_is_missing(
    web, monkeypatch, reply, reason
):
    monkeypatch.setattr("scrapy_robots_ext.limits.pages._PAST_RESTART", 0.3)
    site = web.site(MAP, {"/map.xml": index("/1.xml"), "/1.xml": reply})
    assert crawl([site.url], Seeded, RETRY_ENABLED=False, DOWNLOAD_TIMEOUT=0.5).reason == reason


def test_a_sitemap_that_comes_at_the_second_try_defers_nothing(web, log):
    site = web.site(MAP, {"/map.xml": in_turn(Reply(status=502), urlset("/a"))})
    assert crawl([site.url], Seeded, RETRY_ENABLED=False).reason == "finished"
    assert ("/a" in site.paths, log.warnings) == (True, [])


def test_damaged_entries_are_counted_and_logged(web, log):
    damaged = urlset(("/a", "<title>x<br>y</title>"), "/b").replace("</urlset>", "<url></url>")
    site = web.site(MAP, {"/map.xml": index("/1.xml"), "/1.xml": damaged})
    stats = crawl([site.url], Seeded).stats
    counts = [stats[f"robots/sitemap/{name}"] for name in ("damaged", "dropped", "cut_short")]
    assert (counts, stats["robots/sitemap/seeds"]) == ([1, 1, 1], 2)
    assert log.count(f"{site.url}/1.xml") == 3
