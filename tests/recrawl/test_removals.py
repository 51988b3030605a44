"""A page is gone only when the site says so."""

import logging
import sqlite3
from contextlib import closing

import pytest
from scrapy import signals

from scrapy_robots_ext.recrawl import removals

from ..support.content import index, page, robots, urlset
from ..support.server import Reply, redirect
from .runs import Shop, dated

NEWS = """<n:news xmlns:n="http://www.google.com/schemas/sitemap-news/0.9">
<n:publication_date>2026-05-0{}T08:00:00Z</n:publication_date></n:news>"""


def listing(*paths):
    return urlset(*(dated(path, 1) for path in paths))


def numbered(count):
    return [f"/p{number}" for number in range(count)]


def test_a_page_that_has_left_is_asked_for_once_and_its_status_decides(runs):
    replies = {
        "/404": Reply(status=404),
        "/410": Reply(status=410),
        "/301": redirect("/kept", 301),
        "/308": redirect("/elsewhere", 308),
        "/served": Reply(),
        "/slash": redirect("/slash/", 301),
        "/302": redirect("/kept"),
        "/202": Reply(b"", 202),
        "/401": Reply(status=401),
        "/500": Reply(status=500),
    }
    runs.site.routes["/sitemap.xml"] = listing("/kept", *replies)
    runs.run()
    runs.site.routes |= {"/sitemap.xml": listing("/kept"), **replies}
    assert runs.run(ROBOTS_LEARN_LIMITS=False) == sorted([*replies, "/slash/"])
    assert (runs.gone, runs.unlisted) == (["/301", "/308", "/404", "/410"], ["/served", "/slash"])
    assert (runs.parsed, runs.result.errors, runs.result.reason) == ([], [], "finished")
    undecided = ["/202", "/302", "/401", "/500"]
    runs.remove(*undecided)
    assert (runs.run(), runs.gone, runs.unlisted) == (undecided, undecided, [])
    assert runs.run() == []


def test_checks_obey_robots_txt_and_come_last(runs):
    runs.site.routes["/sitemap.xml"] = listing("/kept", "/no", "/left")
    runs.run(ROBOTS_STORE="memory://")
    runs.site.routes |= {
        "/robots.txt": robots("Disallow: /no"),
        "/sitemap.xml": listing("/kept", *numbered(80)),
    }
    runs.remove("/no", "/left")
    assert "/no" not in runs.run(ROBOTS_STORE="memory://")
    assert (runs.site.pages[-1].path, runs.gone) == ("/left", ["/left"])


@pytest.mark.parametrize(
    "trouble",
    [urlset(), Reply(status=404), listing(*numbered(40))[:150], page("/p0"), listing("/other")],
    ids=["empty", "missing", "cut short", "HTML", "other pages"],
)
def test_a_sitemap_at_fault_costs_a_few_checks_and_its_pages_stay_as_they_were(runs, log, trouble):
    routes = runs.site.routes
    routes |= {"/sitemap.xml": index("/1.xml", "/2.xml"), "/1.xml": listing("/a", "/left")}
    routes["/2.xml"] = whole = listing(*numbered(40))
    runs.run()
    routes |= {"/1.xml": listing("/a"), "/2.xml": trouble}
    runs.remove("/left")
    assert len(runs.run()) <= 8
    assert (runs.gone, runs.unlisted) == (["/left"], [])
    assert log.count("/2.xml listed before", logging.WARNING) == 1
    routes["/2.xml"] = whole
    assert runs.run() in ([], ["/other"])


def test_a_sitemap_whose_pages_are_all_removed_is_believed(runs, log):
    routes = runs.site.routes
    routes |= {"/sitemap.xml": index("/1.xml", "/2.xml"), "/1.xml": listing("/a")}
    routes["/2.xml"] = listing(*numbered(20), "/p5-served")
    runs.run()
    routes["/sitemap.xml"] = index("/1.xml")
    runs.remove(*numbered(20))
    runs.run()
    assert (len(runs.gone), runs.unlisted, log.warnings) == (20, ["/p5-served"], [])


@pytest.mark.parametrize("change", ["robots.txt is a 403", "another folder", "all is a 404"])
def test_a_run_that_finds_other_sitemaps_or_none_calls_nothing_gone(runs, change):
    routes, paths = runs.site.routes, numbered(10)
    routes |= {"/a/sitemap.xml": listing(*paths), "/b/sitemap.xml": listing("/b/page")}
    if change != "another folder":
        routes["/robots.txt"] = robots("Sitemap: /a/sitemap.xml")
    before = dict(routes)
    runs.run(start="/a/", ROBOTS_STORE="memory://")
    if change == "all is a 404":
        runs.remove(*routes, *paths)
    elif change != "another folder":
        routes["/robots.txt"] = Reply(status=403)
    runs.run(start="/b/", ROBOTS_STORE="memory://")
    assert runs.gone == runs.unlisted == []
    routes.clear()
    routes |= before
    assert not {*runs.run(start="/a/", ROBOTS_STORE="memory://")} & {*paths}


def test_sitemaps_that_the_spider_leaves_out_cost_no_checks(runs):
    routes = runs.site.routes
    routes |= {"/sitemap.xml": index("/1.xml", "/2.xml"), "/1.xml": listing("/a", "/left")}
    routes["/2.xml"] = listing("/b")
    runs.run()
    routes["/1.xml"] = listing("/a")
    assert runs.run(arguments={"sitemap_follow": r"/1\.xml"}) == runs.unlisted == ["/left"]


