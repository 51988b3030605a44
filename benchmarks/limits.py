"""A real nginx that answers 429 or 503 beyond its limit, and says nothing else about it."""

import contextlib
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.limits.nginx import Nginx
from tests.support.programs import ROOT

from .measure import OURS, STOCK, crawl, header, row, target

PAGES = 400
STOP_AFTER = 100
AUTOTHROTTLE = {"AUTOTHROTTLE_ENABLED": True}


def scrapy(settings, urls):
    crawl(settings | {"LOG_LEVEL": "CRITICAL"}, urls=urls, seconds=STOP_AFTER)


def crawlee(urls):
    command = [sys.executable, "-m", "benchmarks.limits_crawlee", *urls]
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(command, cwd=ROOT, timeout=STOP_AFTER, stderr=subprocess.DEVNULL, check=True)


def measure(name, fetch, rate, burst, status):
    """Return a row of the table. All its figures come from nginx's own log."""
    with Nginx(rate, burst, status) as nginx:
        began = time.monotonic()
        fetch(nginx.urls(PAGES))
        was_stopped = time.monotonic() - began >= STOP_AFTER
        answers = nginx.answers
    pages = sum(status == 200 for _, status in answers)
    refused, took = 1 - pages / len(answers), answers[-1][0] - answers[0][0]
    allowed = (PAGES - burst - 1) / rate
    is_met = pages == PAGES and refused <= 0.05 and allowed / took >= 0.85
    end = f"stopped at {STOP_AFTER} s" if was_stopped else "gave up"
    return (
        f"{rate}/s, burst {burst}, {status}",
        name,
        pages,
        f"{refused:.1%}",
        f"{took:.1f} s of {allowed:.1f} s" if pages == PAGES else end,
        target("all, 5%, 85%", is_met) if name == "Ours" else "",
    )


def run(options):
    if not shutil.which("nginx"):
        print("Skipped: nginx is not installed.")
        return
    ours = partial(scrapy, OURS)
    runs = [
        ("Crawlee, throttling manager", crawlee, 12, 25, 429),
        ("Stock Scrapy", partial(scrapy, STOCK), 12, 25, 429),
        ("AutoThrottle", partial(scrapy, STOCK | AUTOTHROTTLE), 12, 25, 429),
        ("Ours", ours, 12, 25, 429),
        ("Ours", ours, 5, 5, 503),
        ("Ours", ours, 10, 0, 503),
        ("Ours", ours, 50, 10, 429),
    ]
    header(
        "Limit", "Crawler", f"Pages of {PAGES}", "Refused", "Time, of the least allowed", "Target"
    )
    # The crawls mostly wait, and each has an nginx of its own.
    with ThreadPoolExecutor(4) as pool:
        for cells in pool.map(lambda each: measure(*each), runs):
            row(*cells)
