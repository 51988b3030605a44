"""What sharing a pace costs: at a distance, with many sites, and with many pauses."""

import tempfile
import time
from contextlib import closing

from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.store.sharing import open_store
from tests.support.content import delay, page
from tests.support.jobs import StoreJob
from tests.support.latency import DistantRedis
from tests.support.programs import RedisServer
from tests.support.server import Web, gaps_of

from .measure import OURS, Crawl, header, ms, row, target

SECONDS, LATENCY = 15, 0.02
MANY, MANY_SECONDS = 20_000, 90


def paced_hosts(address, jobs):
    """Return the pages that 300 hosts served in SECONDS from the first hit, and the early ones."""
    with Web() as web:
        # Each job has a home page of its own, which links to more pages than it can get.
        homes = {f"/{job}/": page(*map(str, range(SECONDS))) for job in range(jobs)}
        sites = [web.site(delay(1), homes, latency=LATENCY) for _ in range(300)]
        crawls = [
            Crawl(
                OURS | {"ROBOTS_STORE": address},
                urls=[f"{site.url}{home}" for site in sites],
                follow=True,
                seconds=SECONDS + 1,
            )
            for home in homes
        ]
        for crawl in crawls:
            crawl.result()
    end = min(site.hits[0].at for site in sites if site.hits) + SECONDS
    pages = sum(hit.at < end for site in sites for hit in site.pages)
    return pages, sum(gap < 1 for site in sites for gap in site.gaps)


def distance():
    header(f"300 hosts at 1 s, {SECONDS} s", "Pages", "Of `memory://`", "Early", "Target")
    alone, early = paced_hosts("memory://", 1)
    row("`memory://`, one job", f"{alone:,}", "100%", early, "")
    for jobs in (1, 3):
        for away in (1, 5, 20):
            with RedisServer() as redis, DistantRedis(redis, away / 1000) as far:
                pages, early = paced_hosts(far.url, jobs)
            aim = target("90%, none early", pages >= 0.9 * alone and not early)
            title = f"Redis {away} ms away, {'one job' if jobs == 1 else 'three jobs'}"
            row(title, f"{pages:,}", f"{pages / alone:.1%}", early, aim)


def many_hosts():
    """Both crawls run at once, so that a busy machine slows them alike."""
    urls = [f"http://h{host}.test/{number}" for host in range(MANY) for number in range(3)]
    # Without fetches of robots.txt, which would be most of the work, the store's cost shows.
    settings = OURS | {"ROBOTS_OVERRIDES": {f"h{host}.test": delay(1) for host in range(MANY)}}
    with Web() as web:
        proxies = {"memory://": web.site(delay(1)), None: web.site(delay(1))}
        crawls = [
            Crawl(
                settings | {"ROBOTS_STORE": store}, urls=urls, proxy=proxy.url, seconds=MANY_SECONDS
            )
            for store, proxy in proxies.items()
        ]
        results = [crawl.result() for crawl in crawls]
    title = f"{MANY:,} hosts at 1 s, {MANY_SECONDS} s"
    header(title, "Pages", "Of `memory://`", "In the last 20 s", "Early", "Target")
    alone = len(results[0]["times"])
    for (store, proxy), result in zip(proxies.items(), results, strict=True):
        by_host = {}
        for hit in proxy.pages:
            by_host.setdefault(hit.headers["host"], []).append(hit)
        gaps = [gap for hits in by_host.values() for gap in gaps_of(hits)]
        pages, early = len(result["times"]), sum(gap < 1 for gap in gaps)
        lately = sum(at > MANY_SECONDS - 20 for at in result["times"])
        cells = f"{pages:,}", f"{pages / alone:.1%}", f"{lately:,}", f"{early} of {len(gaps):,}"
        aim = "" if store else target("90%, none early", pages >= 0.9 * alone and not early)
        row("`memory://`" if store else "The default store", *cells, aim)


def time_to_share_pauses(address, count):
    """One job posts the pauses, ten in each visit, and another hears them."""
    with closing(open_store(address)) as one, closing(open_store(address)) as other:
        poster, hearer = StoreJob(one, Clock()), StoreJob(other, Clock())
        known, start = len(hearer.pauses), time.perf_counter()
        for number in range(count):
            poster.pauses.begin(f"{count}-{number}.test", 3600)
            if number % 10 == 9:
                poster.sync()
                hearer.sync()
        assert len(hearer.pauses) == known + count
        return time.perf_counter() - start


def pauses():
    header("Sharing pauses", "1,000 hosts", "10,000 hosts", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        for name, address in {"SQLite": f"sqlite://{folder}/store.db", "Redis": redis.url}.items():
            few, many = (time_to_share_pauses(address, count) for count in (1000, 10_000))
            row(name, ms(few), ms(many), f"{many / few:.1f}", target("Linear", many < 15 * few))


def three_jobs():
    header(
        "Three jobs, one host at 0.4 s", "Smallest gap", "Of fastest lawful", "Fetches", "Target"
    )
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        stores = {"No setting": None, "SQLite": f"sqlite://{folder}/store.db", "Redis": redis.url}
        for name, address in stores.items():
            with Web() as web:
                site = web.site(delay(0.4))
                settings = OURS | {"ROBOTS_STORE": address}
                for job in [Crawl(settings, folder, urls=site.urls(15, f"/{n}")) for n in "abc"]:
                    job.result()
            assert len(site.pages) == 45
            ratio = (site.pages[-1].at - site.pages[0].at) / (44 * 0.4)
            aim = target("0.4 s, 1.25", min(site.gaps) >= 0.4 and ratio <= 1.25)
            row(name, f"{min(site.gaps):.4f} s", f"{ratio:.3f}", len(site.fetches), aim)


def run(options):
    distance()
    many_hosts()
    pauses()
    three_jobs()
