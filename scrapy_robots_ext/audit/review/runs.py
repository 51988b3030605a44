"""What one run knew of each site and origin, as its records tell it."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from ...formats.agents import product_token
from ...formats.audit import Sent, Settings, Start
from ...formats.pace import Pace
from ...formats.robotstxt import AgentRules, RobotsTxt
from ...formats.tdmrep import TdmRep
from .files import NOTHING_RESERVED, Version
from .findings import Doubt, HostSummary, SiteSummary
from .traffic import Traffic

_DEFAULTS = Settings()


@dataclass(slots=True)
class Stay:
    """A run's dealings with one site."""

    site: SiteSummary
    traffic: Traffic
    ended_at: float = -inf
    # Those of its origins and agents. The slowest binds them all.
    paces: Counter[Pace] = field(default_factory=Counter)
    is_counted: bool = False

    def use(self, run: str, until: float) -> None:
        """Note that a request kept the site busy until then."""
        if until > self.ended_at:
            self.ended_at = until
        if until >= (traffic := self.traffic).busy_until:
            traffic.busy_until, traffic.last_run = until, run


@dataclass(slots=True)
class Terms:
    """What binds the requests that share an origin's file, an agent and a basis."""

    token: str
    # None without the file's text.
    rules: AgentRules | None
    pace: Pace
    doubts: list[Doubt]
    may_be_stale: bool
    host: HostSummary


@dataclass(slots=True)
class Visit:
    """A run's dealings with one origin."""

    origin: str
    host: str
    stay: Stay
    version: Version | None = None
    read_at: float = -inf
    replaced: Version | None = None
    is_unreachable: bool = False
    # Its tdmrep.json, or None when the text of that is missing.
    reservations: TdmRep | None = NOTHING_RESERVED
    terms: dict[object, Terms] = field(default_factory=dict)
    # Those that it has added to its stay's.
    paces: list[Pace] = field(default_factory=list)

    def adopt(self, version: Version, time: float) -> None:
        """Take a file that was just read in place of all that the origin asked before."""
        if version is not self.version:
            self.replaced, self.version = self.version, version
            if self.paces:
                self.stay.paces -= Counter(self.paces)
                self.paces.clear()
        self.read_at = time
        self.terms.clear()


@dataclass(slots=True)
class Run:
    # None when the logs begin in the middle of the run.
    start: Start | None
    first: float
    last: float
    settings: Settings
    # By the origin and a slash. None stands for an origin outside the review.
    visits: dict[str, Visit | None] = field(default_factory=dict)
    stays: dict[str, Stay] = field(default_factory=dict)

    @classmethod
    def of(cls, start: Start | None, time: float) -> "Run":
        return cls(start, time, time, start.settings if start else _DEFAULTS)

    def token_for(self, sent: Sent, robots: RobotsTxt | None) -> str:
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


def _agreement(sent: Sent, robots: RobotsTxt, token: str) -> tuple[bool, bool, bool]:
    rules = robots.for_agent(token)
    verdict = rules.explain(sent.url)
    is_same_verdict = verdict.allowed == (sent.would_refuse is None)
    return verdict.line == sent.line, is_same_verdict, rules.pace.gap(sent.time) <= sent.delay
