"""Reads the logs, and has every record in the scope judged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from math import inf

from ...formats.audit import (
    BYPASS,
    AuditRecord,
    EndRecord,
    RefusedRecord,
    ResponseRecord,
    RobotsRecord,
    RobotsRequestRecord,
    SentRecord,
    StartRecord,
    TdmrepRecord,
    read_records,
)
from ...formats.urls import bare, origin_of
from ...policy.sites import Sites
from .findings import Conclusion, Doubt, Fault, ReportScope, SiteSummary
from .reading import LogDamage, LogFiles, ReportError, TimedLine, TimeOrder
from .replay import Foreknowledge, Replay, page_key, sort_time


@dataclass
class Review:
    """The result of judging the logs."""

    scope: ReportScope
    # The worst first.
    sites: list[SiteSummary]
    run_count: int
    starts: dict[str, StartRecord]
    partial_runs: dict[Doubt, dict[str, str | None]]
    file_count: int
    damage: list[LogDamage]
    skipped: list[str]
    # The times of the first and last record in the logs, whatever the scope.
    span: tuple[float, float]
    omits_agents: bool

    @property
    def outcome(self) -> Conclusion:
        outcomes = {site.outcome(not self.damage) for site in self.sites}
        if self.damage or any(self.partial_runs.values()):
            outcomes.add(Conclusion.UNPROVEN)
        return next((each for each in Conclusion if each in outcomes), Conclusion.NO_REQUESTS)


class _FirstPass:
    """The first reading. It finds what must be known before any request can be judged."""

    def __init__(self, scope: ReportScope, groups: Mapping[str, Sequence[str]]) -> None:
        self._scope = scope
        self.known = Foreknowledge()
        self.groups = self.known.groups
        self.groups.update({name: set(each) for name, each in groups.items()})
        self.tokens: set[str] = set()
        self.hosts: set[str] = set()
        self.span = inf, -inf

    def read(self, logs: LogFiles) -> Iterator[TimedLine]:
        lead_in, until = self._scope.lead_in, self._scope.until
        first, last = self.span
        for record, line in logs:
            place = sort_time(record)
            if place < first:
                first = place
            if place > last:
                last = place
            if type(record) is StartRecord:
                self._start(record)
            elif type(record) is RobotsRecord or type(record) is TdmrepRecord:
                self._robots(record)
                if place >= until:
                    continue
            elif not lead_in <= place < until and type(record) is not EndRecord:
                continue
            elif type(record) is not SentRecord or record.basis == BYPASS:
                self._other(record)
            yield place, line
        self.span = first, last

    def _other(self, record: AuditRecord) -> None:
        if type(record) is RefusedRecord:
            self.known.refused.add(page_key(record.url))
        elif type(record) is ResponseRecord and not record.connected:
            self.known.unsent.add((record.run, record.sent))
        elif isinstance(record, SentRecord | RobotsRequestRecord) and (
            origin := origin_of(record.url)
        ):
            self.hosts.add(origin.host)

    def _start(self, record: StartRecord) -> None:
        self.tokens.add(record.token.lower())
        if record.time < self._scope.until:
            for name, patterns in record.settings.groups.items():
                self.groups[name].update(patterns)

    def _robots(self, record: RobotsRecord | TdmrepRecord) -> None:
        self.known.files.keep_text(record)
        if origin := origin_of(record.origin):
            self.hosts.add(origin.host)


def review_logs(
    arguments: list[str],
    scope: ReportScope,
    groups: Mapping[str, Sequence[str]],
    on_fault: Callable[[Fault], None],
    on_bypass: Callable[[str], None],
) -> Review:
    logs, first_pass = LogFiles(arguments, scope), _FirstPass(scope, groups)
    lines = TimeOrder(first_pass.read(logs))
    sites = Sites({name: sorted(patterns) for name, patterns in first_pass.groups.items()})
    group = next((name for name in first_pass.groups if name.lower() == scope.host), None)
    # A group may be named after one of its hosts, whose owner must not learn of the others.
    if group and bare(group.lower()) not in map(bare, first_pass.hosts):
        scope = replace(scope, host=group, is_group=True)
    replay = Replay(scope, sites, first_pass.known, on_fault, on_bypass)
    for batch in lines:
        replay.add(read_records(batch))
    replay.finish()
    if first_pass.span[0] == inf:
        problems = "".join(f" {each.file} {each.problem}." for each in logs.damage[:3])
        raise ReportError(f"found no audit log in {', '.join(arguments[:3])}.{problems}")
    if scope.token and scope.token not in first_pass.tokens:
        known = ", ".join(sorted(first_pass.tokens)[:10])
        raise ReportError(f"the logs record no crawl for {scope.token}, only for: {known}")
    if scope.host and not (replay.sites or logs.damage):
        _check_host(scope.host, sites.key if scope.is_group else bare, first_pass.hosts)
    found = [
        each
        for each in replay.sites.values()
        if each.hosts or each.fetches or each.failed_fetches or each.doubts
    ]
    found.sort(key=lambda site: site.name)
    found.sort(key=lambda site: site.severity, reverse=True)
    return Review(
        scope,
        found,
        replay.run_count,
        replay.starts,
        replay.partial_runs,
        logs.file_count,
        logs.damage,
        logs.skipped,
        first_pass.span,
        replay.omits_agents,
    )


def _check_host(host: str, key: Callable[[str], str], known: set[str]) -> None:
    """A mistyped name must not pass for a site that was left in peace."""
    if key(host) not in map(key, known):
        below = sorted(each for each in known if each.endswith(f".{host}"))
        close = ", ".join(below[:3] or get_close_matches(host, known))
        hint = f" Did you mean {close}?" if close else ""
        raise ReportError(f"the logs record no visit to {host}.{hint}")
