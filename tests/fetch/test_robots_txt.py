"""Every outcome of a robots.txt fetch, judged by what the server saw."""

import gzip
import time
import zlib

import pytest
from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from twisted.internet.error import DNSLookupError

from scrapy_robots_ext import Disallowed, Unreachable

from ..support.content import delay, page, robots
from ..support.crawling import Recorder, crawl
from ..support.handlers import tls_context
from ..support.manual import example
from ..support.server import Reply, in_turn, redirect

RULES = robots("Disallow: /private")
MIB = 1024 * 1024


def both(site):
    return [f"{site.url}/open", f"{site.url}/private"]


def packed(body, encoding):
    return Reply(body, headers={"Content-Encoding": encoding})


def gzipped(body, times):
    return gzipped(gzip.compress(body), times - 1) if times else body


UNREACHABLE = [
    *((Reply(RULES, status), f"HTTP {status}") for status in (407, 408, 429, 500, 503)),
    (Reply(b"", 304), "HTTP 304"),
    (Reply(status=302), "HTTP 302"),
    (Reply(status=403, headers={"cf-mitigated": "challenge"}), "bot challenge"),
    (Reply(status=202, headers={"x-amzn-waf-action": "challenge"}), "bot challenge"),
    (Reply(status=405, headers={"x-amzn-waf-action": "captcha"}), "bot challenge"),
    (Reply(status=202, headers={"sg-captcha": "challenge"}), "bot challenge"),
    (Reply("<!DOCTYPE html><script src=/check.js></script>", 202), "bot challenge"),
    (Reply("<title>Client Challenge</title>", 200, {"Content-Type": "text/html"}), "of Fastly"),
    (Reply("Checking your browser", 202, {"Content-Type": "text/html"}), "bot challenge"),
    (Reply(gzip.compress(b"\n<p>Wait"), 202, {"Content-Encoding": "gzip"}), "bot challenge"),
    (Reply(RULES, headers={"Content-Encoding": "compress"}), "unknown Content-Encoding compress"),
    (packed(gzip.compress(b"?"), "aes128gcm, gzip"), "unknown Content-Encoding aes128gcm"),
    (packed(zlib.compress(RULES.encode()), "gzip"), "not packed as gzip"),
    (packed(zlib.compress(bytes(5 * MIB)), "deflate"), "MaxSizeExceeded"),
    (packed(gzipped(RULES.encode(), 6), ", ".join(["gzip"] * 6)), "more than 5 times"),
    (Reply(fault="reset"), "robots.txt is unreachable"),
    (Reply(RULES, fault="cut"), "robots.txt is unreachable"),
    (Reply(gzip.compress(RULES.encode())[:-12], headers={"Content-Encoding": "gzip"}), "Gzip"),
]


# Apart, as on a busy machine a short time-out would hide the other causes.
@pytest.mark.parametrize(
    ("cases", "timeout"), [(UNREACHABLE, 30), ([(Reply(fault="hang"), "Timeout")], 0.5)]
)
def test_an_unreachable_file_allows_nothing_and_fails_each_request_with_its_cause(
    web, queue, cases, timeout
):
    sites = [web.site(reply) for reply, _ in cases]

    class Spider(Recorder):
        def failed(self, failure):
            self.errors.append((failure.request.url, failure.value))

    urls = [url for site in sites for url in both(site)]
    limits = {"ROBOTS_UNREACHABLE_WAIT": 2, "ROBOTS_TIMEOUT": timeout, "CONCURRENT_REQUESTS": 50}
    result = crawl(urls, Spider, **limits, **queue)
    errors = dict(result.errors)
    for site, (_, cause) in zip(sites, cases, strict=True):
        assert site.pages == []
        assert len(site.fetches) > 1
        for url in both(site):
            assert isinstance(errors[url], Unreachable)
            assert cause in repr(errors[url])
    assert result.reason == "robots_deferred"


def test_a_short_outage_loses_no_request(web, queue):
    def answer(hit):
        return RULES if hit.at > site.hits[0].at + 2 else Reply(status=503)

    site = web.site(answer)
    result = crawl(site.urls(20) + both(site), **queue)
    assert len(site.pages) == 21
    assert [type(error) for error in result.errors] == [Disallowed]
    assert len(site.fetches) <= 4


