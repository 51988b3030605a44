"""`scrapy robots show`: all that a site asks of our agent, and how long its pages would take."""

import argparse
import time
from math import inf
from statistics import median
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from ..formats.pace import Pace
from ..formats.records import Record
from ..formats.robotstxt import merged_group
from ..formats.text import count
from ..formats.urls import Origin, origin_of
from ..formats.usage import USAGE_FIELDS
from ..logs.forecast import Speed, show_duration
from ..logs.messages import REUSE_IS_YOURS
from ..policy.config import Config
from ..policy.decisions import Go, Target
from ..sitemaps.hooks import ListedPage
from ..sitemaps.listing import SitemapListing
from ..sitemaps.options import SitemapOptions, read_since
from .output import OK, CommandError, say_json, say_table
from .site_files import SiteReader, is_file, site_url


class Forecaster:
    """Counts the allowed pages in a site's sitemaps, and the time to crawl them."""

    def __init__(self, crawler: Crawler, reader: SiteReader, max_delay: float):
        self._settings = crawler.settings
        self._reader = reader
        self._crawler = crawler
        self._max_delay = max_delay
        self._latencies: list[float] = []
        crawler.signals.connect(self._downloaded, signals.response_downloaded)

    async def forecast(self, site: str, pace: Pace, since: str | None) -> dict[str, Any]:
        # Hashes take a fraction of the URLs' memory.
        seen: set[int] = set()
        targets: dict[Origin, Target] = {}
        allowed = 0

        async def take(pages: list[ListedPage]) -> None:
            nonlocal allowed
            for url, _ in pages:
                if hash(url) not in seen:
                    seen.add(hash(url))
                    is_allowed = await self._allows(url, site, targets)
                    allowed += is_allowed

        listing = SitemapListing(
            self._crawler, site, SitemapOptions(since=read_since(since, "--since")), take
        )
        await listing.run()
        if not seen and listing.has_faults:
            raise CommandError(f"no URLs from {site}: {listing.explain_nothing()}")
        response_time = median(self._latencies or [0.0])
        seconds = self._seconds_for(allowed, pace, response_time)
        return {
            "pages": allowed,
            "refused": len(seen) - allowed,
            "response_time": round(response_time, 3),
            "seconds": None if seconds == inf else round(seconds, 3),
            "at_least": listing.has_faults,
        }

    def _downloaded(self, request: Request) -> None:
        if (latency := request.meta.get("download_latency")) is not None:
            self._latencies.append(latency)

    async def _allows(self, url: str, site: str, targets: dict[Origin, Target]) -> bool:
        origin = origin_of(url)
        assert origin
        if origin not in targets:
            targets[origin] = await self._reader.load(origin, asked=site)
        return isinstance(await self._reader.judge(targets[origin], url), Go)

    def _seconds_for(self, pages: int, pace: Pace, response_time: float) -> float:
        settings, wall = self._settings, time.time()
        gap = pace.gap(wall)
        limits = map(settings.getint, ("CONCURRENT_REQUESTS", "CONCURRENT_REQUESTS_PER_DOMAIN"))
        at_once = 1 if gap else min(filter(None, limits), default=1)
        delay = settings.getfloat("DOWNLOAD_DELAY")
        if settings.getbool("AUTOTHROTTLE_ENABLED"):
            delay = max(delay, response_time / settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"))
        speed = Speed(pace, overhead=response_time / at_once, limit_gap=delay)
        return speed.seconds_for(pages, gap, wall, self._max_delay)


async def show(
    sites: SiteReader,
    config: Config,
    forecaster: Forecaster,
    arguments: list[str],
    opts: argparse.Namespace,
) -> int:
    if opts.count and is_file(arguments[0]):
        raise CommandError("--count-sitemaps needs a site's URL or hostname, not a local file")
    copy, _, fetch, reservations = await sites.read(arguments[0])
    token = sites.identity.default_token
    group, rules = merged_group(copy.file.records, token), copy.file.for_agent(token)
    gap = rules.pace.gap(time.time())
    facts: dict[str, Any] = {
        "fetch": fetch,
        "status": copy.status,
        "agent": token,
        "group": _lines(group.agents),
        "rules": _lines(group.rules),
        "crawl_delay": rules.crawl_delay,
        "request_rates": [
            f"{rate.requests:g}/{rate.seconds:g}s {rate.window or ''}".strip()
            for rate in rules.request_rates
        ],
        "visit_times": [str(window) for window in rules.visit_times],
        "gap": gap,
        "pages_per_hour": round(3600 / gap, 2) if gap else None,
        "usage": rules.usage(),
        "use": rules.reuse,
        "usage_lines": _lines([r for r in group.others if r[1] in USAGE_FIELDS]),
        "tdmrep": reservations
        and [{"location": at, "reserved": said} for at, said in reservations.rules],
        "sitemaps": copy.file.sitemaps,
    }
    if opts.count:
        facts["forecast"] = await forecaster.forecast(
            site_url(arguments[0]), rules.pace, opts.since
        )
    if opts.json:
        say_json(facts)
    else:
        _say_facts(facts, config.max_delay)
    return OK


def _lines(records: list[Record]) -> list[dict[str, Any]]:
    return [{"line": line, "text": f"{field}: {value}"} for line, field, value in records]


def _say_facts(facts: dict[str, Any], max_delay: float) -> None:
    def numbered(key: str) -> list[str]:
        return [f"{each['text']} (line {each['line']})" for each in facts[key]]

    gap, hourly = facts["gap"], facts["pages_per_hour"]
    pages = "page" if hourly == 1 else "pages"
    pace = [f"{gap:g} s between requests, {hourly:g} {pages} an hour"] if gap else []
    if gap > max_delay:
        pace.append("a crawl would refuse the site: that is more than ROBOTS_MAX_DELAY")
    words = {True: "yes", False: "no", None: "not said"}
    uses = ", ".join(f"{use}: {words[said]}" for use, said in facts["usage"].items())
    sections = {
        "Fetch": [facts["fetch"]],
        "Agent": [facts["agent"]],
        "Group": numbered("group"),
        "Rules": numbered("rules"),
        "Pace": pace + [f"Request-rate {rate}" for rate in facts["request_rates"]],
        "Visiting hours": [f"{window} UTC" for window in facts["visit_times"]] or ["any"],
        "AI use": [uses, *numbered("usage_lines")],
        "Sitemaps": facts["sitemaps"],
    }
    if facts["use"]:
        sections["AI use"].append(f"use={facts['use']} {REUSE_IS_YOURS}")
    if facts["tdmrep"] is not None:
        sections["tdmrep.json"] = [
            f"{rule['location']}: {'reserved' if rule['reserved'] else 'not reserved'}"
            for rule in facts["tdmrep"]
        ] or ["nothing is reserved"]
    if "forecast" in facts:
        sections["Forecast"] = _forecast_lines(facts["forecast"])
    say_table(
        [
            ["" if at else title, line]
            for title, lines in sections.items()
            for at, line in enumerate(lines or ["none"])
        ]
    )


def _forecast_lines(forecast: dict[str, Any]) -> list[str]:
    pages, seconds = forecast["pages"], forecast["seconds"]
    lines = [f"{count(pages, 'page')} in the sitemaps allowed, and {forecast['refused']:,} refused"]
    if pages and seconds is not None:
        unread = " at least, as some sitemaps could not be read" if forecast["at_least"] else ""
        lines += [
            f"done in about {show_duration(seconds)}{unread}",
            f"if a page takes {forecast['response_time']:g} s, as robots.txt and the sitemaps did",
        ]
    return lines
