"""Goes through the records of all jobs in the order of time, and sums them up by site."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, nextafter
from typing import Any

from msgspec.structs import replace

from ...formats.agents import product_token
from ...formats.audit import (
    ASKED_PAUSES,
    BYPASS,
    AuditRecord,
    DroppedRecord,
    EndRecord,
    LimitRecord,
    PauseRecord,
    RecordedSettings,
    RefusedRecord,
    ResponseRecord,
    RobotsRecord,
    RobotsRequestRecord,
    SentRecord,
    StartRecord,
    TdmrepRecord,
)
from ...formats.urls import bare, origin_of
from ...policy.sites import Sites
from .findings import Doubt, Fault, ReportScope, SiteSummary
from .judge import RequestJudge
from .pauses import KeptPauses
from .state import LoggedRun, RunOrigin, RunSite, SiteTraffic
from .versions import OVERRIDE, RecordedFiles


def sort_time(record: AuditRecord) -> float:
    """Return where a record sorts. A response follows its request, so that overlaps show."""
    return nextafter(record.sent, inf) if type(record) is ResponseRecord else record.time


def page_key(url: str) -> int:
    """A hash takes a fraction of the URL's memory."""
    return hash(url.partition("#")[0])


@dataclass
class Foreknowledge:
    """What the replay must know of a record before it comes to it."""

    files: RecordedFiles = field(default_factory=RecordedFiles)
    # The patterns of each group that any run named.
    groups: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The `page_key` of each URL that was refused.
    refused: set[int] = field(default_factory=set)
    # The run and time of each request that found no connection, and so never reached its site.
    unsent: set[tuple[str, float]] = field(default_factory=set)