def test_retry_after_on_robots_txt_delays_the_next_fetch(web):
    site = web.site(in_turn(Reply(status=503, headers={"Retry-After": "1"}), RULES))
    crawl(both(site))
    assert site.paths == ["/open"]
    assert site.fetches[1].at - site.fetches[0].replied_at >= 1


def test_an_unavailable_file_allows_all_whatever_its_body_says(web, log):
    sites = [web.site(Reply(RULES, status)) for status in (400, 401, 403, 404, 410)]
    result = crawl([url for site in sites for url in both(site)])
    assert all(site.paths == ["/open", "/private"] for site in sites)
    assert log.count("ROBOTS_DENY_ON_403") == len(log.warnings) == 2
    assert {meta["robots_basis"] for meta in result.spider.metas.values()} == {"403", "no file"}


def test_deny_on_403_takes_it_as_a_ban(web):
    site = web.site(Reply(status=403))
    result = crawl(both(site), ROBOTS_DENY_ON_403="True")
    assert site.pages == []
    assert "HTTP 403" in repr(result.errors[0])


def test_a_redirect_to_another_host_binds_only_the_first_origin(web):
    offsite = web.site(
        routes={"/r0": RULES} | {f"/r{n}": redirect(f"r{n - 1}") for n in range(1, 6)}
    )
    target = web.site(routes={"/rules": RULES})
    first, second = (
        web.site(redirect(f"{offsite.url}/r5")),
        web.site(redirect(f"{target.url}/rules")),
    )
    allowed = [first.host, second.host, target.host]
    crawl(both(first) + both(second) + both(target), arguments={"allowed_domains": allowed})
    assert first.paths == second.paths == ["/open"]
    assert target.paths == ["/open", "/private", "/rules"]


def test_a_loop_or_a_target_that_is_not_http_counts_as_no_file(web):
    targets = ["/robots.txt", "file:///etc/passwd", "ftp://127.0.0.1/", "http://[bad"]
    sites = [web.site(redirect(target)) for target in targets]
    endless = web.site(redirect("/x"))
    endless.default = lambda hit: redirect(hit.path + "x") if "x" in hit.path else Reply()
    crawl([f"{site.url}/private" for site in [*sites, endless]])
    assert all("/private" in site.paths for site in [*sites, endless])


def test_a_meta_refresh_in_the_file_is_not_followed(web):
    body = f'<html><meta http-equiv="refresh" content="0;url=/elsewhere">\n{RULES}'
    site = web.site(Reply(body, headers={"Content-Type": "text/html"}))
    crawl(both(site))
    assert site.paths == ["/open"]


@pytest.mark.parametrize("is_packed", [False, True])
def test_only_the_first_four_mib_are_obeyed(web, log, is_packed):
    body = (RULES + ("#" * 1023 + "\n") * 40 * 1024 + "Disallow: /open\n").encode()
    reply = packed(gzip.compress(body, 1), "gzip") if is_packed else body
    site = web.site(reply)
    result = crawl(both(site), DOWNLOAD_MAXSIZE=MIB)
    assert site.paths == ["/open"]
    assert log.count("4 MiB") == 1
    assert result.stats["downloader/response_bytes"] < 6 * MIB


def test_stacked_mislabelled_and_unasked_encodings_are_read(web):
    body = RULES.encode()
    replies = [
        packed(zlib.compress(body), "deflate"),
        packed(gzipped(body, 2), "gzip, gzip"),
        packed(gzipped(body, 3), "GZIP,x-gzip, identity, gzip"),
        packed(gzip.compress(zlib.compress(body)), "deflate, gzip"),
        packed(zlib.compress(gzip.compress(body)), "gzip\r\nContent-Encoding: deflate"),
        packed(gzipped(body + b"#" * 40 * MIB, 2), "gzip, gzip"),
        packed(gzipped(body, 2), "gzip"),
        *(packed(body, label) for label in ("UTF-8", "none", "gzip", "br")),
    ]
    sites = [web.site(reply) for reply in replies]
    result = crawl([url for site in sites for url in both(site)])
    assert [site.paths for site in sites] == [["/open"]] * len(sites)
    assert {type(error) for error in result.errors} == {Disallowed}


