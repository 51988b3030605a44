"""The report as the operator reads it. The lists come first, so that the summary stays in view."""

from collections.abc import Iterator
from functools import lru_cache
from math import inf

from ...commands.output import say, say_table
from ...formats.audit import Start
from ...formats.dates import show_time
from ...formats.text import count
from ..review.findings import Breach, Doubt, Outcome, SiteSummary
from .review import Review
from .spool import Listings
from .words import duration, limit, period, times, what_was_wrong

_DOUBTS = {
    Doubt.OVERRIDE: "Override: {} to {} followed ROBOTS_OVERRIDES, not the site's robots.txt",
    Doubt.BYPASS: "Bypassed: {} to {} had dont_obey_robotstxt, or ROBOTSTXT_OBEY was False",
    Doubt.REPORT_ONLY: "Report-only: {} to {} came from a crawl with ROBOTS_REPORT_ONLY",
    Doubt.STALE_COPY: "Stale copy: {} to {} followed a robots.txt that was out of date",
    Doubt.MISSING_TEXT: "Missing text: {} to {} cannot be judged, as the logs lack its robots.txt",
}
_TITLES = {Breach.FORBIDDEN: "Forbidden"}
_show_second = lru_cache(maxsize=1)(show_time)


def say_as_text(review: Review, listings: Listings) -> None:
    for urls in listings.bypasses.batches():
        say(*(f"Bypass: {url}" for url in urls))
    for faults in listings.faults.batches():
        say(
            *(
                f"{_TITLES.get(each[0], 'Early')}: "
                f"{_show_second(int(each[1]))}  {each[2]}  {what_was_wrong(each)}  (run {each[3]})"
                for each in faults
            )
        )
    say(*(_run(start) for name, start in review.starts.items() if name in listings.runs))
    if any(site.early_across_jobs for site in review.sites):
        say("Jobs keep one pace between them only when they share a ROBOTS_STORE.")
    if review.sites:
        titles = "Site", "Requests", "Forbidden", "Early", "Delay asked", "Smallest gap", "Refusals"
        say_table([list(titles), *(row for site in review.sites for row in _rows(site))])
    for site in review.sites:
        say(*_answers(site))
    say(*_doubts(review), _finding(review))


def with_enforcement(cause: str, is_enforced: bool) -> str:
    return cause if is_enforced else f"{cause} (not enforced)"


def _run(start: Start) -> str:
    facts = {"spider": start.spider, "job": start.job, "machine": start.machine}
    known = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
    return f"Run {start.run}: {known}, started {show_time(start.time)}"


def _rows(site: SiteSummary) -> Iterator[list[str]]:
    refusals = [f"{n} by {with_enforcement(*key)}" for key, n in site.refusals.most_common()]
    refusals += [
        f"{n} dropped by {with_enforcement(*key)}" for key, n in site.dropped.most_common()
    ]
    delay = f"{site.delay:g} s" if site.delay else "-"
    gap = "-" if site.smallest_gap == inf else f"{site.smallest_gap:.3f} s"
    cells = [site.name, *map(str, (site.requests, site.forbidden, site.early)), delay, gap]
    for refusal in refusals or ["-"]:
        yield [*cells, refusal]
        cells = [""] * len(cells)


def _answers(site: SiteSummary) -> Iterator[str]:
    if len(site.hosts) > 1:
        yield f"Hostnames: {site.name} stands for {', '.join(sorted(site.hosts))}"
    if site.answers:
        answers = (f"{status} to {count(n, 'request')}" for status, n in site.answers.items())
        yield f"Answers: {site.name} answered {' and '.join(answers)}"
    if site.pause_count:
        pauses, seconds = times(site.pause_count), duration(site.paused_seconds)
        yield f"Pauses: {site.name} was paused {pauses}, for {seconds} in all"
    if limits := list(filter(None, map(limit, site.limits))):
        yield f"Limit: the last that was learnt for {site.name} is {limits[-1]}"


def _doubts(review: Review) -> Iterator[str]:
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


def _finding(review: Review) -> str:
    sites, outcome = review.sites, review.outcome
    where = (f" to {review.scope.host}" if review.scope.host else "") + period(review.scope)
    if outcome is Outcome.NO_REQUESTS:
        first, last = map(show_time, review.span)
        return f"No request{where}. The logs run from {first} to {last}."
    forbidden, early = sum(site.forbidden for site in sites), sum(site.early for site in sites)
    ending = {
        Outcome.BROKEN: f"{forbidden:,} forbidden, {early:,} early.",
        Outcome.UNPROVEN: "none is shown to be forbidden or early, but the proof is not whole.",
        Outcome.KEPT: "none was forbidden or early.",
    }
    requests = count(sum(site.requests for site in sites), "request")
    return f"{requests}{where}, from {count(review.run_count, 'run')}: {ending[outcome]}"