class Replay:
    """Takes the records in order of time. Its memory grows with the sites and refused URLs."""

    def __init__(
        self,
        scope: ReportScope,
        sites: Sites,
        known: Foreknowledge,
        on_fault: Callable[[Fault], None],
        on_bypass: Callable[[str], None],
    ) -> None:
        self._scope = scope
        self._site_of = sites.key
        self._only_site = scope.host and sites.key(scope.host)
        self._only_host = None if scope.is_group or not scope.host else bare(scope.host)
        self._files, self._refused_keys, self._unsent = known.files, known.refused, known.unsent
        self._groups = known.groups
        # Why each refused page was left alone, or None once it has been requested.
        self._left_alone: dict[int, tuple[SiteSummary, str, bool] | None] = {}
        judge = RequestJudge(known.files, on_fault)
        self._judge, self._judge_reached = judge.judge, judge.reached
        self._on_bypass = on_bypass
        self._runs: dict[str, LoggedRun] = {}
        self._traffic: dict[str, SiteTraffic] = {}
        self._handlers: dict[type, Callable[[Any, LoggedRun, RunOrigin], None]] = {
            RobotsRecord: self._robots,
            TdmrepRecord: self._tdmrep,
            SentRecord: self._sent,
            RobotsRequestRecord: self._robots_request,
            ResponseRecord: self._response,
            PauseRecord: self._pause,
            LimitRecord: self._limit,
            RefusedRecord: self._refused,
            DroppedRecord: self._dropped,
        }
        self.sites: dict[str, SiteSummary] = {}
        self.run_count = 0
        # Whether --agent leaves out requests that the report would otherwise count.
        self.omits_agents = False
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
                elif self._scope.token and not self.omits_agents:
                    self.omits_agents = self._would_count(record, url)

    def finish(self) -> None:
        for name in list(self._runs):
            self._end(name, has_end=False)
        for site in self.sites.values():
            site.pauses.finish()
        for site, cause, is_override in filter(None, self._left_alone.values()):
            site.left_alone[cause, is_override] += 1

    def _is_shown(self, host: str) -> bool:
        if self._only_host:
            return bare(host) == self._only_host
        return self._only_site in (None, self._site_of(host))

    def _would_count(self, record: AuditRecord, url: str) -> bool:
        is_request = isinstance(record, SentRecord | RobotsRequestRecord) or _is_fetch(record)
        origin = origin_of(url) if is_request and self._is_in_period(record.time) else None
        return origin is not None and self._is_shown(origin.host)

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
        if name not in self._traffic:
            self._traffic[name] = SiteTraffic(self._scope.clock_skew)
        if name not in run.sites:
            run.sites[name] = RunSite(self._traffic[name], is_group=name in self._groups)
        title, is_shown = self._only_host or name, self._is_shown(host)
        summary = self.sites.get(title) if is_shown else None
        if summary is None:
            summary = SiteSummary(title, KeptPauses(self._scope.since, self._scope.until))
        if is_shown:
            self.sites[title] = summary
            run.summaries.setdefault(summary, False)
        return RunOrigin(origin, host, bare(host), run.sites[name], summary, is_shown)

    def _end(self, name: str, *, has_end: bool) -> None:
        run, scope = self._runs.pop(name), self._scope
        for site in run.summaries:
            site.pauses.run_ended(name, run.last)
        # Without an end, a run may have gone on after its last record.
        last_counts_from = scope.since if has_end else scope.lead_in
        if run.first >= scope.until or run.last < last_counts_from or not self._is_wanted(run):
            return
        if self._only_site and not run.summaries:
            return
        self.run_count += 1
        if run.start:
            self.starts[name] = replace(run.start, settings=RecordedSettings())
        for doubt, is_lacking in ((Doubt.NO_START, not run.start), (Doubt.NO_END, not has_end)):
            if is_lacking:
                self.partial_runs[doubt][name] = run.start.spider if run.start else None
                for site in run.summaries:
                    site.doubts[doubt] += 1

    def _count_request(self, time: float, run: LoggedRun, run_origin: RunOrigin) -> bool:
        """Note any request that the site saw, and tell whether it is in the period."""
        site = run_origin.summary
        site.pauses.request(time)
        if time < self._scope.since:
            return False
        site.last = time
        if run.summaries.get(site) is False:
            run.summaries[site] = True
            site.runs += 1
            site.first = min(site.first, time)
            site.has_old_logs |= not run.is_complete
        return True

    def _robots_request(
        self, record: RobotsRequestRecord, run: LoggedRun, run_origin: RunOrigin
    ) -> None:
        run.fetched_at = record.time
        is_sent = (record.run, record.time) not in self._unsent
        if is_sent and self._count_request(record.time, run, run_origin):
            run_origin.summary.fetches += 1
            run_origin.summary.add_agent(record.user_agent, record.token)

    def _robots(self, record: RobotsRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        site = run_origin.summary
        run_origin.is_unreachable = record.outcome == "unreachable"
        if not run_origin.is_unreachable:
            run_origin.adopt(self._files.read(record, site.versions), record.time)
        elif self._is_in_period(record.time):
            site.failed_fetches += 1
        # Older logs have only this record of the request.
        is_request = not run.is_complete and _is_fetch(record)
        if is_request and self._count_request(record.time, run, run_origin):
            site.fetches += 1
            if run.start:
                site.add_agent(None, run.start.token)

    def _tdmrep(self, record: TdmrepRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if record.outcome != "unreachable":
            run_origin.reservations = self._files.reservations(record)
            run_origin.in_force.clear()

    def _sent(self, sent: SentRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if self._unsent and (sent.run, sent.time) in self._unsent:
            return
        if self._refused_keys and (key := page_key(sent.url)) in self._refused_keys:
            self._left_alone[key] = None
        if self._count_request(sent.time, run, run_origin):
            self._judge(sent, run, run_origin)
            run_origin.summary.indirect += sent.indirect
            if (sent.basis == BYPASS or sent.would_refuse) and run_origin.is_shown:
                self._on_bypass(sent.url)
        # Asking for robots.txt needs no turn, as the pace is not known before.
        if run_origin.version or sent.basis != "robots.txt":
            run_origin.run_site.use(sent.run, run_origin.bare_host, sent.time)

    def _response(self, response: ResponseRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if not response.connected:
            return
        site, is_for_page = run_origin.summary, response.sent != run.fetched_at
        if is_for_page:
            run_origin.run_site.use(response.run, run_origin.bare_host, response.time)
        if self._is_in_period(response.sent) and site.add_response(response) and is_for_page:
            site.timeline.reject()

    def _pause(self, pause: PauseRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        run_origin.run_site.traffic.pause(pause, run_origin.bare_host)
        if run.settings.paces or pause.cause in ASKED_PAUSES:
            run_origin.summary.pauses.add(pause)

    def _limit(self, limit: LimitRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if self._is_in_period(limit.time):
            run_origin.summary.add_limit(limit, is_kept=run.settings.paces)

    def _refused(self, record: RefusedRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if not self._is_in_period(record.time):
            return
        site, cause = run_origin.summary, record.rule or record.reason
        if record.reached:
            self._left_alone[page_key(record.url)] = None
            self._count_request(record.time, run, run_origin)
            self._judge_reached(record, run_origin)
            return
        counts, key = site.host(run_origin.host).refusals, (cause, record.enforced)
        counts[key] = counts.get(key, 0) + 1
        if record.enforced:
            is_override = run_origin.version is not None and run_origin.version.outcome == OVERRIDE
            self._left_alone.setdefault(page_key(record.url), (site, cause, is_override))

    def _dropped(self, record: DroppedRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        if self._is_in_period(record.time):
            counts = run_origin.summary.host(run_origin.host).dropped
            key = record.reason, record.enforced
            counts[key] = counts.get(key, 0) + 1


def _is_fetch(record: AuditRecord) -> bool:
    """Tell whether the record is of a robots.txt for which the site itself sent a response."""
    return type(record) is RobotsRecord and record.via == "site" and record.status is not None
