"""Product tokens, and whether a User-agent line names one (RFC 9309 2.2.1)."""

import re
from functools import lru_cache

_NAME = r"[^\s/;(),]"
_FIRST_NAME = re.compile(rf"\s*({_NAME}*)")
_COMPATIBLE = re.compile(rf"compatible[;,] *(?!MSIE|Konqueror)({_NAME}+)", re.IGNORECASE)
_ROBOT_PRODUCT = re.compile(r"[\s(;]([\w.-]*(?:bot|crawler|spider)[\w.-]{0,40})/", re.IGNORECASE)
_LISTED = re.compile(r"(?:[^,(]++|\([^)]*+)++")
_BROWSER = "mozilla"
# Where a site's text is cut before we look for a product token in it.
_LONGEST = 300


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
