"""Goes through the records of all jobs in the order of time, and sums them up by site."""

from collections.abc import Callable
from math import inf, nextafter
from typing import Any

from msgspec.structs import replace

from ...formats.agents import product_token
from ...formats.audit import (
    BYPASS,
    REJECTIONS,
    AuditRecord,
    DroppedRecord,
    EndRecord,
    LimitRecord,
    PauseRecord,
    RecordedSettings,
    RefusedRecord,
    ResponseRecord,
    RobotsRecord,
    SentRecord,
    StartRecord,
    TdmrepRecord,
)
from ...formats.urls import origin_of
from ...policy.sites import Sites
from .findings import Doubt, Fault, ReportScope, SiteSummary
from .judge import RequestJudge
from .state import LoggedRun, RunOrigin, RunSite, SiteTraffic
from .versions import RecordedFiles


def sort_time(record: AuditRecord) -> float:
    """Return where a record sorts. A response follows its request, so that overlaps show."""
    return nextafter(record.sent, inf) if type(record) is ResponseRecord else record.time


class Replay:
    """Takes the records in order of time. Its memory grows with the sites, not the requests."""

    def __init__(
        self,
        scope: ReportScope,
        sites: Sites,
        files: RecordedFiles,
        on_fault: Callable[[Fault], None],
        on_bypass: Callable[[str], None],
    ) -> None:
        self._scope = scope
        self._site_of = sites.key
        self._only_site = scope.host and sites.key(scope.host)
        self._files = files
        judge = RequestJudge(files, on_fault)
        self._judge, self._judge_reached = judge.judge, judge.reached
        self._on_bypass = on_bypass
        self._runs: dict[str, LoggedRun] = {}
        self._traffic: dict[str, SiteTraffic] = {}
        self._handlers: dict[type, Callable[[Any, LoggedRun, RunOrigin], None]] = {
            RobotsRecord: self._robots,
            TdmrepRecord: self._tdmrep,
            SentRecord: self._sent,
            ResponseRecord: self._response,
            PauseRecord: self._pause,
            LimitRecord: self._limit,
            RefusedRecord: self._refused,
            DroppedRecord: self._dropped,
        }
        self.sites: dict[str, SiteSummary] = {}
        self.run_count = 0
        # The start of each run in the scope, where the logs have it.
        self.starts: dict[str, StartRecord] = {}
        # The runs that lack their start or their end, with the spider's name where it is known.
        self.partial_runs: dict[Doubt, dict[str, str | None]] = {
            Doubt.NO_START: {},
            Doubt.NO_END: {},
        }

    def add(self, records: list[AuditRecord]) -> None:
        runs, handlers = self._runs, self._handlers
        for record in records:
            run = runs.get(record.run)
            if run is None:
                run = runs[record.run] = LoggedRun.of(None, record.time)
            run.last = record.time
            if type(record) is StartRecord:
                run.start, run.settings = record, record.settings
            elif type(record) is EndRecord:
                self._end(record.run, has_end=True)
            else:
                url = (
                    record.origin
                    if type(record) is RobotsRecord or type(record) is TdmrepRecord
                    else record.url
                )
                # Nearly every URL begins with its origin as it is normalised.
                run_origin = run.origins.get(url[: url.find("/", 8) + 1]) or self._origin(run, url)
                if run_origin:
                    handlers[type(record)](record, run, run_origin)

    def finish(self) -> None:
        for name in list(self._runs):
            self._end(name, has_end=False)

    def _is_wanted(self, run: LoggedRun) -> bool:
        token = self._scope.token
        return not (token and run.start) or product_token(run.start.token).lower() == token

    def _is_in_period(self, time: float) -> bool:
        return self._scope.since <= time < self._scope.until

    def _origin(self, run: LoggedRun, url: str) -> RunOrigin | None:
        if (origin := origin_of(url)) is None:
            return None
        if (key := f"{origin.url}/") not in run.origins:
            run.origins[key] = self._new_origin(run, *origin)
        return run.origins[key]

    def _new_origin(self, run: LoggedRun, origin: str, host: str) -> RunOrigin | None:
        name = self._site_of(host)
        if (self._only_site and name != self._only_site) or not self._is_wanted(run):
            return None
        if name not in self.sites:
            self.sites[name] = SiteSummary(name)
            self._traffic[name] = SiteTraffic(self._scope.clock_skew)
        if name not in run.sites:
            run.sites[name] = RunSite(self.sites[name], self._traffic[name])
        return RunOrigin(origin, host, run.sites[name])

    def _end(self, name: str, *, has_end: bool) -> None:
        run, scope = self._runs.pop(name), self._scope
        # Without an end, a run may have gone on after its last record.
        last_counts_from = scope.since if has_end else scope.lead_in
        if run.first >= scope.until or run.last < last_counts_from or not self._is_wanted(run):
            return
        if self._only_site and not run.sites:
            return
        self.run_count += 1
        if run.start:
            self.starts[name] = replace(run.start, settings=RecordedSettings())
        for doubt, is_lacking in ((Doubt.NO_START, not run.start), (Doubt.NO_END, not has_end)):
            if is_lacking:
                self.partial_runs[doubt][name] = run.start.spider if run.start else None
                for run_site in run.sites.values():
                    run_site.site.doubts[doubt] += 1

    def _robots(self, record: RobotsRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        site = run_origin.run_site.site
        run_origin.is_unreachable = record.outcome == "unreachable"
        if not run_origin.is_unreachable:
            run_origin.adopt(self._files.read(record, site.versions), record.time)
        if self._is_in_period(record.time):
            site.fetches += record.via == "site"
            site.failed_fetches += run_origin.is_unreachable

    def _tdmrep(self, record: TdmrepRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if record.outcome != "unreachable":
            run_origin.reservations = self._files.reservations(record)
            run_origin.in_force.clear()

    def _sent(self, sent: SentRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        run_site = run_origin.run_site
        if sent.time >= self._scope.since:
            self._judge(sent, run, run_origin)
            if not run_site.is_counted:
                run_site.is_counted = True
                run_site.site.runs += 1
            if sent.basis == BYPASS or sent.would_refuse:
                self._on_bypass(sent.url)
        # Asking for robots.txt needs no turn, as the pace is not known before.
        if run_origin.version or sent.basis != "robots.txt":
            run_site.use(sent.run, sent.time)

    def _response(self, response: ResponseRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        run_site = run_origin.run_site
        run_site.use(response.run, response.time)
        if response.status in REJECTIONS and self._is_in_period(response.sent):
            run_site.site.statuses[response.status] += 1
            run_site.site.timeline.reject()

    def _pause(self, pause: PauseRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        added = run_origin.run_site.traffic.pause(pause)
        if pause.time + pause.seconds >= self._scope.since:
            run_origin.run_site.site.add_pause(pause, added)

    def _limit(self, limit: LimitRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if self._is_in_period(limit.time):
            run_origin.run_site.site.add_limit(limit)

    def _refused(self, record: RefusedRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if not self._is_in_period(record.time):
            return
        if record.reached:
            self._judge_reached(record, run_origin)
        else:
            counts = run_origin.run_site.site.host(run_origin.host).refusals
            key = record.rule or record.reason, record.enforced
            counts[key] = counts.get(key, 0) + 1

    def _dropped(self, record: DroppedRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if self._is_in_period(record.time):
            counts = run_origin.run_site.site.host(run_origin.host).dropped
            key = record.reason, record.enforced
            counts[key] = counts.get(key, 0) + 1
