"""The items with the mixin include all the items without it, and equal requests go once."""

import random
from collections import Counter

import pytest
import scrapy
from scrapy import Request
from scrapy.dupefilters import RFPDupeFilter
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from ..support.content import page, urlset
from ..support.crawling import Recorder, crawl
from ..support.seeding import MAP, with_mixin
from ..support.server import Reply, redirect

# Long enough for the seeds to come first.
LATE = 0.15
PLAIN = ("parse", None, None)


def both(spider, **arguments):
    """Return the items without the mixin, and with it."""
    settings = arguments.pop("settings", {})
    runs = (crawl((), each, arguments, **settings) for each in (spider, with_mixin(spider)))
    return [Counter(tuple(item.values()) for item in run.items) for run in runs]


def random_signature(dice):
    """A callback, and where the request carries which value."""
    if dice.random() < 0.5:
        return PLAIN
    where = dice.choice([None, "cb_kwargs", "meta", "headers"])
    return dice.choice(["parse", "other"]), where, where and dice.choice("xyz")


def random_site(web, number, size=9):
    """Return its URL, and what each page asks for when it is reached in the spider's own way.

    Two different requests for one page never race, so the crawl without the mixin has one outcome.
    """
    dice = random.Random(number)
    paths = [f"/{number}/{each}" for each in range(size)]
    site = web.site(MAP, {"/map.xml": urlset(*dice.sample(paths, size - 2))})
    site.routes |= {path: Reply(delay=dice.choice([0, 0, 0.05])) for path in paths}
    site.routes[paths[0]] = Reply(delay=dice.choice([0, 0.5, 0.5]))
    signatures, script = {paths[0]: PLAIN}, {paths[0]: []}
    for path in paths[1:-2]:
        parent = dice.choice(list(signatures)[-2:])
        signatures[path], script[path] = random_signature(dice), []
        script[parent] += [(path, signatures[path]), (path, random_signature(dice))]
    for path in signatures:
        script[path] += [(each, random_signature(dice)) for each in (paths[0], path)]
        script[path] += [(each, signatures[each]) for each in dice.sample(list(signatures), 1)]
    return site.url + paths[0], {(path, signatures[path]): script[path] for path in signatures}


class Scripted(scrapy.Spider):
    name = "scripted"

    async def start(self):
        for url in self.starts:
            yield Request(url)

    def parse(self, response, value=None):
        return self.handle("parse", response, value)

    def other(self, response, value=None):
        return self.handle("other", response, value)

    def handle(self, name, response, value):
        header = response.request.headers.get("value", b"").decode()
        carried = {"cb_kwargs": value, "meta": response.meta.get("value"), "headers": header}
        signature = name, *next((each for each in carried.items() if each[1]), (None, None))
        path = "/" + response.url.split("/", 3)[3]
        yield {"path": path, "signature": signature}
        # Reached in any other way, a page asks for anything in any way.
        dice = random.Random(repr((path, signature)))
        random_links = [
            (f"{path[:-1]}{dice.randrange(9)}", random_signature(dice)) for _ in range(6)
        ]
        for link, (callback, where, data) in self.script.get((path, signature), random_links):
            more = {where: {"value": data}} if where else {}
            yield response.follow(link, getattr(self, callback), **more)


def test_on_random_sites_and_spiders_no_item_is_lost_and_none_comes_twice(web):
    starts, scripts = zip(*(random_site(web, number) for number in range(16)), strict=True)
    script = {key: links for each in scripts for key, links in each.items()}
    without, seeded = both(Scripted, starts=starts, script=script)
    assert without.keys() == script.keys()
    assert without - seeded == {}
    assert len(seeded) > len(without)
    assert set(seeded.values()) == {1}


class Shop(CrawlSpider):
    name = "shop"

    def product(self, response, shelf=None):
        yield {"path": response.url.rpartition("/")[2], "shelf": shelf}

    def other(self, response):
        yield {"path": response.url.rpartition("/")[2], "shelf": "other"}

    def failed(self, failure):
        yield {"path": failure.request.url.rpartition("/")[2], "shelf": "failed"}


def shop(site, *rules):
    return both(type("Shop", (Shop,), {"rules": rules}), start_urls=[f"{site.url}/"])


