"""Workers on scrapy-redis and a real Redis, with our queue and with the plain one.

`python -m benchmarks.cluster mixed distant unpaced large` runs the parts that it names.
"""

import pickle
import random
import sys
from urllib.parse import urlsplit

import redis
from scrapy import Request

from scrapy_robots_ext.dispatch import Head
from scrapy_robots_ext.formats.urls import origin_of
from scrapy_robots_ext.integrations.redis.lanes import Push, RedisLanes
from scrapy_robots_ext.integrations.redis.prefetch import lane_name
from scrapy_robots_ext.policy.decisions import Target
from tests.support.cluster import worker_settings
from tests.support.content import delay, page
from tests.support.latency import DistantRedis
from tests.support.programs import RedisServer
from tests.support.server import Web

from .measure import OURS, STOCK, Crawl, crawl, header, row, target
from .pacing import LATENCY, PAGES, RECIPE, SECONDS

HOSTS, SITES = 300, 10_000


def redis_cpu(server):
    with redis.Redis.from_url(server.url) as client:
        usage = client.info("cpu")
    return usage["used_cpu_sys"] + usage["used_cpu_user"]


class Run:
    """A crawl of 300 hosts whose pages link on to twenty more, as the servers saw it."""

    def __init__(self, settings, workers=1, distance=0, is_paced=True):
        rng = random.Random(5)
        delays = [rng.randint(1, 10) * (is_paced and n % 10 == 0) for n in range(HOSTS)]
        with Web() as web, RedisServer() as server, DistantRedis(server, distance) as far:
            home = page(*(f"/p{number}" for number in range(PAGES - 1)))
            sites = [web.site(delay(each), {"/": home}, latency=LATENCY) for each in delays]
            if not is_paced:
                # So that the crawl does not run out of pages.
                for site in sites:
                    site.default = lambda hit: page(f"{hit.path}x")
            settings = settings | worker_settings(far.url if distance else server.url)
            arguments = {"urls": [f"{site.url}/" for site in sites], "seconds": SECONDS}
            crawls = [Crawl(settings, follow=True, **arguments) for _ in range(workers)]
            self.cpu = sum(each.result()["cpu"] for each in crawls)
            self.redis_cpu = redis_cpu(server)
        end = min(site.hits[0].at for site in sites if site.hits) + SECONDS
        self.pages = sum(hit.at < end for site in sites for hit in site.pages)
        self.twice = sum(len(site.pages) - len(set(site.paths)) for site in sites)
        # Peers count from start to start, so they are judged that way, with 10 ms of tolerance.
        grace = 0 if "ADDONS" in settings else LATENCY + 0.01
        pairs = [(site, asked) for site, asked in zip(sites, delays, strict=True) if asked]
        self.early = sum(gap < asked - grace for site, asked in pairs for gap in site.gaps)
        self.ideal = sum(min(PAGES, 1 + int(SECONDS / (each + LATENCY))) for each in delays)

    @property
    def is_lawful(self):
        return not (self.early or self.twice)

    def show(self, title, aim=""):
        row(title, f"{self.pages:,}", f"{self.pages / self.ideal:.1%}", self.early, self.twice, aim)


def paced_header(title):
    header(title, "Pages", "Of the lawful ideal", "Early", "Twice", "Target")


def mixed():
    paced_header("300 hosts, a tenth paced, 20 s")
    for workers, title in ((1, "one worker"), (2, "two workers")):
        Run(RECIPE, workers).show(f"Slot-delay recipe, {title}")
        ours = Run(OURS, workers)
        is_met = ours.is_lawful and ours.pages >= 0.95 * ours.ideal
        ours.show(f"Ours, {title}", target("95%, none early, none twice", is_met))


def distant():
    paced_header("The same, with Redis 5 ms away")
    for workers, title in ((1, "one worker"), (2, "two workers")):
        recipe, ours = (Run(each, workers, 0.005) for each in (RECIPE, OURS))
        recipe.show(f"Slot-delay recipe, {title}")
        is_met = ours.is_lawful and ours.pages >= 2 * recipe.pages
        ours.show(f"Ours, {title}", target("2x the recipe", is_met))


def unpaced():
    header("No delays, one worker, 20 s", "Pages", "CPU a page", "Redis's CPU a page", "Target")
    for distance, where in ((0, ""), (0.005, ", Redis 5 ms away")):
        plain, ours = (Run(each, 1, distance, is_paced=False) for each in (STOCK, OURS))
        aim = target("90% of plain", ours.is_lawful and ours.pages >= 0.9 * plain.pages)
        for title, each, goal in (("Plain scrapy-redis", plain, ""), ("Ours", ours, aim)):
            costs = (f"{cpu / each.pages * 1e6:,.0f} µs" for cpu in (each.cpu, each.redis_cpu))
            row(title + where, f"{each.pages:,}", *costs, goal)


def fill(client, requests):
    lanes, fields = RedisLanes(client, "pages:requests"), Request("http://h0.test/").to_dict()
    origins = [origin_of(f"http://h{number}.test/") for number in range(SITES)]
    names = [lane_name(Head(None, Target(each, "", "Scrapy"), each.host)) for each in origins]
    for start in range(0, requests, 1000):
        pushes = []
        for number in range(start, start + 1000):
            url = f"{origins[number % SITES].url}/{number}"
            pushes.append(Push(names[number % SITES], 0, pickle.dumps(fields | {"url": url})))
        lanes.exchange(pushes, {}, reads=False, is_working=False)


def steady(requests):
    """Crawl a queue that keeps its length, as each page links to one more."""

    def next_page(hit):
        number = int(urlsplit(hit.target).path[1:]) + requests
        return page(f"http://h{number % SITES}.test/{number}")

    with Web() as web, RedisServer() as server, redis.Redis.from_url(server.url) as client:
        fill(client, requests)
        stored = client.info("memory")["used_memory"] / 2**20
        proxy = web.site(delay(0), latency=LATENCY)
        proxy.default = next_page
        settings = OURS | worker_settings(server.url)
        return crawl(settings, proxy=proxy.url, follow=True, seconds=SECONDS), stored


def large():
    titles = "Pages in 20 s", "CPU a page", "Worker's memory", "Redis's", "Target"
    header("Queued over 10,000 sites", *titles)
    pages, memory = {}, {}
    for requests in (1000, 10_000, 1_000_000):
        result, stored = steady(requests)
        pages[requests], memory[requests], aim = len(result["times"]), result["peak_mb"], ""
        if requests == 1_000_000:
            is_met = pages[requests] >= 0.9 * pages[1000] and memory[requests] < 1.1 * memory[SITES]
            aim = target("within 10% of the first pace, and of the second memory", is_met)
        sizes = f"{memory[requests]:.0f} MB", f"{stored:.0f} MB"
        cpu = f"{result['cpu'] / pages[requests] * 1e6:,.0f} µs"
        row(f"{requests:,}", f"{pages[requests]:,}", cpu, *sizes, aim)


PARTS = {each.__name__: each for each in (mixed, distant, unpaced, large)}


def run(options):
    for part in PARTS.values():
        part()


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
