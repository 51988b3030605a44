"""Each interface that users call, on the ordinary web, beside its nearest peer."""

import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial

from tests.support.browser import CHROMIUM, PLAYWRIGHT
from tests.support.cluster import worker_settings
from tests.support.latency import DistantRedis
from tests.support.programs import SCRAPY, RedisServer

from .crawls import WIDE, found, is_whole, side_by_side
from .libraries import urls_for
from .measure import OURS, PLAIN, Crawl, best_times, header, row
from .web import AGENT, OrdinaryWeb, Profile, plain_sites

SITES = [Profile(600, 0.06), *plain_sites(30, 30, most_latency=1.0)]
PROTEGO = """
import sys, urllib.request, protego, concurrent.futures
def read(origin):
    try:
        body = urllib.request.urlopen(origin + "/robots.txt").read()
    except urllib.error.HTTPError:
        body = b""
    return origin, protego.Protego.parse(body.decode(errors="ignore"))
urls = [(url[: url.index("/", 8)], url) for url in sys.stdin.read().split()]
rules = dict(concurrent.futures.ThreadPoolExecutor(32).map(read, dict(urls)))
for origin, url in urls:
    print(rules[origin].can_fetch(url, sys.argv[1]), url)
"""
USP = """
import sys, usp.tree
for page in usp.tree.sitemap_tree_for_homepage(sys.argv[1], use_known_paths=False).all_pages():
    print(page.url)
"""


def compare(title, peer_name, peer, ours):
    cells = (f"{each['took']:.1f} s, {each['cpu']:.1f} s" for each in (peer, ours))
    row(title, peer_name, *cells, f"{peer['took'] / ours['took']:.2f}x")


def crawl_header(title):
    header(title, "Peer", "Its time and CPU", "Ours", "Speed")


def mixin():
    crawl_header("The mixin")
    for profiles in (SITES, plain_sites(300, 5)):
        peer, ours = side_by_side(
            profiles,
            {"settings": PLAIN | WIDE, "spider": "Sitemaps"},
            {"settings": OURS | WIDE, "spider": "Seeded"},
            has_sitemaps=True,
        )
        assert is_whole(peer)
        assert is_whole(ours)
        compare(f"The mixin, {len(profiles)} sites", "`SitemapSpider`", peer, ours)


def history():
    """Two runs, between which one page in twenty changes."""
    crawl_header("A history")
    with tempfile.TemporaryDirectory() as folder:
        cache = {
            "HTTPCACHE_ENABLED": True,
            "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
            "HTTPCACHE_DIR": f"{folder}/cache",
        }
        jobs = [
            {"settings": PLAIN | WIDE | cache, "spider": "Sitemaps"},
            {"settings": OURS | WIDE, "spider": "Seeded", "sitemap_history": f"{folder}/history"},
        ]
        with ExitStack() as stack:
            webs = [stack.enter_context(OrdinaryWeb(SITES, has_sitemaps=True)) for _ in jobs]
            for title in ("First run", "Second run"):
                crawls = [
                    Crawl(**job, sitemap_urls=[f"{url}robots.txt" for url in web.urls])
                    for job, web in zip(jobs, webs, strict=True)
                ]
                results = [crawl.result() for crawl in crawls]
                for web, result in zip(webs, results, strict=True):
                    assert web.changed <= set(result["pages"])
                    web.change(1 / 20)
                compare(title, "The RFC 2616 cache", *results)


def scrapy_redis():
    crawl_header("scrapy-redis")
    for title, round_trip, profiles in [
        ("Redis on this machine", 0, SITES[1:]),
        ("Redis 1 ms away", 0.001, SITES[1:11]),
    ]:
        with ExitStack() as stack:
            jobs = []
            for settings in (PLAIN, OURS):
                server = stack.enter_context(RedisServer())
                if round_trip:
                    server = stack.enter_context(DistantRedis(server, round_trip))
                jobs.append({"settings": settings | WIDE | worker_settings(server.url)})
            peer, ours = side_by_side(profiles, *jobs)
        assert is_whole(peer)
        assert is_whole(ours)
        compare(f"{found(ours)} pages, {title}", "Its own queue", peer, ours)


def browser():
    if not CHROMIUM:
        print("\nThe browser is skipped: chromium is not installed.")
        return
    crawl_header("Chromium")
    profiles = plain_sites(4, 15, most_latency=0.2, images=20)
    settings = PLAYWRIGHT | {"CONCURRENT_REQUESTS": 4}
    jobs = [{"settings": each | settings, "meta": {"playwright": True}} for each in (PLAIN, OURS)]
    # One after the other, as a browser keeps both cores busy.
    peer, ours = (side_by_side(profiles, job)[0] for job in jobs)
    assert is_whole(peer)
    assert is_whole(ours)
    compare(f"{found(ours)} pages with 20 images each", "scrapy-playwright", peer, ours)


def time_command(title, ours, peer_name, peer, lines, stdin=""):
    def run(command):
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.stdout.count("\n") == lines, done.stderr

    commands = [sys.executable, "-c", *peer], [*SCRAPY, "robots", *ours, f"-sUSER_AGENT={AGENT}"]
    peer, us = best_times(*(partial(run, command) for command in commands), repeat=3)
    row(title, peer_name, f"{peer:.2f} s", f"{us:.2f} s", f"{peer / us:.2f}x")


def command():
    header("`scrapy robots`", "Peer", "Its time", "Ours", "Speed")
    with OrdinaryWeb([Profile(100, 0.05), Profile(50_000, 0.05)], has_sitemaps=True) as web:
        site = web.sites[0].server
        for count in (10, 100_000):
            urls = "\n".join(urls_for(site.routes["/robots.txt"].body, count, random.Random(1)))
            urls = urls.replace("https://site.test", site.url)
            peer = [PROTEGO, AGENT]
            time_command(f"`check`, {count:,} URLs", ["check"], "Protego", peer, count, urls)
        for site in web.sites:
            title, count = f"`sitemap`, {len(site.paths):,} URLs", len(site.paths)
            peer = [USP, site.url]
            time_command(title, ["sitemap", site.url], "ultimate-sitemap-parser", peer, count)
    with OrdinaryWeb(plain_sites(300, 1)) as web:
        urls = "\n".join(web.urls)
        time_command("`check`, 300 sites", ["check"], "Protego", [PROTEGO, AGENT], 300, urls)


PARTS = [mixin, history, scrapy_redis, browser, command]
