"""A `/.well-known/tdmrep.json` file: where a site reserves text and data mining (W3C TDMRep)."""

import json
from typing import Any

from .matcher import Matcher, place_of
from .records import MAX_SIZE, as_text, read_lines
from .robotstxt import NO_RULE, Verdict
from .urls import path_of, without_dot_segments

TDMREP_PATH = "/.well-known/tdmrep.json"

# A location, and whether it is reserved. Any value but 0 and 1 leaves that unset.
_Rule = tuple[str, bool | None]
_NO_MATCH: _Rule = ("", None)
_RESERVED = {"0": False, "1": True, "0.0": False, "1.0": True}


class TdmRep:
    """A tdmrep.json file. No content makes it raise.

    One that cannot be read reserves nothing, and `problem` says why.
    """

    __slots__ = ("_matcher", "_rules", "problem")

    def __init__(self, body: bytes | str) -> None:
        self.problem: str | None = None
        try:
            self._rules = _read_rules(body)
        except ValueError as error:
            self._rules, self.problem = [], str(error)
        self._matcher = Matcher([location for location, _ in self._rules], first_wins=True)

    @property
    def rules(self) -> list[tuple[str, bool]]:
        """Each location that the file speaks of, in order, and whether it is reserved."""
        return [(location, said) for location, said in self._rules if said is not None]

    @property
    def size(self) -> int:
        """Roughly the bytes that this object takes."""
        return sum(2 * len(location) + 200 for location, _ in self._rules)

    def reserves(self, url: str) -> bool | None:
        """Tell whether a URL, or a bare path, is reserved: None when the file does not say."""
        return self._deciding_rule(url)[1]

    def explain(self, url: str) -> Verdict:
        location, reserved = self._deciding_rule(url)
        if reserved is None:
            return NO_RULE
        return Verdict(not reserved, f"tdm-reservation: {reserved:d} for {location} in tdmrep.json")

    def _deciding_rule(self, url: str) -> _Rule:
        path = path_of(url)
        rule = self._first_match(path)
        if "/." in path and not rule[1]:
            return self._first_match(without_dot_segments(path))
        return rule

    def _first_match(self, path: str) -> _Rule:
        rank = self._matcher.best(path)
        return self._rules[place_of(rank)] if rank else _NO_MATCH


def _read_rules(body: bytes | str) -> list[_Rule]:
    if len(body) > MAX_SIZE:
        raise ValueError(f"it is larger than {MAX_SIZE >> 20} MiB")
    text = as_text(b"\n".join(read_lines(body)))
    try:
        # Numbers stay text, so that 1 and "1" are the same.
        entries = json.loads(text, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    # People leave the brackets off a single rule.
    entries = entries if isinstance(entries, list) else [entries]
    rules = [rule for entry in entries if (rule := _read_rule(entry))]
    if entries and all(reserved is None for _, reserved in rules):
        raise ValueError("it has no rule with a location and a tdm-reservation of 0 or 1")
    return rules


def _read_rule(entry: Any) -> _Rule | None:
    if not isinstance(entry, dict) or not isinstance(location := entry.get("location"), str):
        return None
    value = entry.get("tdm-reservation")
    return location.strip().replace("\n", "%0A"), _RESERVED.get(value) if isinstance(
        value, str
    ) else None
