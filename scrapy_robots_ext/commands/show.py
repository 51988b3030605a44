"""`scrapy robots show`: all that a site's robots.txt asks of our agent."""

import argparse
import time
from typing import Any

from ..formats.records import Record
from ..formats.robotstxt import merged_group
from ..formats.usage import USAGE_FIELDS
from ..policy.config import Config
from .forecast import Forecaster, in_words
from .output import OK, CommandError, say_json, say_table
from .source import SiteReader, is_file, site_url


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
    answers = {True: "yes", False: "no", None: "not said"}
    uses = ", ".join(f"{use}: {answers[answer]}" for use, answer in facts["usage"].items())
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
    if facts["tdmrep"] is not None:
        sections["tdmrep.json"] = [
            f"{rule['location']}: {'reserved' if rule['reserved'] else 'not reserved'}"
            for rule in facts["tdmrep"]
        ] or ["nothing is reserved"]
    if "forecast" in facts:
        sections["Forecast"] = in_words(facts["forecast"])
    say_table(
        [
            ["" if at else title, line]
            for title, lines in sections.items()
            for at, line in enumerate(lines or ["none"])
        ]
    )
