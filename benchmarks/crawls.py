"""Crawls of the ordinary web to their end, beside plain Scrapy."""

from contextlib import ExitStack
from statistics import median

from .measure import OURS, PLAIN, Crawl, header, row, target
from .web import OrdinaryWeb, Profile, plain_sites, whole_web

WIDE = {"CONCURRENT_REQUESTS": 100}
POLITE = PLAIN | WIDE | {"EXTENSIONS": {"benchmarks.peers.SlotDelays": 0}, "RETRY_TIMES": 3}


def side_by_side(profiles, *jobs, has_sitemaps=False):
    """Run crawls at once, so that a busy machine slows them alike. Each has its own web.

    A job is the arguments of `Crawl`. Returns each crawl's result, with its web under "web".
    """
    with ExitStack() as stack:
        webs = [stack.enter_context(OrdinaryWeb(profiles, has_sitemaps=has_sitemaps)) for _ in jobs]
        crawls = [Crawl(**job, **start_of(web, job)) for web, job in zip(webs, jobs, strict=True)]
        return [crawl.result() | {"web": web} for crawl, web in zip(crawls, webs, strict=True)]


def start_of(web, job):
    if job.get("spider") in ("Seeded", "Sitemaps"):
        return {"sitemap_urls": [f"{url}robots.txt" for url in web.urls]}
    return {"urls": web.urls}


def pair(profiles, peer, ours):
    return side_by_side(profiles, {"settings": peer}, {"settings": ours})


def found(result):
    return len(result["web"].pages.intersection(result["pages"]))


def is_whole(result):
    return found(result) == len(result["web"].pages)


def whole():
    profiles = whole_web()
    crawlers = {
        "Polite Scrapy": POLITE,
        "Ours, 100 at once": OURS | WIDE,
        "Plain Scrapy, 100 at once": PLAIN | WIDE,
        "Ours, default settings": OURS,
    }
    title = f"{len(profiles)} hosts, {sum(each.pages for each in profiles):,} pages"
    header(title, "Pages", "Last page", "End", "CPU", "Early", "Forbidden", "429s", "Target")
    names, last_requests = list(crawlers), {}
    for both in zip(names[::2], names[1::2], strict=True):
        for name, result in zip(both, pair(profiles, *map(crawlers.get, both)), strict=True):
            faults = [result["web"].count(each) for each in ("early", "forbidden", "turned_away")]
            is_met = is_whole(result) and not any(faults[:2])
            aim = target("every page, none early", is_met) if "ADDONS" in crawlers[name] else ""
            times = (f"{result[key]:.0f} s" for key in ("took", "cpu"))
            row(name, f"{found(result):,}", f"{result['times'][-1]:.0f} s", *times, *faults, aim)
            last_requests[name] = result["web"].last_requests
    kinds = sorted(last_requests[names[0]])
    header("Last request to a site that is", *kinds)
    for name, seconds in last_requests.items():
        row(name, *(f"{seconds[kind]:.0f} s" for kind in kinds))


def broad():
    header("500 hosts, 5,000 pages", "Plain Scrapy", "Ours", "Our longest standstill", "Target")
    for title, settings in (("100 at once", WIDE), ("Default settings", {})):
        plain, ours = pair(plain_sites(500, 10), PLAIN | settings, OURS | settings)
        assert is_whole(plain)
        still = ours["web"].longest_standstill
        is_met = is_whole(ours) and ours["took"] <= plain["took"] and still < 1
        times = (f"{each['took']:.1f} s" for each in (plain, ours))
        row(title, *times, f"{still:.2f} s", target("no later, under 1 s", is_met))


def cpu():
    header("CPU for each page", "Plain Scrapy", "Ours", "Ratio", "Requests queued", "Target")
    for title, profiles, limit in [
        ("A shop, 15 forbidden links a page", [Profile(600, 0.05, "shop", 0, (15, 15))], 0.8),
        ("No forbidden links", plain_sites(4, 150, most_latency=0.1, forbidden_links=(0, 0)), 1.05),
        ("Empty pages", [Profile(2000, 0.05, "empty")], None),
    ]:
        rounds = [pair(profiles, PLAIN, OURS) for _ in range(3)]
        assert all(is_whole(result) for both in rounds for result in both)
        ratio = median(ours["cpu"] / plain["cpu"] for plain, ours in rounds)
        costs = (median(both[n]["cpu"] / found(both[n]) for both in rounds) for n in (0, 1))
        queued = (f"{each['stats']['scheduler/enqueued']:,}" for each in rounds[0])
        aim = target(f"{limit}", ratio <= limit) if limit else ""
        row(
            title, *(f"{1000 * c:.1f} ms" for c in costs), f"{ratio:.2f}", " and ".join(queued), aim
        )


PARTS = [whole, broad, cpu]
