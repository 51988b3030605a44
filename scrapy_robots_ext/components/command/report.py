"""`scrapy robots report`: an audit log, summed up by host."""

import argparse
from pathlib import Path

from ...formats.audit import Summary, UnknownVersion, summarise
from .output import FOUND, OK, CommandError, say, say_json, say_table


def report(path: str, opts: argparse.Namespace) -> int:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as lines:
            summary = summarise(lines, opts.agent)
    except UnknownVersion as error:
        raise CommandError(f"{path}: {error}") from None
    if not summary.runs:
        for_agent = f" for {opts.agent}" if opts.agent else ""
        raise CommandError(f"{path} is not an audit log in UTF-8, or records no crawl{for_agent}")
    if opts.json:
        say_json(
            vars(summary) | {"hosts": {name: vars(host) for name, host in summary.hosts.items()}}
        )
    else:
        _say_summary(summary)
    return FOUND if summary.bypasses or summary.unfinished or summary.unreadable_lines else OK


def _say_summary(summary: Summary) -> None:
    rows = [["Host", "Requests", "Delay asked", "Smallest gap", "Refusals"]]
    for name, host in sorted(summary.hosts.items()):
        gap = "-" if host.smallest_gap is None else f"{host.smallest_gap:.3f} s"
        refusals = [f"{count} by {cause}" for cause, count in host.refusals.most_common()]
        refusals += [f"{count} dropped by {cause}" for cause, count in host.dropped.most_common()]
        refusals = refusals or ["-"]
        rows.append(
            [name, str(host.pages), f"{host.delay:g} s" if host.delay else "-", gap, refusals[0]]
        )
        rows += [["", "", "", "", refusal] for refusal in refusals[1:]]
    say_table(rows)
    for url in summary.bypasses:
        say(f"Bypass: {url}")
    for run, spider in summary.unfinished.items():
        say(f"No end: run {run} of the spider {spider} was killed, or is still running")
    for number in summary.unreadable_lines:
        say(f"Unreadable: line {number}")