def test_a_file_that_a_browser_wrapped_in_html_reads_as_the_plain_file(web):
    text = "User-agent: *\nDisallow: /a?b&amp;c\nDisallow: /private"
    html = f"<html><head></head><body><pre>{text}</pre></body></html>"
    site = web.site(Reply(html, headers={"Content-Type": "text/html"}))
    crawl([*both(site), f"{site.url}/a?b&c"])
    assert site.paths == ["/open"]


@pytest.mark.parametrize("settings", [{}, {"ROBOTS_REPORT_ONLY": True}], ids=["obey", "report"])
def test_close_spider_from_a_middleware_during_the_fetch_closes_the_spider(web, queue, settings):
    class OutOfCredit:
        def process_response(self, request, response):
            raise CloseSpider("out_of_credit")

    site = web.site(RULES)
    result = crawl(both(site), DOWNLOADER_MIDDLEWARES={OutOfCredit: 500}, **settings, **queue)
    assert (result.reason, len(site.hits)) == ("out_of_credit", 1)


def test_a_file_that_expires_within_download_delay_starves_no_page(web, queue):
    site = web.site(RULES)
    crawl(site.urls(1), ROBOTS_CACHE_TTL=0.01, DOWNLOAD_DELAY=0.6, **queue)
    assert site.paths == ["/p0"]


def test_http_and_https_have_a_file_each(web):
    plain = web.site(RULES)
    secure = web.site(robots("Disallow: /open"), host=plain.host, tls=tls_context())
    crawl(both(plain) + both(secure))
    assert (plain.paths, secure.paths) == (["/open"], ["/private"])


def test_spellings_of_one_origin_share_one_fetch(web):
    proxy = web.site(RULES)
    hosts = ["bücher.test", "XN--BCHER-KVA.test:80", "user:secret@xn--bcher-kva.test"]
    crawl(
        [Request(f"http://{host}/p{n}", meta={"proxy": proxy.url}) for n, host in enumerate(hosts)]
    )
    assert [hit.target for hit in proxy.fetches] == ["http://xn--bcher-kva.test/robots.txt"]
    assert len(proxy.pages) == 3


@pytest.mark.parametrize("in_header", [False, True])
def test_the_fetch_uses_the_proxy_and_its_credentials_after_a_redirect_too(web, queue, in_header):
    site = web.site()
    proxy = web.site(redirect("http://other.test/rules"), {"/rules": RULES})
    address = proxy.url if in_header else proxy.url.replace("//", "//user:pass@")
    headers = {"Proxy-Authorization": "Basic dXNlcjpwYXNz"} if in_header else {}
    crawl([Request(url, headers=headers, meta={"proxy": address}) for url in both(site)], **queue)
    assert site.hits == []
    assert proxy.paths == ["/open", "/rules"]
    assert {hit.headers["proxy-authorization"] for hit in proxy.hits} == {"Basic dXNlcjpwYXNz"}


def test_the_fetch_neither_sends_nor_keeps_cookies(web, monkeypatch):
    # Scrapy would download the public suffix list.
    monkeypatch.setattr("scrapy.downloadermiddlewares.cookies._split_domain.suffix_list_urls", ())
    first = web.site(routes={"/": Reply(headers={"Set-Cookie": "page=1"})})
    second = web.site(Reply(RULES, headers={"Set-Cookie": "robots=1"}), host=first.host)
    first.routes["/"].body = page(f"{second.url}/open")
    crawl([f"{first.url}/"], DEFAULT_REQUEST_HEADERS={"Cookie": "default=1"})
    assert "cookie" not in first.fetches[0].headers | second.fetches[0].headers
    assert second.pages[0].headers["cookie"] == "page=1"


def slow_start(web, *answers):
    return web.site(in_turn(*answers), {"/": Reply(page("/open", "/private"), delay=0.7)})


def test_an_expired_file_is_fetched_again_before_the_next_request(web, queue):
    site = slow_start(web, robots(), RULES)
    crawl([f"{site.url}/"], ROBOTS_CACHE_TTL=0.5, **queue)
    assert site.paths == ["/", "/open"]


