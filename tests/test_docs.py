"""The manual's examples run, and its reference matches the code."""

import re
import shlex
import subprocess
from dataclasses import fields

import pytest
from scrapy import Request
from scrapy.exceptions import CloseSpider

import scrapy_robots_ext
from scrapy_robots_ext.policy.config import Config

from .support import stress
from .support.content import closed_hours, page, robots, urlset
from .support.crawling import Recorder, crawl
from .support.manual import NO_SOURCE, PAGES, blocks, example, run_examples, text_of
from .support.programs import ROOT, SCRAPY
from .support.server import Reply, in_turn

SETTINGS = {each.metadata["name"]: each.default for each in fields(Config)}


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name)])
def test_the_examples_run_and_their_settings_are_valid(name):
    names = run_examples(name)
    assert {each for each in names if each.startswith("ROBOTS_")} <= SETTINGS.keys()
    Config.read(names.get)


@pytest.mark.parametrize(
    ("name", "spider"), [("README.md", "ShopSpider"), ("sitemaps.md", "NewsSpider")]
)
def test_the_example_spiders_crawl(web, name, spider):
    site = web.site(routes={"/sitemap.xml": urlset("/story/1")})
    result = crawl(
        spider=run_examples(name)[spider], arguments={"start_urls": [site.url]}, **NO_SOURCE
    )
    assert f"{site.url}/story/1" in [item["url"] for item in result.items]


def test_the_components_listed_by_hand_work(web):
    settings = example("RobotsGate")
    site = web.site(robots("Disallow: /p0"))
    crawl(site.urls(2), ADDONS={}, **settings)
    assert site.paths == ["/p1"]


def test_the_command_prints_what_its_page_shows():
    command, expected = blocks("reference/command.md", "console")[0].split("\n", 1)
    words = [*SCRAPY, *shlex.split(command)[2:]]
    assert subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout == expected


def test_the_reference_lists_exactly_the_settings_with_their_defaults():
    listed = dict(
        re.findall(r"^\| `(ROBOTS\w+)` \| ([^|]+) \|", text_of("reference.md"), re.MULTILINE)
    )
    assert listed.keys() == SETTINGS.keys()
    for name, default in SETTINGS.items():
        if isinstance(default, bool | float):
            assert listed[name].split()[0] == str(default).removesuffix(".0")


def test_every_public_name_is_in_the_reference():
    manual = text_of("reference.md")
    assert [name for name in scrapy_robots_ext.__all__ if name not in manual] == []


def test_links_between_pages_lead_somewhere():
    for path in [*PAGES.values(), ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            assert target.exists(), (path.name, file)
            text = target.read_text("utf-8") if anchor else ""
            titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, (path.name, anchor)


def test_the_recipe_for_an_existing_project_only_counts(web):
    settings = example("ROBOTS_REPORT_ONLY")
    site = web.site(robots("Disallow: /p0", "Crawl-delay: 100"))
    stats = crawl(site.urls(2), **settings).stats
    assert site.paths == ["/p0", "/p1"]
    assert (stats["robots/would_refuse/rule"], stats["robots/would_wait_seconds/delay"]) == (1, 100)


def test_the_daily_spider_fetches_only_changes_and_hears_what_is_gone(web, tmp_path, caplog):
    def run(*paths):
        site.routes["/sitemap.xml"] = urlset(*((at, "<lastmod>2026-05</lastmod>") for at in paths))
        spider = run_examples("recrawls.md")["DailySpider"]
        arguments = {"start_urls": [site.url], "sitemap_history": tmp_path / "history"}
        return crawl(spider=spider, arguments=arguments, **NO_SOURCE)

    site = web.site(routes={"/b": in_turn(Reply(), Reply(status=404))})
    caplog.set_level("INFO", "daily")
    assert (len(run("/a", "/b").items), len(run("/a").items)) == (3, 1)
    assert f"Delete '{site.url}/b'" in caplog.text


def test_a_crawl_logs_each_line_that_the_troubleshooting_page_quotes(web, log):
    class Spider(scrapy_robots_ext.SitemapSeedMixin, Recorder):
        def parse(self, response):
            yield from super().parse(response)
            # The other lines come as the crawl closes.
            during = [each for each in quoted[:-2] if not each.startswith("Learnt")]
            if len(self.metas) > 20 and all(map(is_logged, during)):
                raise CloseSpider
            if len(self.metas) >= 20:
                yield Request(f"{limited.url}/more{len(self.metas)}")

    def is_logged(quote):
        return any(re.search(quote.replace("…", ".*"), line) for line in log.lines())

    quoted = re.findall(r"^\| `([^`]+)` \|", text_of("troubleshooting.md"), re.MULTILINE)
    nofollow = Reply(page("/link"), headers={"X-Robots-Tag": "MyBot: nofollow"})
    paused, limited = web.site(), web.site()
    paused.default = Reply(status=429, headers={"Retry-After": "7200"})
    stress.limited(limited, rate=6, burst=3)
    sites = [
        web.site(robots("Crawl-delay: 100")),
        web.site(robots("Crawl-delay: 999")),
        web.site(robots(closed_hours())),
        web.site(Reply(status=503)),
        web.site(robots("Disallow: /p0"), {"/p1": nofollow}),
        paused,
    ]
    banning = web.site()
    banning.default = in_turn(Reply(), Reply(), Reply(status=403))
    urls = [url for site in sites for url in site.urls(2)]
    crawl([*urls, *limited.urls(20), *banning.urls(9)], Spider)
    assert len(quoted) == 12
    assert [quote for quote in [*quoted, "Longest waits: "] if not is_logged(quote)] == []


def test_the_package_allows_only_the_scrapy_releases_that_the_readme_names():
    oldest, newest = re.search(
        r"Scrapy 2\.(\d+) to 2\.(\d+)", (ROOT / "README.md").read_text()
    ).groups()
    assert f"scrapy>=2.{oldest},<2.{int(newest) + 1}\n" in (ROOT / "setup.cfg").read_text()
