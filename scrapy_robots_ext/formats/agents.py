"""Product tokens, and whether a User-agent line names one (RFC 9309 2.2.1)."""

import re
from functools import lru_cache

_NAME = r"[^\s/;(),]"
_FIRST_NAME = re.compile(rf"\s*({_NAME}*)")
_COMPATIBLE = re.compile(rf"compatible[;,] *(?!MSIE|Konqueror)({_NAME}+)", re.IGNORECASE)
_ROBOT_PRODUCT = re.compile(r"[\s(;]([\w.-]*(?:bot|crawler|spider)[\w.-]{0,40})/", re.IGNORECASE)
_BROWSER = "mozilla"


@lru_cache(maxsize=256)
def product_token(user_agent: str) -> str:
    """Return the crawler's own name, looking past a browser's `Mozilla/5.0` prefix."""
    token: str = _FIRST_NAME.findall(user_agent)[0]
    if token.lower() == _BROWSER:
        robot = _COMPATIBLE.search(user_agent) or _ROBOT_PRODUCT.search(user_agent)
        if robot:
            return robot[1]
    return token


def names(line_value: str, token: str) -> bool:
    """Tell whether the value of a User-agent line names this lower-case token."""
    value = line_value.lower()
    if not token or not value.startswith(token):
        return False
    following = value[len(token) : len(token) + 1]
    if following.isalnum() or following in ("_", "-"):
        return False
    return token != _BROWSER or product_token(value[:300]) == _BROWSER


def names_everyone(line_value: str) -> bool:
    return line_value[:2].rstrip() == "*"
