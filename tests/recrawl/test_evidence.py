"""The sitemap is a hint, and the page is the evidence."""

import logging
import random
from datetime import UTC, datetime

import pytest

from ..support.content import index, page, robots, urlset
from ..support.crawling import REACTOR
from ..support.server import Reply, redirect
from ..support.services import serving, zyte_api
from .runs import Shop, dated

HOUR, DAY = 3600, 86400
MAY_1 = datetime(2026, 5, 1, tzinfo=UTC).timestamp()
PATHS = ["/a", "/b", "/c"]


def at(timestamp):
    return datetime.fromtimestamp(timestamp, UTC).isoformat()


def list_all(runs, day, paths=PATHS):
    runs.list(*(dated(path, day) for path in paths))


@pytest.mark.parametrize("day", ["2026-05-01", "2026-05-01T00:00:00+02:00"])
def test_a_day_that_had_not_ended_is_asked_for_on_the_next_run_and_after_its_end(runs, day):
    def run_at(hours):
        runs.now = MAY_1 + hours * HOUR
        return runs.run()

    runs.list(dated("/a", day), dated("/timed", at(MAY_1 + 1)), dated("/past", "2026-04-29"))
    run_at(3)
    runs.edit("/a")
    assert (run_at(4), runs.counts()) == (["/a"], [0, 1, 2, 0])
    assert [run_at(hours) for hours in (5, 33, 37, 60)] == [[], [], ["/a"], []]


def trouble(runs, kind, path):
    """Return what a page answers for a run. Make it before the page is edited."""
    return {
        "challenge": Reply(b"", 202, {"x-amzn-waf-action": "challenge"}),
        "waiting room": redirect(f"/wait?for={path}"),
        "one waiting room": redirect("/wait"),
        "notice": Reply(page("<p>Back soon</p>"), headers={"ETag": '"notice"'}),
        "old copy": Reply(runs.body(path)),
    }[kind]


TROUBLES = ["challenge", "waiting room", "one waiting room", "notice", "old copy"]
# Or the crawl would wait for the challenge to end.
NO_WAITING = {"ROBOTS_LEARN_LIMITS": False}


@pytest.mark.parametrize(
    "kinds", [*TROUBLES, "waiting room, notice", "notice, old copy", "old copy, waiting room"]
)
def test_what_may_not_have_been_the_page_is_fetched_again_by_the_next_run(runs, kinds):
    runs.has_etags = True
    list_all(runs, 1, [*PATHS, "/same"])
    runs.run()
    days = [{path: trouble(runs, kind, path) for path in PATHS} for kind in kinds.split(", ")]
    runs.site.routes |= {f"/wait?for={path}": page("<p>Wait</p>") for path in PATHS}
    runs.edit(*PATHS)
    runs.list(*(dated(path, 2) for path in PATHS), dated("/same", 1))
    for routes in days:
        runs.site.routes |= routes
        runs.run(**NO_WAITING)
    for path in PATHS:
        del runs.site.routes[path]
    assert runs.run() == runs.parsed == PATHS
    assert runs.run() == []


@pytest.mark.parametrize("kind", ["waiting room", "notice", "old copy"])
def test_what_lasts_is_asked_for_only_once_more(runs, kind):
    list_all(runs, 1)
    runs.run()
    runs.site.routes |= {path: trouble(runs, kind, path) for path in PATHS}
    list_all(runs, 2)
    assert [len({*runs.run()} & {*PATHS}) for _ in range(3)] == [3, 3, 0]


@pytest.mark.parametrize("which", ["new pages", "one page and the start page"])
def test_a_notice_is_noticed_without_two_changed_pages(runs, which):
    runs.list(dated("/a", 1))
    runs.run()
    due = ["/b", "/c"] if which == "new pages" else ["/a"]
    runs.list(dated("/a", 1), *(dated(path, 2) for path in due))
    troubled = due if which == "new pages" else ["/", "/a"]
    runs.site.routes |= dict.fromkeys(troubled, trouble(runs, "notice", ""))
    runs.run()
    assert runs.run() == due


@pytest.mark.parametrize("status", [200, 204])
def test_one_page_that_comes_empty_is_fetched_again(runs, status):
    runs.list(dated("/a", 1))
    runs.run()
    runs.list(dated("/a", 2))
    runs.site.routes["/a"] = Reply(b"", status)
    runs.run()
    assert runs.run() == ["/a"]


def test_a_copy_that_was_cached_before_the_change_is_not_final(runs):
    runs.list(dated("/a", at(runs.time() - 60)))
    runs.site.routes["/a"] = Reply(headers={"Age": 600})
    assert [runs.run(), runs.run()] == [["/a"], ["/a"]]
    runs.site.routes["/a"] = Reply(page("<p>new</p>"), headers={"Age": 1})
    assert [runs.run(), runs.run()] == [["/a"], []]


@pytest.mark.parametrize("status", [301, 302])
def test_dates_that_are_always_new_cost_a_304_with_apaches_etags_and_through_a_redirect(
    runs, log, status
):
    def apache(hit):
        is_same = '"1"' in hit.headers.get("if-none-match", "").split(", ")
        return Reply(b"", 304) if is_same else Reply(headers={"ETag": '"1-gzip"'})

    runs.has_etags = True
    runs.site.routes |= {"/b": apache, "/c": redirect("/c/", status)}
    list_all(runs, 1)
    runs.run()
    for day in (2, 3):
        list_all(runs, day)
        runs.run()
        assert (runs.parsed, runs.result.errors, runs.counts()) == ([], [], [0, 0, 3, 0])
    assert runs.result.stats["downloader/response_status_count/304"] == 3
    list_all(runs, 4)
    runs.edit("/a", "/c/")
    runs.run()
    assert (runs.parsed, runs.counts(), log.warnings) == (["/a", "/c/"], [0, 2, 1, 0], [])