@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_refresh_leaves_the_old_copy_in_force(web, status):
    site = slow_start(web, RULES, Reply(status=status))
    result = crawl([f"{site.url}/"], ROBOTS_CACHE_TTL=0.5)
    assert site.paths == ["/", "/open"]
    assert result.spider.metas[f"{site.url}/open"]["robots_basis"] == "stale copy"


def test_a_request_that_waited_long_is_judged_by_the_new_file(web, queue):
    site = web.site(in_turn(delay(1), robots("Crawl-delay: 1", "Disallow: /")))
    result = crawl(site.urls(3), ROBOTS_CACHE_TTL=0.9, **queue)
    assert len(site.pages) <= 1
    assert len(result.errors) >= 2


def test_requests_that_arrive_together_wait_on_one_fetch(web, queue):
    site = web.site(Reply(RULES, delay=0.3))
    crawl(site.urls(20), **queue)
    assert (len(site.fetches), len(site.pages)) == (1, 20)
    assert site.pages[0].at >= site.fetches[0].replied_at


def test_a_redirect_into_a_disallowed_path_stops_there(web):
    site = web.site(RULES, {"/a": redirect("/b"), "/b": redirect("/private")})
    result = crawl([f"{site.url}/a"])
    assert site.paths == ["/a", "/b"]
    assert "Disallow: /private (line 2)" in repr(result.errors[0])
    assert (result.errors[0].rule, result.errors[0].line) == ("Disallow: /private", 2)


class FakeS3:
    lazy = False

    async def download_request(self, request):
        return Response(request.url)

    async def close(self):
        pass


def test_other_schemes_pass_untouched():
    urls = ["data:,text", f"file://{__file__}", "s3://bucket/key"]
    result = crawl(urls, DOWNLOAD_HANDLERS={"s3": FakeS3})
    assert len(result.items) == 3
    assert "robotstxt/request_count" not in result.stats


@pytest.mark.parametrize("cached", [False, True])
def test_the_spiders_own_request_for_a_redirected_robots_txt_works(web, tmp_path, queue, cached):
    site = web.site(redirect("/rules"), {"/rules": RULES})
    settings = {"HTTPCACHE_ENABLED": cached, "HTTPCACHE_DIR": str(tmp_path)}
    result = crawl([f"{site.url}/robots.txt", *both(site)], **settings, **queue)
    assert sorted(result.spider.metas) == [f"{site.url}/open", f"{site.url}/rules"]


def test_a_name_that_does_not_resolve_is_retried_like_a_page_and_then_fails(web):
    class NoSuchName:
        def process_request(self, request):
            attempts.append(request.url)
            raise DNSLookupError("no such name")

    attempts = []
    site, started = web.site(), time.monotonic()
    result = crawl(both(site), DOWNLOADER_MIDDLEWARES={NoSuchName: 960}, RETRY_TIMES=3)
    assert attempts == [f"{site.url}/robots.txt"] * 4
    assert ["no such name" in repr(error) for error in result.errors] == [True, True]
    assert time.monotonic() - started < 50, "it waited out ROBOTS_UNREACHABLE_WAIT"


def test_an_override_replaces_the_sites_file(web):
    site = web.site(robots("Disallow: /"))
    result = crawl(both(site), ROBOTS_OVERRIDES={site.host: RULES})
    assert [hit.path for hit in site.hits] == ["/open"]
    assert result.spider.metas[f"{site.url}/open"]["robots_basis"] == "override"


def test_the_recipe_for_a_site_that_gave_permission_works(web, monkeypatch):
    proxy = web.site(robots("Disallow: /"))
    monkeypatch.setenv("http_proxy", proxy.url)
    settings = example("ROBOTS_OVERRIDES")
    urls = ["partner.example/a", "partner.example/admin", "other.example/a"]
    crawl([f"http://{url}" for url in urls], **settings)
    targets = ["http://other.example/robots.txt", "http://partner.example/a"]
    assert sorted(hit.target for hit in proxy.hits) == targets


@pytest.mark.parametrize("body", [RULES, f"<html><body><pre>{RULES}</pre></body></html>"])
def test_rules_that_come_with_a_202_are_no_challenge(web, body):
    site = web.site(Reply(body, 202, {"Content-Type": "text/html"}))
    result = crawl(both(site))
    assert (site.paths, [type(each) for each in result.errors]) == (["/open"], [Disallowed])
