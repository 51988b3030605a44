"""The guide's answers to everyday questions, followed as a user would."""

import shlex
import sys
import time
from contextlib import closing

import pytest
import scrapy
from scrapy.http import HtmlResponse
from scrapy.utils.spider import iterate_spider_output

from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.store.sharing import open_configured_store

from .support.content import closed_hours, delay, page, robots, urlset
from .support.crawling import LOOP_SETTINGS, REACTOR, crawl
from .support.jobs import StoreJob
from .support.manual import NO_SOURCE, PAGES, block_with, example, run_examples
from .support.programs import SCRAPY, as_options, free_port
from .support.server import Reply, in_turn

QUIET = {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
STORIES = page('<a class="story" href="/story/1">link</a>', head="<meta name=robots content=noai>")


@pytest.fixture
def in_project(start, tmp_path):
    """Runs a command of the guide in a project that has its NewsSpider."""
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    (tmp_path / "news.py").write_text(block_with("class NewsSpider"))
    addon = 'ADDONS = {"scrapy_robots_ext.Addon": 100}'
    (tmp_path / "project.py").write_text(f"SPIDER_MODULES = ['news']\n{addon}")

    def run(line, site):
        words = shlex.split(line.replace("https://shop.example", site.url))[1:]
        return start([*SCRAPY, *words, *as_options(QUIET | LOOP_SETTINGS)])

    return run


def test_the_shell_and_scrapy_parse(web, in_project):
    site, closed = web.site(routes={"/": STORIES}), web.site(robots("Disallow: /"))
    shell, parse = block_with("scrapy parse", "sh").splitlines()
    refused = "scrapy shell https://shop.example/ -c '[response]'"
    runs = [in_project(shell, site), in_project(parse, site), in_project(refused, closed)]
    assert "{'noai': True}" in runs[0].output()
    assert "'changed': None" in runs[1].output()
    assert "\n[None]" in runs[2].output()
    assert (site.paths, closed.paths) == (["/", "/story/1"], [])


def example_callbacks():
    for name in PAGES:
        for spider in run_examples(name).values():
            if isinstance(spider, type) and "name" in vars(spider) and spider.name != "stock":
                yield from ((spider, each) for each in vars(spider) if each.startswith("parse"))


def test_no_example_spider_needs_meta_that_only_a_seed_or_a_crawl_has():
    request = scrapy.Request("https://shop.example/")
    response = HtmlResponse(request.url, body=STORIES.encode(), request=request)
    callbacks = list(example_callbacks())
    assert len(callbacks) > 5
    for spider, callback in callbacks:
        assert list(iterate_spider_output(getattr(spider(), callback)(response))), spider


def test_a_story_that_only_a_link_reaches_has_no_date(web):
    site = web.site(
        routes={"/": STORIES, "/sitemap.xml": urlset(("/story/2", "<lastmod>2999</lastmod>"))}
    )
    spider = example("class NewsSpider")["NewsSpider"]
    items = crawl((), spider, {"start_urls": [f"{site.url}/"]}, **NO_SOURCE).items
    assert {item["url"][-1]: bool(item["changed"]) for item in items} == {"1": False, "2": True}


def test_the_unit_test_passes():
    exec(block_with("def test_a_story"), names := example("class NewsSpider"))
    names["test_a_story_has_its_date"]()


@pytest.mark.skipif(REACTOR != "asyncio", reason="the script chooses its own reactor")
def test_the_script_exits_with_1_unless_the_crawl_was_complete(web, start, tmp_path):
    (tmp_path / "titles.py").write_text(block_with("class TitleSpider"))
    sites = web.site(), web.site(robots(closed_hours()))
    runs = [start([sys.executable, "titles.py", site.url]) for site in sites]
    assert ["'item_scraped_count': 1" in each.output() for each in runs] == [True, False]
    assert [each.returncode for each in runs] == [0, 1]


@pytest.mark.parametrize("slot_delay", [0.01, 0.2])
def test_the_longer_of_crawl_delay_and_autothrottles_delay_wins(web, slot_delay):
    site = web.site(delay(0.1))
    fixed = dict.fromkeys(["DOWNLOAD_DELAY", "AUTOTHROTTLE_START_DELAY"], slot_delay)
    fixed |= {"AUTOTHROTTLE_MAX_DELAY": slot_delay}
    crawl(site.urls(6), **example("AUTOTHROTTLE_ENABLED"), **fixed)
    assert min(site.gaps) >= 0.1
    # Jitter takes at most half of the slot's delay.
    assert site.pages[-1].at - site.pages[0].at >= 5 * slot_delay / 2


@pytest.mark.parametrize(
    ("rules", "reason", "stat", "failed_monitors"),
    [
        (robots("Disallow: /p0"), "finished", "robots/refused/rule", 0),
        (delay(999), "finished", "robots/refused/max_delay", 1),
        (None, "finished", "robots/refused/unreachable", 1),
        (Reply(status=503), "robots_deferred", "robots/refused/unreachable", 2),
        (robots(closed_hours()), "robots_deferred", "robots/refused/visit_time", 2),
    ],
    ids=["forbidden", "too slow", "dead", "robots.txt fails", "closed"],
)
def test_was_my_crawl_complete(
    web, job, tmp_path, monkeypatch, rules, reason, stat, failed_monitors
):
    pytest.importorskip("spidermon")
    (tmp_path / "monitors.py").write_text(block_with("MonitorSuite"))
    (tmp_path / "project.py").write_text(block_with("SPIDERMON_ENABLED"))
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "project")
    url = f"{web.site(rules).url}/p0" if rules else f"http://127.0.0.1:{free_port()}/"
    log = job([url, web.site().url], ROBOTS_UNREACHABLE_WAIT=0).output()
    assert f"'finish_reason': '{reason}'" in log
    assert f"'{stat}': 1" in log
    assert "2 monitors in" in log
    assert log.count("... FAIL") == failed_monitors


