"""Goes through the records of all jobs in the order of time, and sums them up by site."""

from collections.abc import Callable
from math import inf, nextafter
from typing import Any

from msgspec.structs import replace

from ...formats.agents import product_token
from ...formats.audit import (
    BYPASS,
    REJECTIONS,
    Answer,
    Dropped,
    End,
    Limit,
    Pause,
    Record,
    Refused,
    Robots,
    Sent,
    Settings,
    Start,
    Tdmrep,
)
from ...formats.urls import origin_of
from ...policy.sites import Sites
from .files import Files
from .findings import Doubt, Fault, SiteSummary
from .judge import Judge
from .runs import Run, Stay, Visit
from .scope import Scope
from .traffic import Traffic


def place_of(record: Record) -> float:
    """Return where a record sorts. An answer follows its request, so that overlaps show."""
    return nextafter(record.sent, inf) if type(record) is Answer else record.time


class Replay:
    """Memory grows with the sites and their files, not with the requests."""

    def __init__(
        self,
        scope: Scope,
        sites: Sites,
        files: Files,
        on_fault: Callable[[Fault], None],
        on_bypass: Callable[[str], None],
    ) -> None:
        self._scope = scope
        self._site_of = sites.key
        self._only_site = scope.host and sites.key(scope.host)
        self._files = files
        judge = Judge(files, on_fault)
        self._judge, self._judge_reached = judge.judge, judge.reached
        self._on_bypass = on_bypass
        self._runs: dict[str, Run] = {}
        self._traffic: dict[str, Traffic] = {}
        self._handlers: dict[type, Callable[[Any, Run, Visit], None]] = {
            Robots: self._robots,
            Tdmrep: self._tdmrep,
            Sent: self._sent,
            Answer: self._answer,
            Pause: self._pause,
            Limit: self._limit,
            Refused: self._refused,
            Dropped: self._dropped,
        }
        self.sites: dict[str, SiteSummary] = {}
        self.run_count = 0
        # The start of each run in the scope, where the logs have it.
        self.starts: dict[str, Start] = {}
        # The runs that lack their start or their end, with the spider's name where it is known.
        self.partial_runs: dict[Doubt, dict[str, str | None]] = {
            Doubt.NO_START: {},
            Doubt.NO_END: {},
        }

    def add(self, records: list[Record]) -> None:
        runs, handlers = self._runs, self._handlers
        for record in records:
            run = runs.get(record.run)
            if run is None:
                run = runs[record.run] = Run.of(None, record.time)
            run.last = record.time
            if type(record) is Start:
                run.start, run.settings = record, record.settings
            elif type(record) is End:
                self._end(record.run, has_end=True)
            else:
                url = (
                    record.origin
                    if type(record) is Robots or type(record) is Tdmrep
                    else record.url
                )
                # Nearly every URL begins with its origin as it is normalised.
                visit = run.visits.get(url[: url.find("/", 8) + 1]) or self._visit(run, url)
                if visit:
                    handlers[type(record)](record, run, visit)

    def finish(self) -> None:
        for name in list(self._runs):
            self._end(name, has_end=False)

    def _is_wanted(self, run: Run) -> bool:
        token = self._scope.token
        return not (token and run.start) or product_token(run.start.token).lower() == token

    def _is_in_period(self, time: float) -> bool:
        return self._scope.since <= time < self._scope.until

    def _visit(self, run: Run, url: str) -> Visit | None:
        if (origin := origin_of(url)) is None:
            return None
        if (key := f"{origin.url}/") not in run.visits:
            run.visits[key] = self._new_visit(run, *origin)
        return run.visits[key]

    def _new_visit(self, run: Run, origin: str, host: str) -> Visit | None:
        name = self._site_of(host)
        if (self._only_site and name != self._only_site) or not self._is_wanted(run):
            return None
        if name not in self.sites:
            self.sites[name] = SiteSummary(name)
            self._traffic[name] = Traffic(self._scope.clock_skew)
        if name not in run.stays:
            run.stays[name] = Stay(self.sites[name], self._traffic[name])
        return Visit(origin, host, run.stays[name])

    def _end(self, name: str, *, has_end: bool) -> None:
        run, scope = self._runs.pop(name), self._scope
        # Without an end, a run may have gone on after its last record.
        last_counts_from = scope.since if has_end else scope.lead_in
        if run.first >= scope.until or run.last < last_counts_from or not self._is_wanted(run):
            return
        if self._only_site and not run.stays:
            return
        self.run_count += 1
        if run.start:
            self.starts[name] = replace(run.start, settings=Settings())
        for doubt, is_lacking in ((Doubt.NO_START, not run.start), (Doubt.NO_END, not has_end)):
            if is_lacking:
                self.partial_runs[doubt][name] = run.start.spider if run.start else None
                for stay in run.stays.values():
                    stay.site.doubts[doubt] += 1

    def _robots(self, record: Robots, run: Run, visit: Visit) -> None:
        site = visit.stay.site
        visit.is_unreachable = record.outcome == "unreachable"
        if not visit.is_unreachable:
            visit.adopt(self._files.read(record, site.versions), record.time)
        if self._is_in_period(record.time):
            site.fetches += record.via == "site"
            site.failed_fetches += visit.is_unreachable

    def _tdmrep(self, record: Tdmrep, run: Run, visit: Visit) -> None:
        if record.outcome != "unreachable":
            visit.reservations = self._files.reservations(record)
            visit.terms.clear()

    def _sent(self, sent: Sent, run: Run, visit: Visit) -> None:
        stay = visit.stay
        if sent.time >= self._scope.since:
            self._judge(sent, run, visit)
            if not stay.is_counted:
                stay.is_counted = True
                stay.site.runs += 1
            if sent.basis == BYPASS or sent.would_refuse:
                self._on_bypass(sent.url)
        # Asking for robots.txt needs no turn, as the pace is not known before.
        if visit.version or sent.basis != "robots.txt":
            stay.use(sent.run, sent.time)

    def _answer(self, answer: Answer, run: Run, visit: Visit) -> None:
        stay = visit.stay
        stay.use(answer.run, answer.time)
        if answer.status in REJECTIONS and self._is_in_period(answer.sent):
            stay.site.answers[answer.status] += 1
            stay.site.timeline.reject()

    def _pause(self, pause: Pause, run: Run, visit: Visit) -> None:
        added = visit.stay.traffic.pause(pause)
        if pause.time + pause.seconds >= self._scope.since:
            visit.stay.site.add_pause(pause, added)

    def _limit(self, limit: Limit, run: Run, visit: Visit) -> None:
        if self._is_in_period(limit.time):
            visit.stay.site.add_limit(limit)

    def _refused(self, record: Refused, run: Run, visit: Visit) -> None:
        if not self._is_in_period(record.time):
            return
        if record.reached:
            self._judge_reached(record, visit)
        else:
            counts = visit.stay.site.host(visit.host).refusals
            key = record.rule or record.reason, record.enforced
            counts[key] = counts.get(key, 0) + 1

    def _dropped(self, record: Dropped, run: Run, visit: Visit) -> None:
        if self._is_in_period(record.time):
            counts = visit.stay.site.host(visit.host).dropped
            key = record.reason, record.enforced
            counts[key] = counts.get(key, 0) + 1
