"""The limits on a robots.txt fetch, and what counts as a dead link, under every handler."""

import asyncio
import logging
import socket

import pytest
from scrapy import Request
from scrapy.settings import Settings

from scrapy_robots_ext import SitemapSeedMixin, Unreachable

from ..support.content import robots
from ..support.crawling import Recorder, crawl
from ..support.handlers import HANDLERS, Endless, handler_settings, secure_site
from ..support.server import Reply, redirect

RULES = robots("Disallow: /private")
MIB = 1024 * 1024


@pytest.fixture(params=HANDLERS)
def handler(request):
    return handler_settings(request.param)


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


def test_robots_timeout_bounds_a_hang_a_dripping_body_and_slow_redirects(web, handler):
    hops = {f"/r{n}": Reply(b"", 302, {"Location": f"/r{n + 1}"}, delay=0.2) for n in range(8)}
    sites = [
        secure_site(web, Reply(fault="hang")),
        secure_site(web, Endless(robots())),
        secure_site(web, redirect("/r0"), hops | {"/r8": robots()}),
    ]
    urls = [f"{site.url}/page" for site in sites]
    result = crawl(urls, ROBOTS_TIMEOUT=0.7, ROBOTS_UNREACHABLE_WAIT=0, **handler)
    assert not any({"/page", "/r8"} & set(site.paths) for site in sites)
    assert ["longer than ROBOTS_TIMEOUT" in str(error) for error in result.errors] == [True] * 3
    assert result.reason == "robots_deferred"


def test_a_body_without_end_is_cut_at_the_size_limit_and_obeyed(web, handler, log):
    endless = Endless(RULES, piece=(b"#" * 1023 + b"\n") * 64, pause=0.001)
    site = secure_site(web, endless)
    crawl([f"{site.url}/open", f"{site.url}/private"], **handler)
    assert site.paths == ["/open"]
    assert log.count("4 MiB") == 1
    # The sockets' buffers hold some more.
    assert 4 * MIB <= endless.sent < 24 * MIB


@pytest.mark.parametrize("has_jobdir", [False, True])
def test_a_failed_tls_handshake_is_a_dead_link(web, handler, log, tmp_path, has_jobdir):
    plain = web.site(protocol=SpeaksPlainHttp)
    settings = {"JOBDIR": str(tmp_path / "job")} if has_jobdir else {}
    url = plain.url.replace("http:", "https:")
    result = crawl([f"{url}/a", f"{url}/b"], **settings, **handler)
    assert ["TLS handshake failed" in str(error) for error in result.errors] == [True, True]
    assert (result.reason, result.stats["robotstxt/request_count"]) == ("finished", 1)
    assert log.count("Error downloading", logging.ERROR) == 2


class SpeaksPlainHttp(asyncio.Protocol):
    def __init__(self, site, connections):
        pass

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def test_a_certificate_that_does_not_verify_is_a_dead_link(web, handler):
    if "DOWNLOAD_VERIFY_CERTIFICATES" not in Settings():
        pytest.skip("this Scrapy has no setting for it")
    site = secure_site(web)
    result = crawl(site.urls(1), DOWNLOAD_VERIFY_CERTIFICATES=True, **handler)
    assert ["TLS handshake failed" in str(error) for error in result.errors] == [True]
    assert result.reason == "finished"


@pytest.mark.parametrize("has_jobdir", [False, True])
def test_a_connection_always_refused_is_a_dead_link(
    closed_port, handler, log, tmp_path, has_jobdir
):
    settings = {"JOBDIR": str(tmp_path / "job")} if has_jobdir else {}
    urls = [f"https://{closed_port}/a", f"https://{closed_port}/b"]
    result = crawl(urls, ROBOTS_UNREACHABLE_WAIT=0, ROBOTS_TIMEOUT=3, **settings, **handler)
    assert [type(error) for error in result.errors] == [Unreachable] * 2
    assert (result.reason, log.count("Error downloading", logging.ERROR)) == ("finished", 2)


@pytest.mark.parametrize("has_jobdir", [False, True])
def test_a_name_that_does_not_resolve_is_a_dead_link(names, handler, log, tmp_path, has_jobdir):
    settings = {"JOBDIR": str(tmp_path / "job")} if has_jobdir else {}
    result = crawl(
        ["https://gone.test/a", "https://gone.test/b"], ROBOTS_TIMEOUT=3, **settings, **handler
    )
    assert [type(error) for error in result.errors] == [Unreachable] * 2
    assert (result.reason, log.count("Error downloading", logging.ERROR)) == ("finished", 2)


@pytest.mark.parametrize("name", ["twisted", "httpx", "aiohttp"])
@pytest.mark.parametrize("place", ["meta", "environment"])
def test_a_proxy_that_is_down_is_no_dead_link(
    web, names, closed_port, monkeypatch, log, name, place
):
    proxies = {"http": f"http://user:secret@{closed_port}", "https": "http://proxy.test:1"}
    requests = [Request(f"{scheme}://{web.site().host}:1/") for scheme in proxies]
    for request, (scheme, proxy) in zip(requests, proxies.items(), strict=True):
        if place == "meta":
            request.meta["proxy"] = proxy
        else:
            monkeypatch.setenv(f"{scheme}_proxy", proxy)
    result = crawl(requests, ROBOTS_UNREACHABLE_WAIT=0, **handler_settings(name))
    assert [error.is_passing for error in result.errors] == [True, True]
    assert result.reason == "robots_deferred"
    assert log.count("through its proxy", logging.ERROR) == 2
    assert log.count("secret", logging.DEBUG) == 0


@pytest.mark.parametrize("has_jobdir", [False, True])
def test_dead_links_leave_nothing_behind_for_sitemaps_or_tdmrep_either(
    names, closed_port, queue, log, tmp_path, has_jobdir
):
    class Seeded(SitemapSeedMixin, Recorder):
        pass

    settings = {"JOBDIR": str(tmp_path / "job")} if has_jobdir else {}
    settings |= {"ROBOTS_PURPOSE": "ai-train", "ROBOTS_UNREACHABLE_WAIT": 0}
    result = crawl([f"http://{closed_port}/", "http://gone.test/"], Seeded, **settings, **queue)
    assert [type(error) for error in result.errors] == [Unreachable] * 2
    assert (result.reason, log.count("Error downloading", logging.ERROR)) == ("finished", 2)


def test_a_redirect_to_a_dead_link_leaves_a_living_site_to_wait_for(web, names, closed_port):
    sites = [web.site(redirect(f"http://{host}/robots.txt")) for host in (closed_port, "gone.test")]
    result = crawl([site.url for site in sites], ROBOTS_UNREACHABLE_WAIT=0)
    assert [error.is_passing for error in result.errors] == [True, True]
    assert result.reason == "robots_deferred"
