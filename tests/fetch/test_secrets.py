"""Secrets stay with their site, and robots.txt is fetched as the pages are."""

import logging

import pytest
from scrapy import Request

from scrapy_robots_ext import SitemapSeedMixin

from ..support.content import index, page, robots, urlset
from ..support.crawling import Recorder, crawl
from ..support.server import Reply, in_turn, redirect

RULES = robots("Disallow: /private")
TDMREP = "/.well-known/tdmrep.json"
# user:s3cret
BASIC = "Basic dXNlcjpzM2NyZXQ="
HARMLESS = {"user-agent", "accept", "accept-language", "accept-encoding"}
FROM_HANDLER = {"host", "connection", "content-length"}


class Seeded(SitemapSeedMixin, Recorder):
    http_user, http_pass, http_auth_domain = "user", "s3cret", None


class Plain(SitemapSeedMixin, Recorder):
    pass


class AddsSecrets:
    def process_request(self, request):
        request.headers.update({"X-Late": "s3cret", "Referer": "http://a.test/?key=s3cret"})
        request.headers["Cookie"] = "session=s3cret"


SECRETS = {
    "DEFAULT_REQUEST_HEADERS": {"X-Api-Key": "s3cret", "Accept-Language": "de"},
    "DOWNLOADER_MIDDLEWARES": {AddsSecrets: 9999},
}


def assert_harmless(hits, *more):
    assert {name for hit in hits for name in hit.headers} <= HARMLESS | FROM_HANDLER | set(more)
    assert all(hit.headers["accept-language"] == "de" for hit in hits)


@pytest.mark.parametrize("has_domains", [False, True])
def test_a_host_that_a_site_points_to_gets_only_harmless_headers(web, queue, has_domains):
    site, hop, foreign = web.site(), web.site(), web.site()
    hop.routes |= {path: redirect(foreign.url + path) for path in ("/rules", "/tdm", "/moved.xml")}
    site.routes |= {
        "/robots.txt": redirect(f"{hop.url}/rules"),
        TDMREP: redirect(f"{hop.url}/tdm"),
        "/moved.xml": redirect(f"{hop.url}/moved.xml"),
        "/back.xml": urlset(f"{site.url}/c"),
    }
    foreign.routes |= {
        "/rules": f"{RULES}Sitemap: {foreign.url}/index.xml\nSitemap: {site.url}/moved.xml\n",
        "/tdm": "[]",
        "/index.xml": index(f"{foreign.url}/map.xml", f"{foreign.url}/back.xml"),
        "/map.xml": urlset(f"{site.url}/a", f"{foreign.url}/seed"),
        "/moved.xml": urlset(f"{site.url}/b"),
        "/back.xml": redirect(f"{site.url}/back.xml"),
    }
    arguments = {"allowed_domains": [site.host]} if has_domains else {}
    crawl([f"{site.url}/"], Seeded, arguments, ROBOTS_PURPOSE="ai-train", **SECRETS, **queue)
    assert {"/a", "/b", "/c"} < set(site.paths)
    assert {"/rules", "/tdm", "/moved.xml", "/map.xml"} < set(foreign.paths)
    assert len(hop.fetches) == len(foreign.fetches) == 1
    assert_harmless(hop.hits + foreign.hits)
    for hit in site.hits:
        assert (hit.headers["x-api-key"], hit.headers["authorization"]) == ("s3cret", BASIC)


def test_the_twin_and_allowed_domains_keep_them_and_a_proxy_gets_its_password(web, monkeypatch):
    hosts = ["www.a.test", "cdn.friend.test", "sub.a.test", "notfriend.test"]
    listing = robots(*(f"Sitemap: http://{host}/map.xml" for host in hosts))
    proxy = web.site(lambda hit: listing if hit.headers["host"] == "a.test" else robots())
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//user:s3cret@"))
    start = Request("http://a.test/", dont_filter=True)
    crawl([start], Plain, {"allowed_domains": ["friend.test"]}, **SECRETS)
    told = {hit.headers["host"] for hit in proxy.hits if "x-api-key" in hit.headers}
    assert told == {"a.test", "www.a.test", "cdn.friend.test"}
    others = [hit for hit in proxy.hits if hit.headers["host"] not in told]
    assert len(others) == 4
    assert_harmless(others, "proxy-authorization")
    assert {hit.headers["proxy-authorization"] for hit in proxy.hits} == {BASIC}


