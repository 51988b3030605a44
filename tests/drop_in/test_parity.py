"""On sites that ask for nothing, we get every item that plain Scrapy gets."""

import os
import random
from hashlib import sha1

import pytest
import scrapy
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import page, robots
from ..support.crawling import Recorder, crawl, crawl_together
from ..support.server import Reply, redirect

PLAIN = {"ADDONS": {}}
# What `scrapy startproject` writes, with a shorter delay.
STARTPROJECT = {
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "DOWNLOAD_DELAY": 0.002,
}
SEEDS = range(int(os.environ.get("PARITY_SEEDS", "12")))


def item_of(response):
    return {
        "url": response.url,
        "body": sha1(response.body).hexdigest(),
        "file_urls": [response.urljoin(src) for src in response.css("img::attr(src)").getall()],
    }


class Following(scrapy.Spider):
    name = "following"
    priorities = False

    async def start(self):
        for url in self.start_urls:
            yield scrapy.Request(f"{url}login", self.logged_in, "POST", cb_kwargs={"home": url})

    def logged_in(self, response, home):
        yield scrapy.Request(home, self.parse, meta={"depth": 0})

    def parse(self, response):
        if isinstance(response, HtmlResponse):
            yield item_of(response)
            for href in response.css("a::attr(href)").getall():
                priority = random.Random(href).randrange(-2, 3) if self.priorities else 0
                yield response.follow(href, self.parse, priority=priority)


class Ruled(CrawlSpider):
    name = "ruled"
    rules = (Rule(LinkExtractor(), "parse_page", follow=True),)

    def parse_page(self, response):
        yield item_of(response)


class Seeded(SitemapSeedMixin, Following):
    pass


def behind_login(body):
    return lambda hit: body if "user=1" in hit.headers.get("cookie", "") else Reply("log in", 401)


def random_sites(web, rng, *, levels=4, width=4):
    """Links lead at most one level down, so a page's depth is the same in every order."""
    missing = Reply(page() + " " * rng.choice([0, 128_000]), 404)
    files = [missing, missing, "", robots("Disallow:"), page(), redirect("/")]
    sites = [web.site(rng.choice(files), latency=rng.choice([0, 0.005])) for _ in range(3)]
    del sites[rng.randint(1, 3) :]
    pages = [[(site, "/") for site in sites]]
    pages += [[(rng.choice(sites), f"/{n}/{m}") for m in range(width)] for n in range(levels)]
    for site in sites:
        site.default = missing
        site.routes["/login"] = Reply(headers={"Set-Cookie": "user=1"})
    for level, (here, below) in enumerate(zip(pages, [*pages[1:], []], strict=True)):
        for site, path in here:
            links = [each.url + to for each, to in rng.sample(below, min(3, len(below)))]
            links += ["/gone"] * rng.randrange(2) + [path]
            image = f"{path.rstrip('/')}/image.png"
            site.routes[image] = rng.randbytes(rng.choice([9, 200_000]))
            body = page(*links, f'<img src="{image}">') + " " * rng.choice([0, 20_000, 300_000])
            site.routes[path] = body
            if level and (kind := rng.random()) < 0.2:
                site.routes[path] = redirect(f"{path}/new", rng.choice([301, 302, 307]))
                site.routes[f"{path}/new"] = body
            elif level and kind < 0.3 and len(sites) == 1:
                site.routes[path] = behind_login(body)
    return sites


def random_settings(rng, folder):
    """The same seed gives the same settings, with their files in another folder."""
    choices = [
        STARTPROJECT,
        {"DEPTH_LIMIT": rng.randint(2, 4)},
        {"DEPTH_PRIORITY": rng.choice([-1, 1])},
        {"CONCURRENT_REQUESTS": rng.choice([1, 2, 100])},
        {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": f"{folder}/cache"},
        {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}},
    ]
    settings = {"FILES_STORE": f"{folder}/files"}
    for choice in choices:
        settings |= choice if rng.random() < 0.5 else {}
    return settings


def contents(result):
    """Each page and each of its files, with a hash of the body."""
    pages = {(item["url"], item["body"]) for item in result.items}
    files = (file for item in result.items for file in item.get("files", ()))
    return pages | {(file["url"], file["checksum"]) for file in files}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sites_and_spiders(web, monkeypatch, tmp_path, seed):
    # Scrapy's cookie middleware would download the public suffix list.
    proxy = web.site()
    proxy.default = Reply(status=403)
    monkeypatch.setenv("https_proxy", proxy.url)
    rng = random.Random(seed)
    start_urls = [f"{site.url}/" for site in random_sites(web, rng)]
    arguments = {"start_urls": start_urls, "priorities": rng.random() < 0.5}
    spider, our_spider = [(Following, Following), (Ruled, Ruled), (Following, Seeded)][seed % 3]
    theirs, settings = (random_settings(random.Random(-seed), tmp_path / name) for name in "ab")
    for _ in range(2 if "HTTPCACHE_ENABLED" in settings else 1):
        plain, ours = crawl_together(
            ((), spider, arguments, theirs | PLAIN), ((), our_spider, arguments, settings)
        )
        assert contents(plain)
        assert contents(plain) <= contents(ours)
        assert ours.reason == "finished"


@pytest.mark.parametrize("seed", range(4))
def test_depth_limit_cuts_off_no_page_that_has_a_short_enough_path(web, tmp_path, seed):
    rng = random.Random(seed)
    links = {f"/{n}": [f"/{m}" for m in rng.sample(range(150), 3)] for n in range(150)}
    site = web.site(routes={path: page(*to) for path, to in links.items()})
    within_limit = {"/0"}
    for _ in range(4):
        within_limit |= {to for path in within_limit for to in links[path]}

    class Spider(Following):
        priorities = seed % 2

        async def start(self):
            yield scrapy.Request(f"{site.url}/0")

    jobdir = {"JOBDIR": str(tmp_path)} if seed >= 2 else {}
    crawl(spider=Spider, DEPTH_LIMIT=4, **STARTPROJECT, **jobdir)
    assert site.paths == sorted(within_limit)


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ({}, ["/deep", "/shallow"]),
        ({"DEPTH_LIMIT": 5}, ["/shallow", "/deep"]),
        ({"DEPTH_LIMIT": 2}, ["/deep", "/shallow"]),
        ({"DEPTH_LIMIT": 5, "CLOSESPIDER_ITEMCOUNT": 9}, ["/deep", "/shallow"]),
    ],
    ids=["no limit", "below the limit", "at the limit", "cut short"],
)
def test_when_depth_comes_before_priority(web, settings, order):
    class Spider(Recorder):
        def parse(self, response):
            if "deep" not in response.url and "shallow" not in response.url:
                for path, depth, priority in [("/deep", 2, 1), ("/shallow", 1, 0)]:
                    request = response.follow(path, priority=priority, meta={"depth": depth})
                    self.crawler.engine.crawl(request)

    site = web.site()
    crawl([site.url], Spider, **STARTPROJECT, **settings)
    assert [hit.path for hit in site.pages[1:]] == order
