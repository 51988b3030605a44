"""Which records of a robots.txt bind one agent (RFC 9309 2.2.1)."""

import re

from .agents import names, names_everyone
from .records import ALLOW, CODES, DISALLOW, SITEMAP, USER_AGENT, Record, Records

# These patterns run over the records' field codes, one byte for each record.
_AGENT = CODES[USER_AGENT]
_RULE = bytes([CODES[ALLOW], CODES[DISALLOW]])
_rest_of_group = re.compile(b"[^%b]*+[^%c]*+" % (_RULE, _AGENT)).match
_RULES_OR_OTHER = re.compile(b"([%b]++)|[^%c%c]" % (_RULE, _AGENT, CODES[SITEMAP]))


class Group:
    """The groups that name a token, merged. Without one, the `*` groups.

    `agents` has the places of their User-agent records. Rules are many, so they are kept as the
    columns that a `Matcher` takes: `patterns`, `places` and `allows`.
    """

    __slots__ = ("agents", "allows", "others", "patterns", "places")

    def __init__(self, records: Records, token: str) -> None:
        codes, values = records.codes, records.values()
        self.agents = _naming(codes, values, token.lower())
        self.places: list[int] = []
        self.patterns: list[str] = []
        self.allows = bytearray()
        self.others: list[Record] = []
        if codes and codes[0] != _AGENT:
            # Above the first group a rule binds nobody, but a pace or a signal binds everyone.
            above = _RULES_OR_OTHER.finditer(codes.partition(b"%c" % _AGENT)[0])
            self.others += [records[found.start()] for found in above if not found.lastindex]
        end = 0
        for start in self.agents:
            if start < end:
                continue
            rest = _rest_of_group(codes, start)
            assert rest
            end = rest.end()
            for found in _RULES_OR_OTHER.finditer(codes, start, end):
                first, last = found.span()
                if found.lastindex:
                    self.places += range(first, last)
                    self.patterns += map(str.strip, values[first:last])
                    self.allows += codes[first:last]
                else:
                    self.others.append(records.record(first, values[first]))


def _naming(codes: bytes, values: list[str], token: str) -> list[int]:
    """Return the places of the User-agent records that name the token, or else everyone."""
    ours, everyone = [], []
    place = codes.find(_AGENT)
    while place >= 0:
        value = values[place]
        if token in value.lower() and names(value.strip(), token):
            ours.append(place)
        elif "*" in value and names_everyone(value.strip()):
            everyone.append(place)
        place = codes.find(_AGENT, place + 1)
    return ours or everyone