@pytest.mark.parametrize("number", range(4))
def test_random_crawl_spiders_lose_no_item(web, number):
    dice = random.Random(number)
    paths = [f"/{kind}{each}" for kind in "abc" for each in range(5)]
    # A link's place follows from its URL, so that two rules never race for a page.
    links = [f'<p class="{dice.choice("xy")}"><a href="{path}">link</a></p>' for path in paths]
    routes = {path: page(*dice.sample(links, 3)) for path in paths}
    routes["/"] = Reply(page(*dice.sample(links, 6)), delay=0.05)
    site = web.site(MAP, routes | {"/map.xml": urlset(*dice.sample(paths, 10))})
    extractors = [{"allow": "/a"}, {"deny": "/b"}, {"restrict_css": ".x"}, {"restrict_css": ".y"}]
    rules = [
        Rule(LinkExtractor(**options), "product", {"shelf": shelf}, dice.random() < 0.7)
        for shelf, options in enumerate(dice.sample(extractors, 3))
    ]
    without, seeded = shop(site, *rules)
    assert without
    assert (without - seeded, set(seeded.values())) == ({}, {1})


@pytest.mark.parametrize("late", ["/", "/map.xml"])
def test_a_crawl_spiders_rule_handles_its_seeds_and_each_page_is_fetched_once(web, late):
    routes = {
        "/": page("/product/a"),
        "/map.xml": urlset("/product/a", "/product/b", "/product/gone", "/about"),
        "/product/b": page("/product/c"),
        "/product/gone": Reply(status=404),
        "/about": page("/product/d"),
    }
    site = web.site(MAP, routes | {late: Reply(routes[late], delay=LATE)})
    rule = Rule(LinkExtractor("/product/"), "product", {"shelf": 1}, True, errback="failed")
    without, seeded = shop(site, rule)
    assert without == {("a", 1): 1}
    assert seeded == Counter([("a", 1), ("b", 1), ("c", 1), ("d", 1), ("gone", "failed")])


def test_a_rules_hooks_see_seeds_with_the_sitemaps_response(web, log):
    def links(found):
        return [link for link in found if "skip" not in link.url]

    def request(made, response):
        sources.append((response.url, response.body, response.meta["depth"]))
        return None if "drop" in made.url else made.replace(cb_kwargs={"shelf": "hook"})

    sources = []
    site = web.site(MAP, {"/map.xml": urlset("/p/a", "/p/skip", "/p/drop", "/q/b")})
    hooked = Rule(LinkExtractor("/p/"), "product", process_links=links, process_request=request)
    needy = Rule(LinkExtractor("/q/"), "product", process_request=lambda _, page: page.meta["x"])
    assert shop(site, hooked, needy, Rule(callback="other"))[1].keys() == {
        ("a", "hook"),
        ("skip", "other"),
        ("b", "other"),
    }
    assert sources == [(f"{site.url}/map.xml", b"", 0)] * 2
    assert log.count("rules[1] raised KeyError") == 1


@pytest.mark.parametrize("place", [{"restrict_css": "body"}, {"restrict_text": ".*"}])
def test_a_rule_that_goes_by_place_claims_no_seed_and_loses_no_link(web, place):
    site = web.site(MAP, {"/": Reply(page("/a"), delay=LATE), "/map.xml": urlset("/a", "/b")})
    without, seeded = shop(site, Rule(LinkExtractor(**place), "product"))
    assert without == seeded == {("a", None): 1}


@pytest.mark.skipif(not hasattr(Rule(), "from_rules"), reason="Scrapy 2.20 added from_rules")
def test_a_rule_for_the_pages_of_another_claims_no_seed(web):
    site = web.site(MAP, {"/map.xml": urlset("/a")})
    assert shop(site, Rule(callback="product", from_rules="lists"))[1] == {}


def late_links(web, *links, listed, routes=()):
    first = {"/": Reply(page(*links), delay=LATE), "/map.xml": urlset(*listed)}
    return web.site(MAP, first | dict(routes))


def test_the_spiders_errback_hears_of_a_page_that_failed_as_a_seed(web):
    gone = Reply(status=404)
    routes = {"/gone": gone, "/moved": redirect("/gone2"), "/gone2": gone}
    paths = ["/a", "/gone", "/moved"]
    site = late_links(web, *paths, listed=paths, routes=routes)
    result = crawl([f"{site.url}/"], with_mixin(Recorder))
    failed = sorted(error.response.url.removeprefix(site.url) for error in result.errors)
    assert failed == ["/gone", "/gone2"]
    assert site.paths.count("/a") == 1


