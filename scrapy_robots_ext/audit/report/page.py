"""The report as one HTML page, for a site's owner who is no programmer."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...formats.pace import NO_PACE, Pace
from ...formats.robotstxt import merged_group
from ...formats.text import count, printable
from . import words
from .chart import HEIGHT, lay_out
from .findings import ReportScope, SiteSummary
from .pauses import KeptPauses
from .review import Review
from .urls import as_people_write, without_values
from .versions import RobotsVersion

# Without --host. More would make a page that cannot be mailed.
_SITES_LISTED = 1000
_SITES_SHOWN = 20
_LONGEST_TEXT = 400


def render(review: Review) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_as_plain_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number="{:,}".format,
        counted=count,
        day=words.day,
        duration=words.duration,
        every=words.every,
        hours=words.hours,
        limit=words.limit,
        listed=words.listed,
        readable=as_people_write,
        without_values=without_values,
        moment=words.moment,
        rate=words.rate,
        times=words.times,
        what_was_wrong=words.what_was_wrong,
    )
    host = review.scope.host
    tokens = [token for site in review.sites for token in site.tokens]
    return templates.get_template("page.html").render(
        review=review,
        host=host,
        sites=review.sites[:_SITES_LISTED]
        or ([SiteSummary(host, KeptPauses(0, 0))] if host else []),
        sites_shown=_SITES_SHOWN,
        period=words.period(review.scope),
        span=words.span,
        crawler=_crawler(tokens or [start.token for start in review.starts.values()]),
        named=_named,
        crawler_of=_crawler,
        lay_out=lay_out,
        chart_height=HEIGHT,
        rule_states=rule_states,
        version=metadata.version("scrapy-robots-ext"),
    )


def _named(tokens: Iterable[str]) -> list[str]:
    """Leave out a browser's token: it names no crawler, and a rule for it would hit others."""
    return [token for token in dict.fromkeys(tokens) if token.lower() not in ("", "mozilla")]


def _crawler(tokens: Iterable[str]) -> str:
    """Return the words after "our", such as "crawler MyBot"."""
    names = [name[:60] for name in _named(tokens)]
    shown = [*names[:3], "others"] if len(names) > 3 else names
    return f"crawler{'s' * (len(names) > 1)} {words.listed(shown)}".rstrip()


def _as_plain_text(value: Any) -> Any:
    """Escaping stops markup, but not passwords, control characters or text without end."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    text = printable(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


@dataclass
class RulesState:
    """An origin's rules for our crawler. Files that differ only in other lines count as one."""

    version: RobotsVersion
    lines: list[str]
    # For the first of our product tokens.
    pace: Pace
    is_change: bool = False
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def rule_states(site: SiteSummary, scope: ReportScope) -> dict[str, list[RulesState]]:
    """Return, for each origin, the rule_states that were read or used in the period."""
    by_origin: dict[str, list[RulesState]] = defaultdict(list)
    for version in site.versions:
        if version.is_used or version.last_read >= scope.since:
            known, new = by_origin[version.origin], _rules_state(version, list(site.tokens))
            if known and _what_matters(known[-1]) == _what_matters(new):
                continue
            if known and version.robots and known[-1].version.robots:
                new.is_change = True
                new.added = _without(new.lines, known[-1].lines)
                new.removed = _without(known[-1].lines, new.lines)
            known.append(new)
    return by_origin


def _rules_state(version: RobotsVersion, tokens: list[str]) -> RulesState:
    robots = version.robots
    if robots is None:
        return RulesState(version, [], NO_PACE)
    groups = [merged_group(robots.records, token) for token in tokens]
    records = sorted({record for group in groups for part in group for record in part})
    lines = [f"{name}: {value}" for _, name, value in records]
    return RulesState(version, lines, robots.for_agent(tokens[0]).pace if tokens else NO_PACE)


def _what_matters(state: RulesState) -> tuple[object, ...]:
    return state.version.outcome, state.version.robots is None, state.lines


def _without(lines: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [line for line in lines if line not in unwanted]
