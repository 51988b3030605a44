"""What the replay remembers: of each site over all runs, and of each run's sites and origins."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from ...formats.agents import product_token
from ...formats.audit import ASKED_PAUSES, PauseRecord, RecordedSettings, SentRecord, StartRecord
from ...formats.pace import Pace
from ...formats.robotstxt import AgentRules, RobotsTxt
from ...formats.tdmrep import TdmRep
from .findings import Author, Breach, Doubt, Fault, HostSummary, SiteSummary
from .pauses import RESET_ROUNDING, ROUNDING
from .versions import NOTHING_RESERVED, OVERRIDE, RobotsVersion

_SKEW_SHARE = 0.1
# Jobs learn of each other's pauses from their store, which each reads once a second.
_PAUSE_SPREADS_IN = 2.0
_DEFAULTS = RecordedSettings()


class SiteTraffic:
    """One site's latest requests and pauses, over all jobs and all hosts of its group."""

    __slots__ = ("_clock_skew", "_paused_until", "_pauses", "busy_until", "last_host", "last_run")

    def __init__(self, clock_skew: float) -> None:
        self._clock_skew = clock_skew
        # When the last response ended or, where the log lacks that, when its request left.
        self.busy_until = -inf
        self.last_run = self.last_host = ""
        self._paused_until = -inf
        # Those that the site asked for, each with the host that did.
        self._pauses: list[tuple[PauseRecord, str]] = []

    def pause(self, pause: PauseRecord, host: str) -> None:
        if pause.cause in ASKED_PAUSES:
            self._paused_until = max(self._paused_until, pause.end)
            running = [each for each in self._pauses if _outlasts(each[0], pause)]
            self._pauses = [*running, (pause, host)]

    def too_soon(self, sent: SentRecord, host: str, gap: float, own_gap: float) -> Fault | None:
        """`own_gap` is the time since the last request of the same run."""
        if sent.time < self._paused_until and (fault := self._broken_pause(sent, host)):
            return fault
        if not gap:
            return None
        is_other_host = self.last_host not in (host, "")
        if own_gap < gap - ROUNDING:
            return _early(Breach.GAP, sent, gap, own_gap, None, is_other_host)
        kept = sent.time - self.busy_until
        if kept < gap and self.last_run != sent.run and kept < gap - self._skew(gap):
            return _early(Breach.GAP, sent, gap, kept, self.last_run, is_other_host)
        return None

    def _broken_pause(self, sent: SentRecord, host: str) -> Fault | None:
        for pause, asked_by in self._pauses:
            kept, other = sent.time - pause.time, None if pause.run == sent.run else pause.run
            skew = self._skew(pause.seconds) if other else ROUNDING
            if pause.cause == "rate_limit":
                skew += RESET_ROUNDING
            known_after = _PAUSE_SPREADS_IN + self._clock_skew if other else 0.0
            if known_after < kept and sent.time < pause.end - skew:
                return _early(Breach.PAUSE, sent, pause.seconds, kept, other, asked_by != host)
        return None

    def _skew(self, seconds: float) -> float:
        return max(seconds * _SKEW_SHARE, self._clock_skew) + ROUNDING


def _outlasts(old: PauseRecord, new: PauseRecord) -> bool:
    """A site's later word on its rate limit replaces the earlier, unlike a Retry-After."""
    is_replaced = old.cause == new.cause == "rate_limit" and old.run == new.run
    return old.end > new.time and not is_replaced


def _early(
    breach: Breach, sent: SentRecord, asked: float, kept: float, other: str | None, other_host: bool
) -> Fault:
    timing = asked, round(kept, 6), other, other_host
    return Fault(breach, sent.time, sent.url, sent.run, None, None, *timing)


@dataclass(slots=True)
class RunSite:
    """One run's state for one site."""

    traffic: SiteTraffic
    is_group: bool
    ended_at: float = -inf
    # Those of its origins and agents. The slowest binds them all.
    paces: Counter[Pace] = field(default_factory=Counter)
    has_override: bool = False

    def use(self, run: str, host: str, until: float) -> None:
        """Note that a request kept the site busy until then."""
        if until > self.ended_at:
            self.ended_at = until
        if until >= (traffic := self.traffic).busy_until:
            traffic.busy_until, traffic.last_run, traffic.last_host = until, run, host


@dataclass(slots=True)
class RulesInForce:
    """What binds the requests that share an origin's file, an agent and a basis."""

    token: str
    # None without the file's text.
    rules: AgentRules | None
    pace: Pace
    doubts: list[Doubt]
    may_be_stale: bool
    host: HostSummary
    author: Author


@dataclass(slots=True)
class RunOrigin:
    """One run's state for one origin."""

    origin: str
    host: str
    # The same without `www.`.
    bare_host: str
    run_site: RunSite
    summary: SiteSummary
    # False for another host of the group that --host is in. It counts only for what was early.
    is_shown: bool
    version: RobotsVersion | None = None
    read_at: float = -inf
    replaced: RobotsVersion | None = None
    is_unreachable: bool = False
    # Its tdmrep.json, or None when the text of that is missing.
    reservations: TdmRep | None = NOTHING_RESERVED
    in_force: dict[object, RulesInForce] = field(default_factory=dict)
    # The paces that it has added to its site's.
    paces: list[Pace] = field(default_factory=list)

    def adopt(self, version: RobotsVersion, time: float) -> None:
        """Take a file that was just read in place of all that the origin asked before."""
        if version is not self.version:
            self.replaced, self.version = self.version, version
            if self.paces:
                self.run_site.paces -= Counter(self.paces)
                self.paces.clear()
        self.run_site.has_override |= version.outcome == OVERRIDE
        self.read_at = time
        self.in_force.clear()


@dataclass(slots=True)
class LoggedRun:
    """One crawl, from its start record to its end record."""

    # None when the logs begin in the middle of the run.
    start: StartRecord | None
    first: float
    last: float
    settings: RecordedSettings
    # By the origin and a slash. None stands for an origin outside the review.
    origins: dict[str, RunOrigin | None] = field(default_factory=dict)
    sites: dict[str, RunSite] = field(default_factory=dict)
    # Those that it has a record for, each with whether it made a request in the period.
    summaries: dict[SiteSummary, bool] = field(default_factory=dict)
    # The time of its latest `robots_request`.
    fetched_at: float = -inf

    @classmethod
    def of(cls, start: StartRecord | None, time: float) -> "LoggedRun":
        return cls(start, time, time, start.settings if start else _DEFAULTS)

    @property
    def is_complete(self) -> bool:
        # Only a run that logs everything has such a record, which tells where its start is lost.
        return self.start.complete if self.start else self.fetched_at > -inf

    def token_for(self, sent: SentRecord, robots: RobotsTxt | None) -> str:
        """Return the product token that a request was bound by."""
        if sent.token is not None:
            return sent.token
        # The first release logged only the header. One that the spider set counts, and one that
        # a middleware rotated does not, so only the recorded ruling tells them apart.
        named = product_token(sent.user_agent)
        if self.start is None:
            return named
        usual = self.start.token
        if named == usual or not named or self.settings.user_agent or robots is None:
            return usual
        return max(usual, named, key=lambda token: _agreement(sent, robots, token))


def _agreement(sent: SentRecord, robots: RobotsTxt, token: str) -> tuple[bool, bool, bool]:
    rules = robots.for_agent(token)
    verdict = rules.explain(sent.url)
    is_same_verdict = verdict.allowed == (sent.would_refuse is None)
    return verdict.line == sent.line, is_same_verdict, rules.pace.gap(sent.time) <= sent.delay
