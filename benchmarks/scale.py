"""Memory and time at sizes far beyond the ordinary web, where pages are empty."""

import gzip
import pickle
import tempfile
from urllib.parse import urlsplit

import redis
from scrapy import Request

from scrapy_robots_ext.dispatch import Head
from scrapy_robots_ext.formats.urls import origin_of
from scrapy_robots_ext.integrations.redis.lanes import Push, RedisLanes
from scrapy_robots_ext.integrations.redis.prefetch import lane_name
from scrapy_robots_ext.policy.decisions import Target
from tests.support import stress as stress_web
from tests.support.cluster import worker_settings
from tests.support.content import index, page, robots, urlset
from tests.support.programs import RedisServer
from tests.support.server import Web

from .measure import OURS, PLAIN, Crawl, crawl, header, row, target

SITES = 10_000


def compare(title, peer_job, our_job, most_mb):
    peer, ours = [each.result() for each in [Crawl(**peer_job), Crawl(**our_job)]]
    cells = (
        f"{each['peak_mb']:,.0f} MB, {len(each['pages']):,} in {each['took']:.1f} s"
        for each in (peer, ours)
    )
    row(title, *cells, target(f"{most_mb} MB", ours["peak_mb"] <= most_mb))


def memory():
    header("Peak memory, and pages", "Plain Scrapy", "Ours", "Target")
    with Web() as web:
        rules = robots(*(f"Disallow: /section/{number}/page" for number in range(1_400_000)))
        job = {"urls": web.site(rules).urls(1)}
        title = f"A robots.txt of {len(rules) / 1e6:.0f} MB"
        compare(title, job | {"settings": PLAIN}, job | {"settings": OURS}, 200)

        job = {"spider": "Broad", "count": 20_000, "proxy": web.site(robots("Disallow: /x")).url}
        compare("20,000 origins", job | {"settings": PLAIN}, job | {"settings": OURS}, 200)

        date = "<lastmod>2026-05-01T10:00:00+00:00</lastmod>"
        template = urlset(*((f"BASE-{number}", date) for number in range(50_000)))

        def sitemap(hit):
            return gzip.compress(template.replace("BASE", hit.target).encode(), 1)

        def index_of(count):
            return lambda hit: index(*(f"{hit.target}.{number}.gz" for number in range(count)))

        for title, sites, children in [("One site", 1, 10), ("100 sites", 100, 1)]:
            routes = {f"/map.xml.{number}.gz": sitemap for number in range(children)}
            routes["/map.xml"] = index_of(children)
            proxies = [web.site(robots("Sitemap: /map.xml"), routes).url for _ in range(2)]
            starts = [f"http://h{number}.test/robots.txt" for number in range(sites)]
            job = {"sitemap_urls": starts, "seconds": 20}
            compare(
                f"{title}, sitemaps of {sites * children * 50_000:,} URLs",
                job | {"settings": PLAIN, "spider": "Sitemaps", "proxy": proxies[0]},
                job | {"settings": OURS, "spider": "Seeded", "proxy": proxies[1]},
                250,
            )


def fill(client, requests):
    lanes, fields = RedisLanes(client, "pages:requests"), Request("http://h0.test/").to_dict()
    origins = [origin_of(f"http://h{number}.test/") for number in range(SITES)]
    names = [lane_name(Head(None, Target(each, "", "MyBot"), each.host)) for each in origins]
    for start in range(0, requests, 1000):
        pushes = []
        for number in range(start, start + 1000):
            url = f"{origins[number % SITES].url}/{number}"
            pushes.append(Push(names[number % SITES], 0, pickle.dumps(fields | {"url": url})))
        lanes.exchange(pushes, {}, reads=False, is_working=False)


def crawl_long_queue(requests):
    """The queue keeps its length, as each page links to one more."""

    def next_page(hit):
        number = int(urlsplit(hit.target).path[1:]) + requests
        return page(f"http://h{number % SITES}.test/{number}")

    with Web() as web, RedisServer() as server, redis.Redis.from_url(server.url) as client:
        fill(client, requests)
        stored = client.info("memory")["used_memory"] / 2**20
        proxy = web.site(robots(), latency=0.02)
        proxy.default = next_page
        return crawl(OURS | worker_settings(server.url), proxy=proxy.url, seconds=10), stored


def redis_queue():
    header(f"Queued in Redis, for {SITES:,} sites", "Pages in 10 s", "Worker's memory", "Redis's")
    for requests in (10_000, 1_000_000):
        result, stored = crawl_long_queue(requests)
        sizes = f"{result['peak_mb']:.0f} MB", f"{stored:.0f} MB"
        row(f"{requests:,}", f"{len(result['pages']):,}", *sizes)


def stress(hosts=2000):
    """Hosts that mix every fault, pace and limit. The crawl is stopped and resumed once."""
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        cases, proxy = stress_web.build(web, hosts)
        settings = OURS | stress_web.SETTINGS | {"JOBDIR": f"{folder}/job"}
        urls = [f"{each.site.url}/" for each in cases]
        job = {"spider": "Accounted", "urls": urls, "proxy": proxy, "cache": folder}
        first = crawl(settings | {"CLOSESPIDER_PAGECOUNT": hosts * 2}, **job)
        for case in cases:
            case.repair()
        second = crawl(settings, **job)
    ends = [first[key] + second[key] for key in ("handled", "failed")]
    faults = stress_web.faults(cases, *ends)
    header("Hosts", "Callbacks", "Errbacks", *map(str.capitalize, faults), "Target")
    counts = (f"{count:,}" for count in (hosts, *map(len, ends)))
    row(*counts, *faults.values(), target("none", not any(faults.values())))


PARTS = [memory, redis_queue, stress]