class Passing(scrapy.Spider):
    """Gives each link what `arguments` makes of the page."""

    name = "handing"

    def parse(self, response, **given):
        yield {"url": response.url, "given": repr(given)}
        yield from response.follow_all(css="a", **self.arguments(response))


def test_copied_meta_and_a_redirect_leave_a_link_the_same_as_its_seed(web):
    site = late_links(web, "/a", "/old", listed=["/a", "/b"], routes={"/old": redirect("/b")})
    arguments = {"start_urls": [f"{site.url}/"], "arguments": lambda page: {"meta": page.meta}}
    crawl((), with_mixin(Passing), arguments)
    assert site.paths == ["/", "/a", "/b", "/map.xml", "/old"]


def test_a_referer_that_the_spider_sets_makes_its_request_another(web):
    site = late_links(web, "/a", listed=["/a"])
    arguments = {"arguments": lambda _: {"headers": {"Referer": "mine"}}}
    crawl((), with_mixin(Passing), arguments | {"start_urls": [f"{site.url}/"]})
    assert {hit.headers.get("referer") for hit in site.hits if hit.path == "/a"} == {None, "mine"}


@pytest.mark.parametrize("kind", ["object", "lambda"])
def test_what_cannot_be_compared_is_fetched_once_behind_an_adopted_page(web, kind):
    class Spider(scrapy.Spider):
        name = "objects"

        def parse(self, response):
            yield from response.follow_all(css="a[href*=list]")
            callbacks = {"object": (self.product, {"item": scrapy.Item()})}
            callback, given = callbacks.get(kind, (lambda page: self.product(page, None), None))
            yield from response.follow_all(css="a[href*=p]", callback=callback, cb_kwargs=given)

        def product(self, response, item):
            yield {"url": response.url}

    site = late_links(web, "/list", listed=["/list"], routes={"/list": page("/p")})
    without, seeded = both(Spider, start_urls=[f"{site.url}/"])
    assert without == seeded == {(f"{site.url}/p",): 1}


def test_a_page_gets_the_data_of_the_spiders_own_way_to_it_though_seeds_walked_that_way(web):
    class Spider(Passing):
        def parse(self, response):
            yield from response.follow_all(css="a[href*=list]")
            given = {"source": response.url.rpartition("/")[2]}
            yield from response.follow_all(css="a[href*=p]", callback=self.item, cb_kwargs=given)

        def item(self, response, source):
            yield {"source": source}

    routes = {"/list1": page("/list2"), "/list2": Reply(page("/p"), delay=0.03), "/x": page("/p")}
    site = late_links(web, "/list1", listed=["/list1", "/x"], routes=routes)
    without, seeded = both(Spider, start_urls=[f"{site.url}/"])
    assert (without, seeded & without) == ({("list2",): 1}, {("list2",): 1})


def test_data_that_grows_with_each_link_does_not_make_the_crawl_endless(web):
    site = web.site(MAP, {"/map.xml": urlset("/a"), "/a": page("/b"), "/b": page("/a")})
    arguments = {"arguments": lambda page: {"cb_kwargs": {"n": page.cb_kwargs.get("n", 0) + 1}}}
    crawl((), with_mixin(Passing), arguments | {"start_urls": [f"{site.url}/"]})
    assert site.paths == ["/", "/a", "/a", "/b", "/map.xml"]


def test_a_page_reached_from_deeper_down_costs_nothing_under_depth_limit(web):
    routes = {"/s": page("/t"), "/t": page("/a"), "/a": page("/b")}
    site = late_links(web, "/a", listed=["/s"], routes=routes)
    arguments = {"start_urls": [f"{site.url}/"], "arguments": lambda _: {}}
    without, seeded = both(Passing, settings={"DEPTH_LIMIT": 2}, **arguments)
    assert (len(without), without - seeded) == (3, {})


class WithoutQuery(RFPDupeFilter):
    def request_seen(self, request):
        return super().request_seen(Request(request.url.partition("?")[0]))


def test_a_users_duplicate_filter_still_judges_the_links_of_seeds(web):
    site = web.site(MAP, {"/map.xml": urlset("/a")})
    site.default = lambda hit: page(f"/b?session={len(site.hits)}")
    crawl([f"{site.url}/"], with_mixin(Recorder), DUPEFILTER_CLASS=WithoutQuery)
    assert [path[:2] for path in site.paths] == ["/", "/a", "/b", "/m"]
