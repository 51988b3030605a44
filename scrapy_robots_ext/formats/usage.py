"""AI-use signals: what a site says about each use of its content."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .matcher import Matcher, place_of
from .records import CONTENT_SIGNAL, CONTENT_USAGE, Record

USAGE_FIELDS = (CONTENT_SIGNAL, CONTENT_USAGE)
USES = ("search", "ai-input", "ai-train")
# The uses that a reservation of text and data mining speaks of.
TDM_USES = ("ai-input", "ai-train")

# For each use: True for yes, False for no, None when nothing is said.
Usage = dict[str, bool | None]
NOTHING_SAID: Usage = dict.fromkeys(USES)

# The labels of Content-Signal, and of every aipref draft that sites have published under.
_EVERY_USE = ("all", "bots", "tdm")
# For each use: its own labels, which outrank those of every use, and the labels of a part of it.
_LABELS = {
    "search": (("search",), ()),
    "ai-input": (("ai-input", "ai-use", "inference"), ("ai-output",)),
    "ai-train": (("ai-train", "train-ai", "ai"), ("train-genai", "genai")),
}
_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}
_REUSE = re.compile(r"(?:^|[\s,])use\s*=\s*(immediate|reference|full)\b", re.IGNORECASE)


class Statement(NamedTuple):
    """One Content-Signal or Content-Usage line, parsed."""

    record: Record
    path: str
    usage: Usage


def read_preferences(text: str) -> Usage:
    """Read `search=yes, ai-train=no` or `train-ai=n`, leaving out uses it says nothing of."""
    by_label = {}
    for member in text.lower().split(","):
        label, _, value = member.partition(";")[0].partition("=")
        by_label[label.strip()] = _YES_OR_NO.get(value.strip())

    def values(labels: tuple[str, ...]) -> list[bool]:
        return [value for label in labels if (value := by_label.get(label)) is not None]

    usage: Usage = {}
    for use, (own, parts) in _LABELS.items():
        # We cannot tell which part of a use a crawl is for, so a no to any part counts.
        if found := (values(own) or values(_EVERY_USE)) + values(parts):
            usage[use] = all(found)
    return usage


def read_reuse(text: str) -> str | None:
    """Read Content-Signal's `use=reference`: how much of the content may be kept and shown."""
    found = _REUSE.search(text)
    return found[1].lower() if found else None


def combine(usages: Iterable[Usage]) -> Usage:
    """Merge what several sources say of each use. Any no outweighs a yes."""
    combined = NOTHING_SAID.copy()
    for usage in usages:
        for use, value in usage.items():
            if value is not None and combined[use] is not False:
                combined[use] = value
    return combined


class UsageRules:
    """The Content-Signal and Content-Usage lines that bind one agent."""

    def __init__(self, records: Iterable[Record]) -> None:
        # The longest path wins within each field; the two fields speak independently.
        fields: dict[str, list[Statement]] = {}
        for record in records:
            path, preferences = split_path(record[2])
            statement = Statement(record, path, read_preferences(preferences))
            fields.setdefault(record[1], []).append(statement)
        self._indexes = {use: [_index(found, use) for found in fields.values()] for use in USES}

    def statements(self, path: str, use: str) -> Iterator[Statement]:
        """Yield the line of each field that decides this use of a path from `path_of`."""
        for matcher, statements in self._indexes.get(use, ()):
            if rank := matcher.best(path):
                yield statements[place_of(rank)]

    def usage(self, path: str) -> Usage:
        return combine(
            {use: each.usage.get(use)} for use in USES for each in self.statements(path, use)
        )


def _index(statements: list[Statement], use: str) -> tuple[Matcher, list[Statement]]:
    # Of paths that are equally long the first wins, so a no goes first and silence last.
    ordered = sorted(statements, key=lambda each: (False, True, None).index(each.usage.get(use)))
    return Matcher([each.path for each in ordered]), ordered


def split_path(value: str) -> tuple[str, str]:
    """Split a line's value into its path, `/` when it has none, and its preferences."""
    if not value.startswith("/"):
        return "/", value
    path, *preferences = value.split(None, 1)
    return path, "".join(preferences)
