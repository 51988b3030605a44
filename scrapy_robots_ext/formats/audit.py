"""Reads an audit log, and sums it up by host."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .agents import product_token
from .urls import origin_of

VERSION = 1
BYPASS = "bypass"


class UnknownVersion(ValueError):
    pass


@dataclass
class HostSummary:
    pages: int = 0
    refusals: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    delay: float = 0.0
    smallest_gap: float | None = None


@dataclass
class Summary:
    hosts: defaultdict[str, HostSummary] = field(default_factory=lambda: defaultdict(HostSummary))
    bypasses: list[str] = field(default_factory=list)
    # For each run that lacks its end, the spider's name.
    unfinished: dict[str, str] = field(default_factory=dict)
    unreadable_lines: list[int] = field(default_factory=list)
    runs: int = 0


def summarise(lines: Iterable[str], agent: str | None = None) -> Summary:
    """With an agent, only the runs under its product token count."""
    summary = Summary()
    token = agent and product_token(agent).lower()
    other_runs = set()
    last_sent: dict[str, float] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if record["v"] != VERSION:
                raise UnknownVersion(f"line {number} has the unknown version {record['v']!r}")
            if token and record["event"] == "start" and str(record["token"]).lower() != token:
                other_runs.add(record["run"])
            if record["run"] not in other_runs:
                _add(summary, record, last_sent)
        except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
            summary.unreadable_lines.append(number)
    return summary


def _add(summary: Summary, record: dict[str, Any], last_sent: dict[str, float]) -> None:
    event, run = record["event"], record["run"]
    if event == "start":
        summary.runs += 1
        summary.unfinished[run] = record["spider"]
    elif event == "end":
        summary.unfinished.pop(run, None)
    elif event in ("sent", "refused", "dropped") and (origin := origin_of(record["url"])):
        host = summary.hosts[origin.host]
        if event != "sent":
            if event == "refused":
                counts, cause = host.refusals, record["rule"] or record["reason"]
            else:
                counts, cause = host.dropped, record["reason"]
            counts[cause if record["enforced"] else f"{cause} (not enforced)"] += 1
            return
        host.pages += 1
        host.delay = max(host.delay, record["delay"])
        # A job measures gaps from its own downloads only; other jobs show in the times.
        before, last_sent[origin.host] = last_sent.get(origin.host), record["time"]
        between = None if before is None else round(abs(record["time"] - before), 6)
        gaps = [gap for gap in (host.smallest_gap, record["gap"], between) if gap is not None]
        host.smallest_gap = min(gaps, default=None)
        if record["basis"] == BYPASS or record.get("would_refuse"):
            summary.bypasses.append(record["url"])
