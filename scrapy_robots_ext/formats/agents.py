"""Product tokens, and which records of a robots.txt bind each (RFC 9309 2.2.1)."""

import re
from functools import lru_cache

from .records import ALLOW, CODES, DISALLOW, SITEMAP, USER_AGENT, Record, Records

_NAME = r"[^\s/;(),]"
_FIRST_NAME = re.compile(rf"\s*({_NAME}*)")
_COMPATIBLE = re.compile(rf"compatible[;,] *(?!MSIE|Konqueror)({_NAME}+)", re.IGNORECASE)
_ROBOT_PRODUCT = re.compile(r"[\s(;]([\w.-]*(?:bot|crawler|spider)[\w.-]{0,40})/", re.IGNORECASE)
_LISTED = re.compile(r"(?:[^,(]++|\([^)]*+)++")
_BROWSER = "mozilla"
# Where a site's text is cut before we look for a product token in it.
_LONGEST = 300


# These patterns run over the records' field codes, one byte for each record.
_AGENT = CODES[USER_AGENT]
_RULE = bytes([CODES[ALLOW], CODES[DISALLOW]])
_rest_of_group = re.compile(b"[^%b]*+[^%c]*+" % (_RULE, _AGENT)).match
_RULES_OR_OTHER = re.compile(b"([%b]++)|[^%c%c]" % (_RULE, _AGENT, CODES[SITEMAP]))


@lru_cache(maxsize=256)
def product_token(user_agent: str) -> str:
    """Return the crawler's own name, looking past a browser's `Mozilla/5.0` prefix."""
    token: str = _FIRST_NAME.findall(user_agent)[0]
    if token.lower() == _BROWSER:
        robot = _COMPATIBLE.search(user_agent) or _ROBOT_PRODUCT.search(user_agent)
        if robot:
            return robot[1]
    return token


def listed_agents(line_value: str) -> list[str]:
    """Split the value of a User-agent line at the commas outside brackets."""
    return [agent for found in _LISTED.findall(line_value) if (agent := found.strip(" \t\"'"))]


def names(line_value: str, token: str) -> bool:
    """Tell whether the value of a User-agent line names this lower-case token."""
    value = line_value.lower()
    return bool(token) and any(_is_name(agent, token) for agent in listed_agents(value))


def _is_name(agent: str, token: str) -> bool:
    if _FIRST_NAME.findall(agent[:20])[0] == _BROWSER:
        # A whole User-Agent string, pasted from the server's log.
        return product_token(agent[:_LONGEST]) == token
    following = agent[len(token) : len(token) + 1]
    return agent.startswith(token) and not following.isalnum() and following not in ("_", "-")


def names_everyone(line_value: str) -> bool:
    return line_value == "*" or any(
        agent[:2].rstrip() == "*" for agent in listed_agents(line_value)
    )


class Group:
    """The groups that name a token, merged. Without one, the `*` groups.

    `agents` has the places of their User-agent records. Rules are many, so they are kept as the
    columns that a `Matcher` takes: `patterns`, `places` and `allows`.
    """

    __slots__ = ("agents", "allows", "others", "patterns", "places")

    def __init__(self, records: Records, token: str) -> None:
        codes, values = records.codes, records.values()
        self.agents = _agent_places(codes, values, token.lower())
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


def _agent_places(codes: bytes, values: list[str], token: str) -> list[int]:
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
