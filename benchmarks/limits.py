"""Real servers that push back, and say nothing about their limits."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tests.limits.servers import django_ratelimit, gunicorn_behind_nginx, haproxy, nginx
from tests.support.programs import ROOT

from .measure import OURS, PLAIN, crawl, header, row, target

STOP_AFTER = 100


class Site(NamedTuple):
    name: str
    serve: Callable
    pages: int
    # The least time in which its limit lets all pages through.
    seconds: float
    # Ours must get every page, with fewer failures than this.
    most_failures: int
    concurrency: int = 8
    has_peers: bool = True


def limit_req(rate, burst, status, **more):
    name, serve = f"nginx, {rate}/s, burst {burst}: {status}", partial(nginx, rate, burst, status)
    return Site(name, serve, 400, (400 - burst - 1) / rate, 40, **more)


SITES = [
    limit_req(12, 25, 429),
    Site("HAProxy, 40 in 4 s: 403", partial(haproxy, 40, 4), 200, 16, 40),
    Site("django-ratelimit, 40 in 4 s: 403", partial(django_ratelimit, 40, 4), 200, 12, 40),
    Site("2 gunicorn workers: 504", partial(gunicorn_behind_nginx, 2, 0.25, 1), 200, 25, 40, 16),
    limit_req(5, 5, 503, has_peers=False),
    limit_req(10, 0, 503, has_peers=False),
    limit_req(50, 10, 429, has_peers=False),
]


def scrapy(settings, site, urls):
    own = {"CONCURRENT_REQUESTS_PER_DOMAIN": site.concurrency, "LOG_LEVEL": "CRITICAL"}
    crawl(settings | own, urls=urls, seconds=STOP_AFTER)


def crawlee(site, urls):
    command = [sys.executable, "-m", "benchmarks.limits_crawlee", *urls]
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(command, cwd=ROOT, timeout=STOP_AFTER, stderr=subprocess.DEVNULL, check=True)


CRAWLERS = {
    "Plain Scrapy": partial(scrapy, PLAIN),
    "AutoThrottle": partial(scrapy, PLAIN | {"AUTOTHROTTLE_ENABLED": True}),
    "Crawlee": crawlee,
    "Ours": partial(scrapy, OURS),
}


def measure(site, crawler):
    """Return a row of the table. All its figures come from the server's own log."""
    with site.serve() as server:
        began = time.monotonic()
        CRAWLERS[crawler](site, server.urls(site.pages))
        was_stopped = time.monotonic() - began >= STOP_AFTER
        responses = server.responses
    pages = len({each.path for each in responses if each.status == 200})
    failures = sum(each.status != 200 for each in responses)
    took = f"{responses[-1].at - responses[0].at:.1f} s of {site.seconds:.1f} s"
    end = f"stopped at {STOP_AFTER} s" if was_stopped else "gave up"
    is_met = pages == site.pages and failures < site.most_failures
    return (
        site.name,
        crawler,
        f"{pages} of {site.pages}",
        failures,
        took if pages == site.pages else end,
        target(f"all, under {site.most_failures}", is_met) if crawler == "Ours" else "",
    )


def servers():
    if missing := [name for name in ("nginx", "haproxy") if not shutil.which(name)]:
        print(f"Skipped: {' and '.join(missing)} must be installed.")
        return
    runs = [(site, name) for site in SITES for name in CRAWLERS if site.has_peers or name == "Ours"]
    header("Server", "Crawler", "Pages", "Failures", "Time, of the least allowed", "Target")
    # The crawls mostly wait, and each has a server of its own.
    with ThreadPoolExecutor(8) as pool:
        rows = []
        for site, crawler in runs:
            rows.append(pool.submit(measure, site, crawler))
            # A crawler that has to share the CPU as it starts sends less, and so fails less.
            time.sleep(2)
        for each in rows:
            row(*each.result())


PARTS = [servers]