def test_runs_that_are_given_different_sitemaps_of_a_site_check_nothing_of_the_other(runs):
    runs.site.routes |= {"/1.xml": listing("/a"), "/2.xml": listing("/b")}
    asked = [runs.run(arguments={"sitemap_urls": f"{runs.site.url}/{name}.xml"}) for name in "121"]
    assert asked == [["/a"], ["/b"], []]


def test_removals_are_reported_beside_a_sitemap_that_is_always_missing(runs):
    runs.site.routes["/sitemap.xml"] = index("/1.xml", "/dead.xml")
    runs.site.routes["/1.xml"] = listing("/a", "/b", "/c")
    runs.run()
    runs.site.routes["/1.xml"] = listing("/a")
    runs.remove("/b")
    runs.run()
    assert (runs.gone, runs.unlisted) == (["/b"], ["/c"])


def test_a_page_that_may_have_moved_to_a_failed_sitemap_is_not_unlisted(runs):
    routes = runs.site.routes
    routes |= {"/sitemap.xml": index("/1.xml", "/2.xml"), "/1.xml": listing("/a", "/moved")}
    routes["/2.xml"] = listing("/b")
    runs.run()
    routes |= {"/1.xml": listing("/a"), "/2.xml": Reply(status=404)}
    runs.run()
    assert runs.unlisted == []
    routes["/2.xml"] = listing("/b", "/moved")
    assert runs.run() == []


def test_stories_go_by_their_publication_date_and_leave_without_a_word(runs):
    runs.list(*((path, NEWS.format(1)) for path in ["/old", "/same", "/updated"]))
    runs.run()
    runs.list(("/same", NEWS.format(1)), ("/updated", NEWS.format(2)))
    assert (runs.run(), runs.gone, runs.unlisted) == (["/updated"], [], [])


def test_checks_are_bounded_and_those_that_decide_nothing_hold_up_no_others(runs, monkeypatch):
    monkeypatch.setattr(removals, "MAX_CHECKS", 4)
    paths = numbered(10)
    runs.site.routes["/sitemap.xml"] = listing("/kept", *paths)
    runs.run()
    runs.remove(*paths)
    runs.site.routes |= {
        "/sitemap.xml": listing("/kept"),
        **dict.fromkeys(paths[:4], redirect("/")),
    }
    assert [(len(runs.run()), len(runs.gone)) for _ in range(3)] == [(4, 0), (4, 4), (4, 2)]


@pytest.mark.parametrize("who", ["closed", "async closed", "a signal handler"])
def test_removals_are_given_again_when_their_reader_raised(runs, log, who):
    def fail(self, reason):
        raise OSError("the database is away")

    async def fail_later(self, reason):
        fail(self, reason)

    class Extension:
        closed = fail

        @classmethod
        def from_crawler(cls, crawler):
            crawler.signals.connect((extension := cls()).closed, signals.spider_closed)
            return extension

    log.expects_tracebacks = True
    runs.site.routes["/sitemap.xml"] = listing("/a", "/b", "/c")
    runs.run()
    runs.site.routes["/sitemap.xml"] = listing("/a")
    runs.remove("/b")
    if who == "a signal handler":
        runs.run(EXTENSIONS={Extension: 1})
    else:
        runs.run(type("Failing", (Shop,), {"closed": fail if who == "closed" else fail_later}))
    runs.run()
    assert (runs.gone, runs.unlisted, runs.run(), runs.gone) == (["/b"], ["/c"], [], [])


def test_a_maintenance_notice_does_not_make_a_removed_page_unlisted(runs):
    runs.list(dated("/a", 1), dated("/left", 1))
    runs.run()
    runs.list(dated("/a", 2))
    runs.site.default = page("<p>Back soon</p>")
    runs.run()
    assert runs.unlisted == []
    runs.remove("/left")
    runs.run()
    assert runs.gone == ["/left"]


def test_pages_that_always_redirected_are_not_gone_when_their_sitemap_is_empty(runs):
    runs.site.routes |= {path: redirect(f"/en{path}", 301) for path in ("/a", "/b")}
    runs.list("/a", "/b")
    runs.run()
    runs.list()
    assert (runs.run(), runs.gone, runs.unlisted) == (["/a", "/b"], [], [])


@pytest.mark.parametrize(
    ("kept", "left", "unlisted", "warnings"),
    [(dated("/a", 1), 2, 2, 0), (dated("/a", 1), 20, 0, 1), (("/a", NEWS.format(1)), 20, 0, 0)],
    ids=["few", "many", "stories"],
)
def test_pages_whose_sitemap_an_old_history_did_not_note(runs, log, kept, left, unlisted, warnings):
    runs.list(kept, *numbered(left))
    runs.run()
    with closing(sqlite3.connect(runs.path)) as db, db:
        db.execute("UPDATE listings SET sitemap = NULL")
    runs.list(kept)
    runs.run()
    assert (runs.gone, len(runs.unlisted), len(log.warnings)) == ([], unlisted, warnings)
    assert bool(runs.run()) == bool(warnings)


def test_an_empty_sitemap_and_404s_decide_nothing_until_the_start_page_is_served(runs):
    runs.list("/a", "/b")
    runs.run()
    runs.list()
    runs.remove("/", "/a", "/b")
    assert (runs.run(), runs.gone) == ([], [])
    del runs.site.routes["/"]
    assert runs.run() == runs.gone == ["/a", "/b"]
