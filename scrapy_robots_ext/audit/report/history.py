"""The rules that a site gave our crawler, and how they changed."""

from collections import defaultdict
from dataclasses import dataclass, field

from ...formats.pace import NO_PACE, Pace
from ...formats.robotstxt import merged_group
from ..review.files import Version
from ..review.findings import SiteSummary
from ..review.scope import Scope


@dataclass
class Edition:
    """One state of an origin's rules. Files that differ only in what does not bind us are one."""

    version: Version
    lines: list[str]
    # For the first of our product tokens.
    pace: Pace
    is_change: bool = False
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def editions(site: SiteSummary, scope: Scope) -> dict[str, list[Edition]]:
    """Return, for each origin, the editions that were read or used in the period."""
    by_origin: dict[str, list[Edition]] = defaultdict(list)
    for version in site.versions:
        if version.is_used or version.last_read >= scope.since:
            known, new = by_origin[version.origin], _edition(version, list(site.tokens))
            if known and _substance(known[-1]) == _substance(new):
                continue
            if known and version.robots and known[-1].version.robots:
                new.is_change = True
                new.added = _without(new.lines, known[-1].lines)
                new.removed = _without(known[-1].lines, new.lines)
            known.append(new)
    return by_origin


def _edition(version: Version, tokens: list[str]) -> Edition:
    robots = version.robots
    if robots is None:
        return Edition(version, [], NO_PACE)
    groups = [merged_group(robots.records, token) for token in tokens]
    records = sorted({record for group in groups for part in group for record in part})
    lines = [f"{name}: {value}" for _, name, value in records]
    return Edition(version, lines, robots.for_agent(tokens[0]).pace if tokens else NO_PACE)


def _substance(edition: Edition) -> tuple[object, ...]:
    return edition.version.outcome, edition.version.robots is None, edition.lines


def _without(lines: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [line for line in lines if line not in unwanted]
