"""Reads the logs, and has every record in the scope judged."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from math import inf

from ...commands.output import CommandError
from ...formats.audit import End, Robots, Start, Tdmrep, read_records
from ...formats.urls import origin_of
from ...policy.sites import Sites
from ..review.files import Files
from ..review.findings import Doubt, Fault, Outcome, SiteSummary
from ..review.replay import Replay, place_of
from ..review.scope import Scope
from .logs import Damage, Logs
from .ordering import Placed, TimeOrder


@dataclass
class Review:
    scope: Scope
    # The worst first.
    sites: list[SiteSummary]
    run_count: int
    starts: dict[str, Start]
    partial_runs: dict[Doubt, dict[str, str | None]]
    file_count: int
    damage: list[Damage]
    skipped: list[str]
    # The times of the first and last record in the logs, whatever the scope.
    span: tuple[float, float]

    @property
    def outcome(self) -> Outcome:
        outcomes = {site.outcome(not self.damage) for site in self.sites}
        if self.damage or any(self.partial_runs.values()):
            outcomes.add(Outcome.UNPROVEN)
        return next((each for each in Outcome if each in outcomes), Outcome.NO_REQUESTS)


class _Survey:
    """The first reading. It finds what must be known before any request can be judged."""

    def __init__(self, scope: Scope, groups: Mapping[str, Sequence[str]]) -> None:
        self._scope = scope
        self.files = Files()
        self.groups = defaultdict(set, {name: set(each) for name, each in groups.items()})
        self.tokens: set[str] = set()
        self.hosts: set[str] = set()
        self.span = inf, -inf

    def read(self, logs: Logs) -> Iterator[Placed]:
        lead_in, until = self._scope.lead_in, self._scope.until
        first, last = self.span
        for record, line in logs:
            place = place_of(record)
            if place < first:
                first = place
            if place > last:
                last = place
            if type(record) is Start:
                self._start(record)
            elif type(record) is Robots or type(record) is Tdmrep:
                self._robots(record)
                if place >= until:
                    continue
            elif not lead_in <= place < until and type(record) is not End:
                continue
            yield place, line
        self.span = first, last

    def _start(self, record: Start) -> None:
        self.tokens.add(record.token.lower())
        if record.time < self._scope.until:
            for name, patterns in record.settings.groups.items():
                self.groups[name].update(patterns)

    def _robots(self, record: Robots | Tdmrep) -> None:
        self.files.keep_text(record)
        if origin := origin_of(record.origin):
            self.hosts.add(origin.host)


def review_logs(
    arguments: list[str],
    scope: Scope,
    groups: Mapping[str, Sequence[str]],
    on_fault: Callable[[Fault], None],
    on_bypass: Callable[[str], None],
) -> Review:
    logs, survey = Logs(arguments, scope), _Survey(scope, groups)
    lines = TimeOrder(survey.read(logs))
    sites = Sites({name: sorted(patterns) for name, patterns in survey.groups.items()})
    if group := next((name for name in survey.groups if name.lower() == scope.host), None):
        scope = replace(scope, host=group)
    replay = Replay(scope, sites, survey.files, on_fault, on_bypass)
    for batch in lines:
        replay.add(read_records(batch))
    replay.finish()
    if survey.span[0] == inf:
        problems = "".join(f" {each.file} {each.problem}." for each in logs.damage[:3])
        raise CommandError(f"found no audit log in {', '.join(arguments[:3])}.{problems}")
    if scope.token and scope.token not in survey.tokens:
        known = ", ".join(sorted(survey.tokens)[:10])
        raise CommandError(f"the logs record no crawl for {scope.token}, only for: {known}")
    if scope.host and not (replay.sites or logs.damage):
        _check_host(scope.host, sites, survey.hosts)
    found = [each for each in replay.sites.values() if each.hosts or each.fetches or each.doubts]
    found.sort(key=lambda site: site.name)
    found.sort(key=lambda site: site.badness, reverse=True)
    return Review(
        scope,
        found,
        replay.run_count,
        replay.starts,
        replay.partial_runs,
        logs.file_count,
        logs.damage,
        logs.skipped,
        survey.span,
    )


def _check_host(host: str, sites: Sites, known: set[str]) -> None:
    """A mistyped name must not pass for a site that was left in peace."""
    if sites.key(host) not in map(sites.key, known):
        below = sorted(each for each in known if each.endswith(f".{host}"))
        close = ", ".join(below[:3] or get_close_matches(host, known))
        hint = f" Did you mean {close}?" if close else ""
        raise CommandError(f"the logs record no visit to {host}.{hint}")