@pytest.mark.parametrize("where", ["a script", "another URL", "a browser"])
def test_a_page_whose_content_may_lie_elsewhere_is_fetched_whole_for_a_new_date(runs, where):
    def serve(hit):
        links = [f"/api{hit.path}"] * (where == "another URL")
        text = "<p>shell</p>" if where == "a script" else f"<p>{hit.path}</p>"
        is_same = "if-none-match" in hit.headers
        return Reply(b"", 304) if is_same else Reply(page(text, *links), headers={"ETag": '"1"'})

    class Rendering:
        def process_request(self, request):
            request.meta["playwright"] = where == "a browser"

    runs.site.routes |= dict.fromkeys(PATHS, serve)
    for day in (1, 2):
        list_all(runs, day)
        runs.run(DOWNLOADER_MIDDLEWARES={Rendering: 500})
    assert runs.parsed[0] == "/a"
    assert {*PATHS} <= {*runs.parsed}


def test_without_validators_the_count_is_true_and_one_line_says_that_nothing_is_saved(runs, log):
    list_all(runs, 1)
    runs.run()
    list_all(runs, 2)
    runs.edit("/a")
    assert runs.run() == runs.parsed == PATHS
    assert runs.counts() == [0, 1, 2, 0]
    assert log.count(f"cannot save {runs.site.host} any requests", logging.WARNING) == 1


@pytest.mark.skipif(REACTOR == "none", reason="scrapy-rotating-proxies needs a reactor")
def test_a_proxy_rotator_takes_neither_a_304_nor_a_removed_page_for_a_ban(runs):
    runs.has_etags = True
    runs.site.routes["/robots.txt"] = robots("Sitemap: /sitemap.xml")
    list_all(runs, 1, [*PATHS, "/left"])
    runs.run()
    list_all(runs, 2)
    runs.remove("/left")
    middlewares = {
        "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
        "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
    }
    asked = runs.run(ROTATING_PROXY_LIST=[runs.site.url], DOWNLOADER_MIDDLEWARES=middlewares)
    assert all(hit.target.startswith("http://") for hit in runs.site.pages)
    assert (asked, runs.counts()) == ([*PATHS, "/left"], [0, 0, 3, 1])
    assert not [name for name in runs.result.stats if name.startswith("bans/")]


@pytest.mark.skipif(REACTOR != "asyncio", reason="scrapy-zyte-api's add-on chooses that reactor")
def test_with_scrapy_zyte_api_an_unchanged_site_is_asked_for_no_page(runs):
    list_all(runs, 1)
    runs.site.routes |= {path: page(*PATHS, f"<p>{path}</p>") for path in ["/", *PATHS]}
    with serving(zyte_api) as service:
        addons = {"scrapy_robots_ext.Addon": 100, "scrapy_zyte_api.Addon": 500}
        settings = {"ADDONS": addons, "ZYTE_API_KEY": "not a key", "ZYTE_API_URL": service.url}
        assert [runs.run(**settings), runs.run(**settings)] == [PATHS, []]


@pytest.mark.parametrize("seed", range(3))
def test_over_random_days_each_change_arrives_and_no_live_page_is_gone(runs, seed):
    dice, routes = random.Random(seed), runs.site.routes
    runs.has_etags, style = dice.random() < 0.5, ["day", "time", "always new"][seed % 3]
    changed_at = {f"/{number}": MAY_1 - 9 * DAY for number in range(14)}
    delivered, removed, gone = {}, set(), []
    kinds = [*TROUBLES, "empty sitemap", "failed sitemap", "no robots.txt"]
    healthy_runs = 0
    for day in range(11):
        runs.now = MAY_1 + day * DAY + 14 * HOUR
        # A trouble lasts for one run, and the last two days are quiet.
        kind = dice.choice(kinds) if healthy_runs and day < 9 and dice.random() < 0.6 else None
        edited = dice.sample(sorted(changed_at), 3) if 0 < day < 9 else []
        troubled = {path: trouble(runs, kind, path) for path in edited if kind in TROUBLES}
        runs.edit(*edited)
        # Some are edited after the last run, but on its day.
        changed_at |= {path: runs.now - dice.choice([1, 23]) * HOUR for path in edited}
        if 0 < day < 9 and (path := dice.choice(sorted(changed_at))) not in edited:
            removed.add(path)
            del changed_at[path]
        dates = {
            path: {"day": at(time)[:10], "time": at(time), "always new": at(runs.now)}[style]
            for path, time in changed_at.items()
        }
        halves = [
            urlset(*(dated(*each) for each in dates.items() if int(each[0][1:]) % 2 == rest))
            for rest in (0, 1)
        ]
        routes.clear()
        routes |= {
            "/robots.txt": robots("Sitemap: /map.xml"),
            "/map.xml": index("/0.xml", "/1.xml"),
        }
        routes |= {"/0.xml": halves[0], "/1.xml": halves[1], **troubled}
        routes |= {
            "empty sitemap": {"/0.xml": urlset()},
            "failed sitemap": {"/1.xml": Reply(status=404)},
            "no robots.txt": {"/robots.txt": Reply(status=403)},
        }.get(kind, {})
        runs.remove(*removed)

        runs.run(Shop, ROBOTS_STORE="memory://", **NO_WAITING)
        healthy_runs = 0 if kind else healthy_runs + 1
        delivered |= {
            item["url"].removeprefix(runs.site.url): item["text"] for item in runs.result.items
        }
        gone += runs.gone
        assert (set(gone) <= removed, runs.unlisted) == (True, [])
        if healthy_runs >= 2:
            assert [path for path in changed_at if delivered[path] != runs.body(path)] == []
    assert sorted(gone) == sorted(removed)