def test_a_job_whose_jobdir_is_thrown_away_tells_no_errback_of_deferred_requests(web, tmp_path):
    """As on Scrapy Cloud. Only its finish reason says that it must be run again."""
    result = crawl(web.site(robots(closed_hours())).urls(2), JOBDIR=str(tmp_path))
    assert (result.reason, result.stats["robots/deferred"]) == ("robots_deferred", 2)
    assert result.errors == []


@pytest.mark.parametrize(
    ("date", "headers", "requests", "items"),
    [("2026-05-02T10:00Z", {}, 0, 0), ("", {"ETag": '"1"'}, 12, 0), ("", {}, 12, 12)],
    ids=["true dates", "validators", "neither"],
)
def test_which_sites_a_history_helps(web, log, tmp_path, date, headers, requests, items):
    def reply(hit):
        is_same = "if-none-match" in hit.headers
        return Reply("", 304) if is_same else Reply(page(head=hit.path), headers=headers)

    site = web.site()
    site.default = reply
    site.routes["/sitemap.xml"] = urlset(
        *((url, f"<lastmod>{date}</lastmod>") for url in site.urls(12))
    )
    spider = example("class ShopSpider")["ShopSpider"]
    arguments = {"start_urls": [site.url], "sitemap_history": tmp_path / "history"}
    for _ in range(2):
        site.hits.clear()
        result = crawl((), spider, arguments, **NO_SOURCE)
    assert sum(path.startswith("/p") for path in site.paths) == requests
    assert sum("/p" in item["url"] for item in result.items) == items
    assert bool(log.count("The history cannot save")) == bool(items)


def test_a_block_page_that_looks_like_a_page_is_waited_out(web):
    site = web.site()
    site.default = in_turn(*[Reply()] * 2, *[Reply("We see unusual traffic")] * 3, Reply())
    spider = example("class GuardedSpider")["GuardedSpider"]
    result = crawl((), spider, {"start_urls": site.urls(8)}, **NO_SOURCE)
    assert sorted(item["url"] for item in result.items) == site.urls(8)
    assert result.stats["robots/blocked/requeued"] + result.stats.get("robots/controls", 0) >= 3


def test_the_shell_gives_its_turn_back_before_it_exits(web, in_project):
    site = web.site(delay(0.2))
    in_project("scrapy shell https://shop.example/ -c 1", site).output()
    time.sleep(0.2)
    with closing(open_configured_store(Config())) as store:
        job = StoreJob(store, Clock())
        job.leases.ask(site.host, 0.2)
        job.sync()
        assert job.leases.use(site.host)
    assert site.paths == ["/"]