def test_a_link_home_keeps_them_though_the_spider_copies_a_foreign_seeds_meta(web):
    class CopiesMeta(Plain):
        def parse(self, response):
            if response.url.endswith("/seed"):
                yield Request(f"{site.url}/link", meta=response.meta)

    moved = web.site(robots("Sitemap: /map.xml"), {"/map.xml": urlset("/seed")})
    site = web.site(redirect(f"{moved.url}/robots.txt"))
    crawl([f"{site.url}/"], CopiesMeta, **SECRETS)
    assert site.paths == ["/", "/link"]
    assert all(hit.headers["x-api-key"] == "s3cret" for hit in site.hits)
    assert_harmless(moved.hits)


def test_a_scraping_api_gets_its_own_key_but_not_the_sites(web):
    class Relay:
        def process_request(self, request):
            if request.url.startswith(api.url):
                return None
            relayed = request.replace(url=f"{api.url}/get?{request.url}")
            relayed.headers["X-Relay-Key"] = "key"
            return relayed

    api = web.site()
    api.routes["/get?http://a.test/robots.txt"] = redirect("http://b.test/rules")
    api.routes["/get?http://b.test/rules"] = RULES
    result = crawl(["http://a.test/private"], **SECRETS | {"DOWNLOADER_MIDDLEWARES": {Relay: 450}})
    assert result.errors[0].rule == "Disallow: /private"
    assert [hit.headers.get("x-api-key") for hit in api.hits] == ["s3cret", None]
    assert [hit.headers["x-relay-key"] for hit in api.hits] == ["key", "key"]


def locked(web, routes, stranger=None):
    site = web.site()
    stranger = stranger or Reply(status=401)
    site.default = lambda hit: (
        routes.get(hit.path, Reply()) if hit.headers.get("authorization") == BASIC else stranger
    )
    site.routes.clear()
    return site


LOGINS = {
    "url": lambda url: Request(url.replace("//", "//user:s3cret@")),
    "meta": lambda url: Request(url, meta={"http_user": "user", "http_pass": "s3cret"}),
    "header": lambda url: Request(url, headers={"Authorization": BASIC}),
}


@pytest.mark.parametrize("login", LOGINS.values(), ids=LOGINS)
def test_a_requests_password_goes_to_its_own_origin_alone(web, log, tmp_path, login):
    routes = {TDMREP: '[{"location": "/reserved", "tdm-reservation": 1}]'}
    site = locked(web, routes)
    other_port, other_host = web.site(host=site.host), web.site()
    pages = [f"{site.url}/{name}" for name in ("a", "private", "reserved")]
    routes |= {
        "/robots.txt": redirect("/rules"),
        "/rules": f"{RULES}Sitemap: /map.xml\nSitemap: /moved.xml\nSitemap: {other_port.url}/m\n",
        "/map.xml": urlset(*pages, f"{other_port.url}/b", f"{other_host.url}/c"),
        "/moved.xml": redirect(f"{other_host.url}/m"),
    }
    (tmp_path / "kept").mkdir()
    crawl(
        [login(f"{site.url}/"), login(f"{site.url}/private")],
        Plain,
        {"allowed_domains": [site.host, other_host.host]},
        ROBOTS_PURPOSE="ai-train",
        ROBOTS_STORE=f"sqlite://{tmp_path}/kept/store.db",
        ROBOTS_AUDIT_LOG=str(tmp_path / "kept" / "audit.jsonl"),
    )
    # Older Scrapy cannot itself download a URL with a password.
    assert set(site.paths) - {"/"} == {TDMREP, "/a", "/map.xml", "/moved.xml", "/rules"}
    assert len(site.fetches) == 1
    assert all(hit.headers["authorization"] == BASIC for hit in site.hits if hit.path != "/")
    assert (other_port.paths, other_host.paths) == ([TDMREP, "/b", "/m"], [TDMREP, "/c", "/m"])
    assert not any("authorization" in hit.headers for hit in other_port.hits + other_host.hits)
    kept = b"".join(path.read_bytes() for path in (tmp_path / "kept").iterdir())
    written = kept + "".join(log.lines(logging.DEBUG)).encode()
    assert b"/private" in kept
    assert b"s3cret" not in written
    assert BASIC[6:].encode() not in written


def test_a_password_in_meta_does_not_follow_a_redirect_to_another_sites_robots_txt(web, queue):
    other = web.site(robots("Disallow: /"))
    site = web.site(routes={"/": redirect(f"{other.url}/")})
    crawl([LOGINS["meta"](f"{site.url}/")], **queue)
    assert site.fetches[0].headers["authorization"] == BASIC
    assert ["authorization" in hit.headers for hit in other.hits] == [False]


