"""`scrapy robots show` and `lint`: one site's robots.txt, for a crawler and for its owner."""

import argparse
from typing import Any

from ...decisions.outcomes import Copy
from ...formats.lint import lint
from ...formats.records import Record
from ...formats.robotstxt import merged_group
from ...formats.usage import USAGE_FIELDS
from ..crawl.state import CrawlState
from .output import FOUND, OK, say, say_json, say_table
from .source import is_file, load, read_file, site_origin


async def lint_site(state: CrawlState, arguments: list[str], opts: argparse.Namespace) -> int:
    _, body, fetch = await _get(state, arguments[0])
    findings = lint(body)
    for finding in findings:
        if opts.json:
            say_json(finding._asdict())
        else:
            say(f"line {finding.line}: {finding.message} [{finding.code}]")
    if not findings and not opts.json:
        say(f"Nothing to fix ({fetch}).")
    return FOUND if findings else OK


async def show(state: CrawlState, arguments: list[str], opts: argparse.Namespace) -> int:
    copy, _, fetch = await _get(state, arguments[0])
    token = state.identity.default_token
    group, rules = merged_group(copy.robots.records, token), copy.robots.for_agent(token)
    gap = rules.pace.gap(state.clock.wall())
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
        "sitemaps": copy.robots.sitemaps,
    }
    if opts.json:
        say_json(facts)
    else:
        _say_facts(facts, state.config.max_delay)
    return OK


async def _get(state: CrawlState, site: str) -> tuple[Copy, bytes, str]:
    """Return the site's copy, its body, and how it was got."""
    if is_file(site):
        return *read_file(site), f"the local file {site}"
    origin = site_origin(site)
    bodies: list[bytes] = []
    state.fetcher.on_body = bodies.append
    await load(state, origin)
    known = state.origins[origin]
    assert known.copy
    fetch = f"HTTP {known.copy.status} from {known.copy.url}: {known.copy.source}"
    if known.failure:
        fetch += f", a stale copy ({known.failure.detail})"
    return known.copy, bodies[-1], fetch


def _lines(records: list[Record]) -> list[dict[str, Any]]:
    return [{"line": line, "text": f"{field}: {value}"} for line, field, value in records]


def _say_facts(facts: dict[str, Any], max_delay: float) -> None:
    def numbered(key: str) -> list[str]:
        return [f"{each['text']} (line {each['line']})" for each in facts[key]]

    gap = facts["gap"]
    pace = [f"{gap:g} s between requests, {facts['pages_per_hour']:g} pages an hour"] if gap else []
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
    say_table(
        [
            ["" if at else title, line]
            for title, lines in sections.items()
            for at, line in enumerate(lines or ["none"])
        ]
    )
