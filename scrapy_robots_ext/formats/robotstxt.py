"""A robots.txt file, and the rules that it gives one agent (RFC 9309)."""

from typing import NamedTuple

from .agents import Group, product_token
from .matcher import IS_ALLOW, Matcher, place_of
from .pace import NO_PACE, RequestRate, Window, read_pace
from .records import ALLOW, MAX_SIZE, SITEMAP, Record, Records, read_lines
from .text import printable
from .urls import END, path_as_written, path_of, without_dot_segments
from .usage import NOTHING_SAID, USAGE_FIELDS, Usage, UsageRules, read_reuse

_ROBOTS_PATH = "/robots.txt" + END
_AGENTS_KEPT = 32


class Verdict(NamedTuple):
    """Whether a URL is allowed, with the deciding rule and its line if there is one."""

    allowed: bool
    rule: str | None = None
    line: int | None = None

    def __bool__(self) -> bool:
        return self.allowed

    def __str__(self) -> str:
        rule = printable(self.rule[:200]) if self.rule else "no rule"
        return f"{rule} (line {self.line})" if self.line else rule


NO_RULE = Verdict(True)


def is_robots_txt(url: str) -> bool:
    return url.endswith("/robots.txt") and path_of(url) == _ROBOTS_PATH


class AgentRules:
    """What a robots.txt asks of one agent. Get it from `RobotsTxt.for_agent`."""

    __slots__ = ("_matcher", "_records", "_usage", "_verdicts", "pace", "reuse")

    def __init__(self, records: Records, group: Group) -> None:
        self._records = records
        self._matcher = Matcher(group.patterns, group.places, group.allows)
        self._verdicts: dict[int, Verdict] = {}
        self.pace = read_pace(group.others) if group.others else NO_PACE
        usage = group.others and [each for each in group.others if each[1] in USAGE_FIELDS]
        self._usage = UsageRules(usage) if usage else None
        self.reuse = read_reuse(",".join(value for _, _, value in usage)) if usage else None

    @property
    def crawl_delay(self) -> float | None:
        return self.pace.crawl_delay

    @property
    def request_rates(self) -> tuple[RequestRate, ...]:
        return self.pace.request_rates

    @property
    def visit_times(self) -> tuple[Window, ...]:
        return self.pace.visit_times

    def allows(self, url: str) -> bool:
        """Tell whether a URL, or a bare path, may be fetched."""
        rank = self._deciding_rank(url)
        return not rank or rank & IS_ALLOW != 0

    def explain(self, url: str) -> Verdict:
        rank = self._deciding_rank(url)
        if not rank:
            return NO_RULE
        if rank not in self._verdicts:
            line, field, pattern = self._records[place_of(rank)]
            self._verdicts[rank] = Verdict(field is ALLOW, f"{field}: {pattern}", line)
        return self._verdicts[rank]

    def usage(self, url: str = "/") -> Usage:
        """Return True, False or None (nothing said) for each use of the URL's content."""
        if not self._usage:
            return NOTHING_SAID.copy()
        return self._usage.usage(path_of(url))

    def explain_use(self, url: str, use: str) -> Verdict:
        """Return the line that reserves this use of the URL, or a verdict that allows it."""
        if self._usage:
            for (line, field, value), _, usage in self._usage.statements(path_of(url), use):
                if usage.get(use) is False:
                    return Verdict(False, f"{field}: {value}", line)
        return NO_RULE

    def _deciding_rank(self, url: str) -> int:
        path = path_of(url)
        if path == _ROBOTS_PATH:
            return 0
        rank = self._matcher.best(path)
        if self._matcher.has_stray_percent:
            # `/*%` is about escapes themselves, and the one spelling has lost some.
            rank = max(rank, self._matcher.best(path_as_written(url) + END))
        if "/." in path and (not rank or rank & IS_ALLOW):
            # `/open/../private` reaches `/private`, so both spellings must be allowed.
            return self._matcher.best(without_dot_segments(path))
        return rank


class RobotsTxt:
    """A robots.txt file. No content makes it raise.

    Only its records are kept. Rules are built for the agents that are asked for.
    """

    __slots__ = ("_agents", "records", "truncated")

    def __init__(self, body: bytes | str) -> None:
        self.records = Records(read_lines(body))
        self.truncated = len(body) > MAX_SIZE
        self._agents: dict[str, AgentRules] = {}

    @property
    def sitemaps(self) -> list[str]:
        """The values of the Sitemap lines, in file order, without repeats."""
        values = (value for _, field, value in self.records if field is SITEMAP and value)
        return list(dict.fromkeys(values))

    def for_agent(self, agent: str) -> AgentRules:
        """Return the rules for a product token or a whole User-Agent string."""
        # A crawl asks by token, which needs no parsing.
        rules = self._agents.get(agent) or self._agents.get(token := product_token(agent))
        if rules is None:
            if len(self._agents) >= _AGENTS_KEPT:
                self._agents.clear()
            group = Group(self.records, token)
            rules = self._agents[token] = AgentRules(self.records, group)
        return rules


class GroupLines(NamedTuple):
    """The records that bind one agent, by kind."""

    agents: list[Record]
    rules: list[Record]
    others: list[Record]


def merged_group(records: Records, token: str) -> GroupLines:
    """Return the lines that bind a product token, for showing them."""
    group = Group(records, token)
    agents, rules = ([records[at] for at in places] for places in (group.agents, group.places))
    return GroupLines(agents, rules, group.others)
