"""Who we are."""

from itertools import count

import pytest
from scrapy import Request

from ..support.content import delay, robots
from ..support.crawling import REACTOR, Recorder, crawl
from ..support.manual import run_examples
from ..support.server import Reply, gaps_of, in_turn, redirect

RULES = "".join(f"User-agent: {name}\nDisallow: /{name}\n" for name in ("A", "B", "MyBot", "*"))
PATHS = ["/A", "/B", "/MyBot"]


@pytest.mark.parametrize(
    ("settings", "header", "refused"),
    [
        ({}, None, "/MyBot"),
        ({"DEFAULT_REQUEST_HEADERS": {"user-agent": "A/2"}}, None, "/A"),
        ({"DEFAULT_REQUEST_HEADERS": {"User-Agent": "A/2"}}, "B/1", "/B"),
        ({"ROBOTSTXT_USER_AGENT": "A"}, "B/1", "/A"),
    ],
)
def test_the_agent_comes_from_the_most_specific_source(web, settings, header, refused):
    site = web.site(RULES)
    headers = {"User-Agent": header} if header else {}
    crawl([Request(site.url + path, headers=headers) for path in PATHS], **settings)
    assert site.paths == [path for path in PATHS if path != refused]
    assert site.fetches[0].headers["user-agent"] == site.pages[0].headers["user-agent"]


def test_each_user_agent_gets_its_own_group(web, queue):
    site = web.site(RULES)
    pairs = [(agent, path) for agent in "AB" for path in ("/A", "/B")]
    crawl([Request(f"{site.url}{p}?{a}", headers={"User-Agent": a}) for a, p in pairs], **queue)
    assert site.paths == ["/A?B", "/B?A"]


@pytest.mark.parametrize("priority", [50, 450])
def test_the_agent_stays_fixed_whatever_a_rotator_does(web, log, queue, priority):
    class Rotator:
        numbers = count()

        def process_request(self, request):
            request.headers["User-Agent"] = f"Browser{next(self.numbers)}/1.0"

    site = web.site(RULES, {"/": in_turn(Reply(status=500), redirect("/MyBot"))})
    result = crawl([f"{site.url}/"], DOWNLOADER_MIDDLEWARES={Rotator: priority}, **queue)
    assert site.paths == ["/", "/"]
    assert result.errors[0].rule == "Disallow: /MyBot"
    assert log.count("ROBOTSTXT_USER_AGENT") == 1


def test_copied_meta_does_not_carry_the_agent_to_a_new_request(web):
    class Spider(Recorder):
        def parse(self, response):
            for path in ("/A", "/B"):
                meta = {k: v for k, v in response.meta.items() if k != "download_latency"}
                yield response.follow(path, headers={"User-Agent": "B"}, meta=meta)

    site = web.site(RULES)
    crawl([Request(f"{site.url}/", headers={"User-Agent": "A"})], Spider)
    assert site.paths == ["/", "/A"]


def bypassing(urls):
    return [Request(url, meta={"dont_obey_robotstxt": True}) for url in urls]


def test_dont_obey_robotstxt_triggers_no_fetch(web, queue):
    site = web.site(robots("Disallow: /"))
    result = crawl(bypassing(site.urls(2)), **queue)
    assert (len(site.fetches), len(site.pages)) == (0, 2)
    assert result.stats["robots/bypassed"] == 2


def test_dont_obey_robotstxt_does_not_pass_to_the_next_request(web):
    site = web.site(robots("Disallow: /p"))
    *before, obeying, after = site.urls(10)
    requests = [*bypassing(before), obeying, *bypassing([after])]
    result = crawl(requests, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert {site.url + path for path in site.paths} == {*before, after}
    assert len(result.errors) == 1


def test_dont_obey_robotstxt_keeps_a_known_pace(web, queue):
    class Spider(Recorder):
        def parse(self, response):
            return bypassing(site.urls(3))

    site = web.site(delay(0.2) + "Disallow: /p")
    crawl([f"{site.url}/"], Spider, **queue)
    assert len(site.pages) == 4
    assert min(site.gaps) >= 0.2


def crawl_through(proxies, urls):
    return crawl(
        urls,
        ROTATING_PROXY_LIST=[proxy.url for proxy in proxies],
        ROTATING_PROXY_BAN_POLICY=run_examples("switching.md")["RobotsAwareBans"],
        DOWNLOADER_MIDDLEWARES={
            "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
            "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
        },
    )


needs_reactor = pytest.mark.skipif(REACTOR == "none", reason="the plugin needs a reactor")


@needs_reactor
def test_rotating_proxies_carry_the_fetch_and_keep_one_pace(web):
    proxies = [web.site(delay(0.2) + "Disallow: /p0") for _ in range(3)]
    site = web.site()
    crawl_through(proxies, site.urls(6))
    pages = [hit for proxy in proxies for hit in proxy.pages]
    assert (site.hits, len(pages)) == ([], 5)
    assert min(gaps_of(pages)) >= 0.2


@needs_reactor
@pytest.mark.parametrize("answer", [Reply(status=404), ""], ids=["404", "empty"])
def test_the_documented_ban_policy_keeps_a_missing_file_from_killing_a_proxy(web, answer):
    result = crawl_through([web.site(answer)], web.site().urls(2))
    assert (len(result.items), result.stats.get("proxies/dead", 0)) == (2, 0)
