"""What a report is about, and what it finds for each site."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from ...formats.audit import LimitRecord, PauseRecord
from .chart import DAY, Timeline
from .versions import RobotsVersion


@dataclass(frozen=True, slots=True)
class ReportScope:
    """The part of the logs that a report is about."""

    # Any hostname of the site, or the name of its group.
    host: str | None = None
    since: float = -inf
    # The first moment that is left out.
    until: float = inf
    # A product token in lower case.
    token: str | None = None
    # By how many seconds two jobs' clocks may differ, if by more than a tenth of the gap.
    clock_skew: float = 0.0

    @property
    def lead_in(self) -> float:
        """Earlier requests cannot bear on the period, as no gap or pause outlasts a day."""
        return self.since - DAY

    def overlaps(self, first: float, last: float) -> bool:
        return first < self.until and last >= self.lead_in


# Of anything that a site can have without end, its summary keeps this many.
EXAMPLES = 20


class Conclusion(StrEnum):
    """Whether a site's rules were kept. The worst comes first."""

    BROKEN = "broken"
    UNPROVEN = "unproven"
    KEPT = "kept"
    NO_REQUESTS = "no requests"


class Breach(StrEnum):
    """The kind of rule that a request broke."""

    FORBIDDEN = "forbidden"
    GAP = "gap"
    PAUSE = "pause"
    VISIT_TIME = "visit_time"


class Doubt(StrEnum):
    """What weakens the proof that a request was lawful."""

    OVERRIDE = "override"
    BYPASS = "bypass"
    REPORT_ONLY = "report_only"
    STALE_COPY = "stale_copy"
    MISSING_TEXT = "missing_text"
    # These two count runs, not requests.
    NO_START = "no_start"
    NO_END = "no_end"


class Fault(NamedTuple):
    """A request that was forbidden or early."""

    breach: Breach
    time: float
    url: str
    run: str
    # The line of robots.txt that was broken.
    rule: str | None = None
    line: int | None = None
    # The seconds of the gap or pause, and those that had passed. Less than 0 is an overlap.
    asked: float | None = None
    kept: float | None = None
    # The run that made the request before, or met the pause, when it is another.
    other_run: str | None = None


@dataclass(slots=True)
class HostSummary:
    """The figures of one of a site's hostnames."""

    pages: int = 0
    # By rule or reason, and by whether it was enforced.
    refusals: dict[tuple[str, bool], int] = field(default_factory=dict)
    dropped: dict[tuple[str, bool], int] = field(default_factory=dict)
    delay: float = 0.0
    smallest_gap: float = inf


@dataclass(slots=True)
class SiteSummary:
    """All that the report says of one site. Its size does not grow with the requests."""

    name: str
    hosts: dict[str, HostSummary] = field(default_factory=dict)
    first: float = inf
    last: float = -inf
    runs: int = 0
    user_agents: dict[str, None] = field(default_factory=dict)
    tokens: dict[str, None] = field(default_factory=dict)
    forbidden: int = 0
    early: int = 0
    # Those of the early requests that only another job made so.
    early_across_jobs: int = 0
    faults: list[Fault] = field(default_factory=list)
    last_fault: float = -inf
    doubts: Counter[Doubt] = field(default_factory=Counter)
    # The 429s and 503s.
    statuses: Counter[int] = field(default_factory=Counter)
    pause_count: int = 0
    paused_seconds: float = 0.0
    early_in_pauses: int = 0
    pauses: list[PauseRecord] = field(default_factory=list)
    limit_count: int = 0
    # The first ones, and the last.
    limits: list[LimitRecord] = field(default_factory=list)
    fetches: int = 0
    failed_fetches: int = 0
    versions: list[RobotsVersion] = field(default_factory=list)
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def requests(self) -> int:
        return sum(host.pages for host in self.hosts.values())

    @property
    def delay(self) -> float:
        return max((host.delay for host in self.hosts.values()), default=0.0)

    @property
    def smallest_gap(self) -> float:
        return min((host.smallest_gap for host in self.hosts.values()), default=inf)

    @property
    def refusals(self) -> Counter[tuple[str, bool]]:
        return sum((Counter(host.refusals) for host in self.hosts.values()), Counter())

    @property
    def dropped(self) -> Counter[tuple[str, bool]]:
        return sum((Counter(host.dropped) for host in self.hosts.values()), Counter())

    @property
    def severity(self) -> tuple[int, ...]:
        faults = self.forbidden + self.early
        return faults, self.doubts.total(), self.statuses.total(), self.requests

    def host(self, name: str) -> HostSummary:
        return self.hosts.get(name) or self.hosts.setdefault(name, HostSummary())

    def outcome(self, is_log_whole: bool) -> Conclusion:
        if self.forbidden or self.early:
            return Conclusion.BROKEN
        if self.doubts or not is_log_whole:
            return Conclusion.UNPROVEN
        return Conclusion.KEPT if self.requests else Conclusion.NO_REQUESTS

    def add_fault(self, fault: Fault) -> None:
        self.last_fault = fault.time
        if fault.breach == "forbidden":
            count = self.forbidden = self.forbidden + 1
        else:
            count = self.early = self.early + 1
            self.early_across_jobs += fault.other_run is not None
            self.early_in_pauses += fault.breach == "pause"
        # Each kind has its share, so that a flood of one cannot hide the other.
        if count <= EXAMPLES // 2:
            self.faults.append(fault)

    def add_pause(self, pause: PauseRecord, added_seconds: float) -> None:
        self.paused_seconds += added_seconds
        self.pause_count += 1
        if len(self.pauses) < EXAMPLES:
            self.pauses.append(pause)

    def add_limit(self, limit: LimitRecord) -> None:
        self.limit_count += 1
        self.limits[EXAMPLES - 1 :] = [limit]
