"""A thousand origins whose robots.txt hangs, and two healthy ones that are listed after them."""

import threading

from scrapy_robots_ext.fetch.connections import IN_ALL
from tests.support.content import robots
from tests.support.server import Reply, Web

from .measure import OURS, crawl, header, row, target

TIMEOUT = 10


def run(options):
    with Web() as web:
        hanging = [web.site(Reply(fault="hang")) for _ in range(1000)]
        quick, slow = web.site(robots()), web.site(Reply(robots(), delay=TIMEOUT - 2))
        counts, is_over = [], threading.Event()

        def watch():
            while not is_over.wait(0.02):
                counts.append(len(web._connections))

        threading.Thread(target=watch, daemon=True).start()
        settings = {"ROBOTS_TIMEOUT": TIMEOUT, "ROBOTS_UNREACHABLE_WAIT": 5}
        urls = [f"{site.url}/" for site in [*hanging, quick, slow]]
        result = crawl(OURS | settings | {"LOG_LEVEL": "CRITICAL"}, urls=urls)
        is_over.set()
    served = dict(zip(result["pages"], result["times"], strict=True))
    quick_at, slow_at = (served.get(url, float("inf")) for url in urls[-2:])
    header(f"With ROBOTS_TIMEOUT = {TIMEOUT}", "Result", "Target")
    # Each healthy site keeps a connection for its pages.
    most = IN_ALL.total + 2
    row("Open connections, at most", max(counts), target(f"{most}", max(counts) <= most))
    row("The healthy host's page", f"{quick_at:.1f} s", target("no time-out", quick_at < TIMEOUT))
    row("The slow host's page", f"{slow_at:.1f} s", target("fetched", urls[-1] in served))
    failed = len(result["failed"])
    row("The end", f"{result['took']:.0f} s, {failed:,} errbacks", target("1,000", failed == 1000))
