"""The report as one line of JSON. Its long lists are streamed."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from math import inf
from typing import Any

from ...commands.output import as_json
from ..review.findings import Doubt, Fault, HostSummary, SiteSummary
from .review import Review
from .spool import Listings
from .text_output import with_enforcement


def say_as_json(review: Review, listings: Listings) -> None:
    sites = review.sites
    summary = {
        "outcome": review.outcome,
        "runs": review.run_count,
        "jobs": {
            name: {"spider": start.spider, "job": start.job, "machine": start.machine}
            for name, start in review.starts.items()
        },
        "sites": {site.name: _site(site, is_log_whole=not review.damage) for site in sites},
        "hosts": {name: _host(host) for site in sites for name, host in site.hosts.items()},
        "unstarted": list(review.partial_runs[Doubt.NO_START]),
        "unfinished": review.partial_runs[Doubt.NO_END],
        "unreadable": [asdict(damage) for damage in review.damage],
        "unreadable_lines": [number for damage in review.damage for number in damage.lines],
        "skipped": review.skipped,
    }
    sys.stdout.write(as_json(summary).removesuffix("}"))
    _say_list("bypasses", listings.bypasses.batches())
    faults = listings.faults.batches()
    _say_list("faults", ([Fault(*each)._asdict() for each in batch] for batch in faults))
    sys.stdout.write("}\n")


def _say_list(name: str, batches: Iterable[list[Any]]) -> None:
    sys.stdout.write(f', "{name}": [')
    for number, batch in enumerate(batches):
        sys.stdout.write((", " if number else "") + as_json(batch)[1:-1])
    sys.stdout.write("]")


def _site(site: SiteSummary, *, is_log_whole: bool) -> dict[str, Any]:
    return {
        "outcome": site.outcome(is_log_whole),
        "hosts": sorted(site.hosts),
        "requests": site.requests,
        "forbidden": site.forbidden,
        "early": site.early,
        "doubts": site.doubts,
        "answers": site.answers,
        "pauses": site.pause_count,
        "paused_seconds": round(site.paused_seconds, 3),
        "limits": [
            {name: getattr(each, name) for name in ("time", "rate", "concurrency", "source")}
            for each in site.limits
        ],
    }


def _host(host: HostSummary) -> dict[str, Any]:
    return {
        "pages": host.pages,
        "refusals": {with_enforcement(*key): count for key, count in host.refusals.items()},
        "dropped": {with_enforcement(*key): count for key, count in host.dropped.items()},
        "delay": host.delay,
        "smallest_gap": None if host.smallest_gap == inf else round(host.smallest_gap, 6),
    }
