"""AI-use signals: what a site says about each use of its content."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .matcher import Matcher, line_of
from .records import CONTENT_SIGNAL, CONTENT_USAGE, Record

USAGE_FIELDS = (CONTENT_SIGNAL, CONTENT_USAGE)
USES = ("search", "ai-input", "ai-train")
# The uses that a reservation of text and data mining speaks of.
TDM_USES = ("ai-input", "ai-train")

# For each use: True for yes, False for no, None when nothing is said.
Usage = dict[str, bool | None]
NOTHING_SAID: Usage = dict.fromkeys(USES)

# The labels that speak of each use, the most specific first. `ai-use`, `train-genai`,
# `bots` and `all` come from aipref drafts that sites have already published under.
_LABELS = {
    "search": (("search",), ("bots", "all")),
    "ai-input": (("ai-input", "ai-use"), ("bots", "all")),
    "ai-train": (("ai-train", "train-ai", "train-genai"), ("bots", "all")),
}
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class Statement(NamedTuple):
    record: Record
    usage: Usage


def read_preferences(text: str) -> Usage:
    """Read `search=yes, ai-train=no` or `train-ai=n`, leaving out uses it says nothing of."""
    said = {}
    for member in text.lower().split(","):
        label, _, answer = member.partition(";")[0].partition("=")
        said[label.strip()] = _ANSWERS.get(answer.strip())
    usage: Usage = {}
    for use, levels in _LABELS.items():
        for labels in levels:
            if answers := [said[label] for label in labels if said.get(label) is not None]:
                usage[use] = all(answers)
                break
    return usage


def combine(usages: Iterable[Usage]) -> Usage:
    """Give one answer for each use. Any no outweighs a yes."""
    combined = NOTHING_SAID.copy()
    for usage in usages:
        for use, answer in usage.items():
            if answer is not None and combined[use] is not False:
                combined[use] = answer
    return combined


class UsageRules:
    """The Content-Signal and Content-Usage lines that bind one agent."""

    def __init__(self, records: Iterable[Record]) -> None:
        # The longest path wins within each field; the two fields speak independently.
        fields: dict[str, dict[str, list[Statement]]] = {}
        for record in records:
            path, preferences = split_path(record[2])
            statements = fields.setdefault(record[1], {}).setdefault(path, [])
            usage = read_preferences(preferences)
            if all(usage != known.usage for known in statements):
                statements.append(Statement(record, usage))
        self._matchers = [
            Matcher([(found[0].record[0], field, path) for path, found in paths.items()])
            for field, paths in fields.items()
        ]
        self._by_line = {
            found[0].record[0]: found for paths in fields.values() for found in paths.values()
        }

    def statements(self, path: str) -> Iterator[Statement]:
        for matcher in self._matchers:
            if rank := matcher.best(path):
                yield from self._by_line[line_of(rank)]


def split_path(value: str) -> tuple[str, str]:
    """Split a line's value into its path, `/` when it has none, and its preferences."""
    if not value.startswith("/"):
        return "/", value
    path, *preferences = value.split(None, 1)
    return path, "".join(preferences)