STRANGERS = {
    "401": Reply(status=401),
    "404": Reply(status=404),
    "login page": redirect("/login"),
}


class LogsIn(Recorder):
    """Comes as a stranger first."""

    def parse(self, response):
        if response.url.endswith("/login"):
            for path in ("/open", "/private"):
                yield Request(response.urljoin(path), headers=self.headers)


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=STRANGERS)
def test_what_a_stranger_was_shown_does_not_judge_a_request_with_a_password(web, queue, stranger):
    site = locked(web, {"/robots.txt": RULES}, stranger)
    site.routes["/login"] = page()
    crawl([f"{site.url}/login"], LogsIn, {"headers": {"Authorization": BASIC}}, **queue)
    assert set(site.paths) == {"/login", "/open"}
    assert len(site.fetches) == 2


def test_nor_when_a_middleware_adds_the_password_or_the_next_fetch_fails_at_first(web, queue):
    class AddsPassword:
        def process_request(self, request):
            if request.url.endswith(("/open", "/private")):
                request.headers["Authorization"] = BASIC

    site = web.site(in_turn(Reply(status=401), Reply(status=503), RULES))
    settings = {"DOWNLOADER_MIDDLEWARES": {AddsPassword: 500}, **queue}
    crawl([f"{site.url}/login"], LogsIn, {"headers": {}}, **settings)
    assert site.paths == ["/login", "/open"]
    assert [hit.headers.get("authorization") for hit in site.fetches] == [None, BASIC, BASIC]


def test_nor_when_another_job_stored_it(web, tmp_path):
    site = locked(web, {"/robots.txt": RULES}, Reply(status=404))
    store = f"sqlite://{tmp_path}/store.db"
    crawl([f"{site.url}/first"], ROBOTS_STORE=store)
    crawl([LOGINS["header"](site.url + path) for path in ("/open", "/private")], ROBOTS_STORE=store)
    assert site.paths == ["/first", "/open"]


def test_a_password_from_the_settings_or_a_wrong_one_costs_no_second_fetch(web, queue):
    missing, refusing = web.site(), web.site(Reply(status=401))
    crawl(missing.urls(3), DEFAULT_REQUEST_HEADERS={"Authorization": BASIC}, **queue)
    crawl([LOGINS["header"](url) for url in refusing.urls(3)], **queue)
    assert [(len(site.fetches), len(site.pages)) for site in (missing, refusing)] == [(1, 3)] * 2


@pytest.mark.parametrize(
    ("given", "carried"),
    [
        ({"impersonate": "chrome", "playwright": True}, {"impersonate": "chrome"}),
        (
            {
                "impersonate_args": {"verify": False, "params": {"key": "secret"}, "cookies": {}},
                "impersonate_curl_options": {"proxy": "socks5://127.0.0.1", "COOKIE": "a=secret"},
            },
            {
                "impersonate_args": {"verify": False},
                "impersonate_curl_options": {"proxy": "socks5://127.0.0.1"},
            },
        ),
        ({"zyte_api_provider": {"geolocation": "DE"}}, {"zyte_api_automap": {"geolocation": "DE"}}),
        ({"zyte_api_automap": False}, {"zyte_api_automap": False}),
        ({"zyte_api_automap": {"browserHtml": True}}, {"zyte_api_automap": True}),
        (
            {"zyte_api": {"screenshot": True, "geolocation": "DE", "requestCookies": []}},
            {"zyte_api_automap": {"geolocation": "DE"}},
        ),
    ],
)
def test_the_meta_that_chooses_how_a_site_is_reached_is_carried(web, given, carried):
    class Sees:
        def process_request(self, request):
            seen.append({key: request.meta[key] for key in given | carried if key in request.meta})

    seen, site = [], web.site(robots("Sitemap: /map.xml"))
    crawl([Request(f"{site.url}/", meta=given)], Plain, DOWNLOADER_MIDDLEWARES={Sees: 500})
    assert seen.count(carried) >= 2


def test_a_client_certificate_follows_no_robots_txt_to_another_host(web):
    class Sees:
        def process_response(self, request, response):
            seen[request.url] = request.meta["impersonate_args"]
            return response

    seen, other = {}, web.site()
    site = web.site(redirect(f"{other.url}/robots.txt"))
    arguments = {"cert": "client.pem", "verify": False}
    page = Request(f"{site.url}/", meta={"impersonate_args": arguments})
    crawl([page], DOWNLOADER_MIDDLEWARES={Sees: 900})
    assert seen[f"{site.url}/robots.txt"] == arguments
    assert seen[f"{other.url}/robots.txt"] == {"verify": False}
