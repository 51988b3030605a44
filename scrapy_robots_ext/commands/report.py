"""`scrapy robots report`: its options, and what it prints as text or JSON."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

from ..audit.report.findings import (
    Breach,
    Conclusion,
    Doubt,
    Fault,
    HostSummary,
    ReportScope,
    SiteSummary,
)
from ..audit.report.reading import ReportError
from ..audit.report.review import Review, review_logs
from ..audit.report.urls import without_secrets, without_values
from ..audit.report.words import duration, limit, period, times, what_was_wrong
from ..formats.agents import product_token
from ..formats.audit import LINE_START, StartRecord
from ..formats.dates import read_duration, show_time
from ..formats.text import count
from ..formats.unpack import is_gzip
from ..formats.urls import origin_of
from ..policy.config import Config
from ..sitemaps.options import read_since
from ..spool import Spool
from .output import FOUND, OK, CommandError, as_json, say, say_table, stop_printing

_DOUBTS = {
    Doubt.OVERRIDE: "Override: {} to {} followed ROBOTS_OVERRIDES, not the site's robots.txt",
    Doubt.BYPASS: "Bypassed: {} to {} had dont_obey_robotstxt, or ROBOTSTXT_OBEY was False",
    Doubt.REPORT_ONLY: "Report-only: {} to {} came from a crawl with ROBOTS_REPORT_ONLY",
    Doubt.STALE_COPY: "Stale copy: {} to {} followed a robots.txt that was out of date",
    Doubt.MISSING_TEXT: "Missing text: {} to {} cannot be judged, as the logs lack its robots.txt",
}
_TITLES = {Breach.FORBIDDEN: "Forbidden", Breach.VISIT_TIME: "Outside hours"}
_show_second = lru_cache(maxsize=1)(show_time)


class FullLists:
    """Every forbidden or early request, and every bypass, kept on disk until printed."""

    def __init__(self) -> None:
        self.spool = Spool()
        # The runs that had a part in a fault.
        self.runs: set[str | None] = set()

    def add_fault(self, fault: Fault) -> None:
        self.runs.update((fault.run, fault.other_run))
        self.spool.append("faults", (str(fault.breach), *fault[1:]))

    def add_bypass(self, url: str) -> None:
        self.spool.append("bypasses", url)

    def close(self) -> None:
        self.spool.close()


def report(arguments: list[str], opts: argparse.Namespace, setting: Callable[[str], Any]) -> int:
    scope, groups = _scope(opts), Config.read(setting).pace_groups
    if opts.html:
        _keep_logs_safe(Path(opts.html))
    with closing(FullLists()) as lists:
        try:
            review = review_logs(arguments, scope, groups, lists.add_fault, lists.add_bypass)
        except ReportError as error:
            raise CommandError(str(error)) from None
        if opts.html:
            # Imported late, as loading Jinja takes longer than a small report.
            from ..audit.report.page import render

            Path(opts.html).write_text(render(review), encoding="utf-8")
        try:
            (_say_as_json if opts.json else _say_as_text)(review, lists)
            sys.stdout.flush()
        except BrokenPipeError:
            # A reader that leaves early must not turn a finding into a pass.
            stop_printing()
    return FOUND if review.outcome in (Conclusion.BROKEN, Conclusion.UNPROVEN) else OK


def _scope(opts: argparse.Namespace) -> ReportScope:
    since, until = read_since(opts.since, "--since"), read_since(opts.until, "--until")
    if since and until and since >= until:
        raise CommandError(
            f"--until must be later than --since. It stands for {show_time(until.timestamp())}, "
            "the first moment that is left out: for one whole day, give the day after."
        )
    return ReportScope(
        host=None if opts.host is None else _hostname(opts.host),
        since=since.timestamp() if since else -inf,
        until=until.timestamp() if until else inf,
        token=opts.agent and product_token(opts.agent).lower(),
        clock_skew=_seconds(opts.clock_skew),
    )


def _hostname(text: str) -> str:
    origin = origin_of(text.strip() if "://" in text else f"https://{text.strip()}")
    if origin is None:
        raise CommandError(f"--host must be a hostname, a URL or a group's name, not {text!r}")
    return origin.host


def _seconds(text: str) -> float:
    seconds = read_duration(text if text[-1:].isalpha() else f"{text}s")
    if seconds is None:
        raise CommandError(f"--clock-skew must be seconds or a duration like 500ms, not {text!r}")
    return seconds


def _keep_logs_safe(target: Path) -> None:
    """`--html audit/*` would otherwise write the page over the first log."""
    if target.is_file():
        with target.open("rb") as file:
            start = file.read(100)
        if is_gzip(start) or LINE_START in start:
            raise CommandError(f"--html would overwrite {target}, which looks like an audit log")


def _say_as_text(review: Review, lists: FullLists) -> None:
    """The lists come first, so that the summary stays in view."""
    for urls in lists.spool.drain("bypasses"):
        say(*(f"Bypass: {without_values(url)}" for url in urls))
    for faults in lists.spool.drain("faults"):
        say(
            *(
                f"{_TITLES.get(each[0], 'Early')}: "
                f"{_show_second(int(each[1]))}  {without_values(each[2], each[4])}  "
                f"{what_was_wrong(each)}  (run {each[3]})"
                for each in faults
            )
        )
    say(*(_run_line(start) for name, start in review.starts.items() if name in lists.runs))
    if any(site.early_across_jobs for site in review.sites):
        say("Jobs keep one pace between them only when they share a ROBOTS_STORE.")
    if review.sites:
        titles = "Site", "Requests", "Forbidden", "Early", "Delay asked", "Smallest gap", "Refusals"
        say_table([list(titles), *(row for site in review.sites for row in _table_rows(site))])
    for site in review.sites:
        say(*_site_notes(site))
    if fetches := sum(site.fetches for site in review.sites):
        say(f"Not counted here: {count(fetches, 'request')} for robots.txt")
    say(*_doubt_lines(review), _last_line(review))


def _with_enforcement(cause: str, is_enforced: bool) -> str:
    return cause if is_enforced else f"{cause} (not enforced)"


def _run_line(start: StartRecord) -> str:
    facts = {"spider": start.spider, "job": start.job, "machine": start.machine}
    known = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
    return f"Run {start.run}: {known}, started {show_time(start.time)}"


def _table_rows(site: SiteSummary) -> Iterator[list[str]]:
    refusals = [f"{n} by {_with_enforcement(*key)}" for key, n in site.refusals.most_common()]
    refusals += [
        f"{n} dropped by {_with_enforcement(*key)}" for key, n in site.dropped.most_common()
    ]
    delay = f"{site.delay:g} s" if site.delay else "-"
    gap = "-" if site.smallest_gap == inf else f"{site.smallest_gap:.3f} s"
    cells = [site.name, *map(str, (site.requests, site.forbidden, site.early)), delay, gap]
    for refusal in refusals or ["-"]:
        yield [*cells, refusal]
        cells = [""] * len(cells)


def _site_notes(site: SiteSummary) -> Iterator[str]:
    if len(site.hosts) > 1:
        yield f"Hostnames: {site.name} stands for {', '.join(sorted(site.hosts))}"
    if site.rejections:
        statuses = (f"{status} to {count(n, 'request')}" for status, n in site.rejections.items())
        yield f"Answers: {site.name} answered {' and '.join(statuses)}"
    if site.pauses.count:
        pauses, seconds = times(site.pauses.count), duration(round(site.pauses.seconds, 1))
        yield f"Pauses: {site.name} was paused {pauses}, for {seconds} in all"
    if limits := list(filter(None, map(limit, site.limits))):
        yield f"Limit: the last that was learnt for {site.name} is {limits[-1]}"


def _doubt_lines(review: Review) -> Iterator[str]:
    for site in review.sites:
        for doubt, words in _DOUBTS.items():
            if site.doubts[doubt]:
                yield words.format(count(site.doubts[doubt], "request"), site.name)
    for run in review.partial_runs[Doubt.NO_START]:
        yield f"No start: the first part of run {run} is not among these logs"
    for run, spider in review.partial_runs[Doubt.NO_END].items():
        yield f"No end: run {run} of the spider {spider} was killed, or is still running"
    for damage in review.damage:
        for number in damage.lines[:10]:
            yield f"Unreadable: line {number} of {damage.file} is no whole record"
        if damage.line_count > 10:
            yield f"Unreadable: {count(damage.line_count - 10, 'more line')} of {damage.file}"
        if damage.problem:
            yield f"Unreadable: {damage.file} {damage.problem}"
    if skipped := review.skipped:
        more = f" and {len(skipped) - 5:,} more" if len(skipped) > 5 else ""
        yield f"Skipped, as empty or no audit log: {', '.join(skipped[:5])}{more}"


def _last_line(review: Review) -> str:
    sites, outcome = review.sites, review.outcome
    where = (f" to {review.scope.host}" if review.scope.host else "") + period(review.scope)
    if outcome is Conclusion.NO_REQUESTS:
        first, last = map(show_time, review.span)
        but = " but for robots.txt" if any(site.fetches for site in sites) else ""
        return f"No request{where}{but}. The logs run from {first} to {last}."
    forbidden, early = sum(site.forbidden for site in sites), sum(site.early for site in sites)
    outside = sum(site.out_of_hours for site in sites)
    hours = f", of which {outside:,} outside Visit-time" if outside else ""
    ending = {
        Conclusion.BROKEN: f"{forbidden:,} forbidden, {early:,} early{hours}.",
        Conclusion.UNPROVEN: "none is shown to be forbidden or early, but the proof is not whole.",
        Conclusion.KEPT: "none was forbidden or early.",
    }
    requests = count(sum(site.requests for site in sites), "request")
    return f"{requests}{where}, from {count(review.run_count, 'run')}: {ending[outcome]}"


def _say_as_json(review: Review, lists: FullLists) -> None:
    """Print one line. Its long lists are streamed."""
    sites = review.sites
    summary = {
        "outcome": review.outcome,
        "runs": review.run_count,
        "jobs": {
            name: {"spider": start.spider, "job": start.job, "machine": start.machine}
            for name, start in review.starts.items()
        },
        "sites": {site.name: _site_json(site, is_log_whole=not review.damage) for site in sites},
        "hosts": {name: _host_json(host) for site in sites for name, host in site.hosts.items()},
        "unstarted": list(review.partial_runs[Doubt.NO_START]),
        "unfinished": review.partial_runs[Doubt.NO_END],
        "unreadable": [asdict(damage) for damage in review.damage],
        "unreadable_lines": [number for damage in review.damage for number in damage.lines],
        "skipped": review.skipped,
    }
    sys.stdout.write(as_json(summary).removesuffix("}"))
    bypasses = lists.spool.drain("bypasses")
    _say_list("bypasses", (list(map(without_secrets, batch)) for batch in bypasses))
    faults = lists.spool.drain("faults")
    _say_list("faults", ([_fault_json(Fault(*each)) for each in batch] for batch in faults))
    sys.stdout.write("}\n")


def _say_list(name: str, batches: Iterable[list[Any]]) -> None:
    sys.stdout.write(f', "{name}": [')
    for number, batch in enumerate(batches):
        sys.stdout.write((", " if number else "") + as_json(batch)[1:-1])
    sys.stdout.write("]")


def _fault_json(fault: Fault) -> dict[str, Any]:
    return fault._asdict() | {"url": without_secrets(fault.url)}


def _site_json(site: SiteSummary, *, is_log_whole: bool) -> dict[str, Any]:
    return {
        "outcome": site.outcome(is_log_whole),
        "hosts": sorted(site.hosts),
        "requests": site.requests,
        "robots_requests": site.fetches,
        "forbidden": site.forbidden,
        "early": site.early,
        "doubts": site.doubts,
        "answers": site.rejections,
        "pauses": site.pauses.count,
        "paused_seconds": round(site.pauses.seconds, 3),
        "limits": [
            {name: getattr(each, name) for name in ("time", "rate", "concurrency", "source")}
            for each in site.limits
        ],
    }


def _host_json(host: HostSummary) -> dict[str, Any]:
    return {
        "pages": host.pages,
        "refusals": {_with_enforcement(*key): count for key, count in host.refusals.items()},
        "dropped": {_with_enforcement(*key): count for key, count in host.dropped.items()},
        "delay": host.delay,
        "smallest_gap": None if host.smallest_gap == inf else round(host.smallest_gap, 6),
    }
