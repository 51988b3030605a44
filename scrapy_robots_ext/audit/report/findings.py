"""What a report is about, and what it finds for each site."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from ...formats.audit import REJECTIONS, LimitRecord, ResponseRecord
from .chart import DAY, Timeline
from .pauses import KeptPauses
from .versions import RobotsVersion


@dataclass(frozen=True, slots=True)
class ReportScope:
    """The part of the logs that a report is about."""

    # A hostname, which stands for its `www.` twin too, or the name of a group.
    host: str | None = None
    is_group: bool = False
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
# A limit that is lifted within so many requests was only tried, and the crawl never settled on it.
_LONGEST_TRIAL = 20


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


class Author(StrEnum):
    """Whose rule or pace bound a request."""

    SITE = "site"
    OVERRIDE = "override"
    # Another host's, in the same group of ROBOTS_PACE_GROUPS.
    GROUP = "group"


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
    # The request before, or the one that met the pause, went to another host of the group.
    other_host: bool = False
    rules_of: str = Author.SITE.value


@dataclass(slots=True)
class HostSummary:
    """The figures of one of a site's hostnames."""

    pages: int = 0
    # By rule or reason, and by whether it was enforced.
    refusals: dict[tuple[str, bool], int] = field(default_factory=dict)
    dropped: dict[tuple[str, bool], int] = field(default_factory=dict)
    delay: float = 0.0
    smallest_gap: float = inf


@dataclass(slots=True, eq=False)
class SiteSummary:
    """All that the report says of one site. Its size does not grow with the requests."""

    name: str
    pauses: KeptPauses
    hosts: dict[str, HostSummary] = field(default_factory=dict)
    # Of any request, one for robots.txt too.
    first: float = inf
    last: float = -inf
    runs: int = 0
    user_agents: dict[str, None] = field(default_factory=dict)
    tokens: dict[str, None] = field(default_factory=dict)
    # The add-on's requests for robots.txt, and the spider's own, which are among `requests`.
    fetches: int = 0
    spiders_fetches: int = 0
    failed_fetches: int = 0
    versions: list[RobotsVersion] = field(default_factory=list)

    # Each request counts once here, though it may be both forbidden and early.
    faulty: int = 0
    breaches: Counter[Breach] = field(default_factory=Counter)
    # Those of the early requests that only another job made so.
    early_across_jobs: int = 0
    # The faults of the first few requests.
    examples: list[list[Fault]] = field(default_factory=list)
    last_fault: float = -inf
    fault_authors: set[str] = field(default_factory=set)
    pace_authors: set[Author] = field(default_factory=set)
    doubts: Counter[Doubt] = field(default_factory=Counter)

    # Of the responses that turned a request away, and of other errors but 404.
    rejections: Counter[int] = field(default_factory=Counter)
    errors: Counter[int] = field(default_factory=Counter)
    unanswered: int = 0
    limit_count: int = 0
    # The first ones, and the last.
    limits: list[LimitRecord] = field(default_factory=list)
    # Of the limits that crawls kept to: the one in force, with the number of requests before it,
    # and the one that has held for the most requests, with their number.
    _limit_in_force: tuple[LimitRecord, int] | None = None
    _longest_limit: tuple[LimitRecord, int] | None = None
    # Pages that no crawl requested, by rule or reason and by whether the rule was our own.
    left_alone: Counter[tuple[str, bool]] = field(default_factory=Counter)
    timeline: Timeline = field(default_factory=Timeline)

    # What the logs cannot know: all that a run before 0.3.0 did, and that a browser did.
    has_old_logs: bool = False
    indirect: int = 0

    @property
    def requests(self) -> int:
        return sum(host.pages for host in self.hosts.values())

    @property
    def all_requests(self) -> int:
        return self.requests + self.fetches

    @property
    def robots_requests(self) -> int:
        return self.fetches + self.spiders_fetches

    @property
    def is_undercounted(self) -> bool:
        return self.has_old_logs or bool(self.indirect)

    @property
    def forbidden(self) -> int:
        return self.breaches[Breach.FORBIDDEN]

    @property
    def early(self) -> int:
        """Count those outside Visit-time too."""
        return self.breaches.total() - self.forbidden

    @property
    def out_of_hours(self) -> int:
        return self.breaches[Breach.VISIT_TIME]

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
        return self.faulty, self.doubts.total(), self.rejections.total(), self.requests

    def host(self, name: str) -> HostSummary:
        return self.hosts.get(name) or self.hosts.setdefault(name, HostSummary())

    def outcome(self, is_log_whole: bool) -> Conclusion:
        if self.faulty:
            return Conclusion.BROKEN
        if self.doubts or not is_log_whole:
            return Conclusion.UNPROVEN
        return Conclusion.KEPT if self.requests else Conclusion.NO_REQUESTS

    def add_agent(self, user_agent: str | None, token: str) -> None:
        if len(self.user_agents) <= EXAMPLES and user_agent is not None:
            self.user_agents[user_agent] = None
        if len(self.tokens) <= EXAMPLES:
            self.tokens[token] = None

    def add_faults(self, faults: list[Fault]) -> None:
        """Count one request."""
        self.faulty += 1
        self.last_fault = faults[0].time
        is_example = False
        for fault in faults:
            self.breaches[fault.breach] += 1
            self.early_across_jobs += fault.other_run is not None
            self.fault_authors.add(fault.rules_of)
            # Each kind has its share, so that a flood of one cannot hide another.
            is_example |= self.breaches[fault.breach] <= EXAMPLES // 2
        if is_example:
            self.examples.append(faults)

    def add_response(self, response: ResponseRecord) -> bool:
        """Tell whether it turned the request away."""
        status = response.status
        if status is None:
            self.unanswered += 1
        elif response.ban or status in REJECTIONS:
            self.rejections[status] += 1
            return True
        elif status >= 400 and status != 404:
            self.errors[status] += 1
        return False

    def add_limit(self, limit: LimitRecord, *, is_kept: bool) -> None:
        self.limit_count += 1
        self.limits[EXAMPLES - 1 :] = [limit]
        self._longest_limit = longest = self._longest_limit_so_far()
        is_lifted = not (limit.rate or limit.concurrency)
        if is_lifted and longest and longest[1] < _LONGEST_TRIAL:
            self._longest_limit = None
        self._limit_in_force = (limit, self.requests) if is_kept and not is_lifted else None

    @property
    def settled_limit(self) -> LimitRecord | None:
        """Not simply the last one, as an estimate may have moved just before the crawl ended."""
        longest = self._longest_limit_so_far()
        return longest[0] if longest else None

    def _longest_limit_so_far(self) -> tuple[LimitRecord, int] | None:
        longest = self._longest_limit
        if self._limit_in_force:
            limit, requests_before = self._limit_in_force
            requests = self.requests - requests_before
            if not longest or requests >= longest[1]:
                return limit, requests
        return longest
