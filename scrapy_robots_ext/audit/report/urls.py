"""Makes a URL fit to be shown to others: it may hold a key, a password or a session."""

import re
from urllib.parse import unquote

_HIDDEN = "…"
_ORIGIN = re.compile(r"\w+://[^/?#]*")
# Also where they are escaped, as in a URL within a URL, or where a `?` was forgotten.
_QUERY_START = re.compile(r"[?&]|%3F|%2[36]|(?<=/)(?=[^/;?&]*(?:=|%3D))", re.IGNORECASE)
# The second is how ASP.NET puts a session in the path.
_PATH_PARAMETERS = re.compile(r"(;|%3B)([^/]*)|(?<=/)\([A-Z]\([^/]*", re.IGNORECASE)
_SEPARATOR = re.compile(r"([&;])")
_NAME = re.compile(r"(?:[\w.\[\]-]|%5[BD]){1,40}=(?!=*$)", re.IGNORECASE)
_may_have_values = re.compile(r"[?&;=#(%]").search
_SECRET_VALUE = re.compile(
    r"((?:key|token|pass|pwd|secret|sess|sid|auth|sig|jwt|code|credential)[\w.-]{0,40}=)[^&;]*",
    re.IGNORECASE,
)
_NOT_ASCII = re.compile(r"(?:%[89A-F][0-9A-F])+", re.IGNORECASE)
_PUNYCODE = re.compile(r"\bxn--([a-z0-9-]{1,59})")


def without_values(url: str, rule: str | None = None) -> str:
    """Drop the fragment, and hide all of each parameter's value that the rule does not quote."""
    if not _may_have_values(url):
        return url
    url = url.partition("#")[0]
    origin = _ORIGIN.match(url)
    path_at = origin.end() if origin else 0
    query = _QUERY_START.search(url, path_at)
    path_end, query_at = query.span() if query else (len(url), len(url))
    # The first part is the rule's path.
    quoted = [part for part in re.split(r"[*$?&;]", rule or "")[1:] if len(part) > 1]

    def in_path(found: re.Match[str]) -> str:
        return found[1] + _hide_all(found[2], quoted) if found[1] else _HIDDEN

    path = _PATH_PARAMETERS.sub(in_path, url[path_at:path_end])
    return url[:path_at] + path + url[path_end:query_at] + _hide_all(url[query_at:], quoted)


def without_secrets(url: str) -> str:
    """For the user's own programs: hide only values whose names suggest a secret."""
    return _SECRET_VALUE.sub(rf"\1{_HIDDEN}", url.partition("#")[0]) if "=" in url else url


def as_people_write(url: str) -> str:
    """Undo the ASCII spelling of international hostnames and paths."""
    url = _PUNYCODE.sub(_unicode_label, url)
    return _NOT_ASCII.sub(
        lambda run: run[0] if "\ufffd" in (text := unquote(run[0])) else text, url
    )


def _hide_all(parameters: str, quoted: list[str]) -> str:
    parts = _SEPARATOR.split(parameters)
    parts[::2] = [_hide(parameter, quoted) for parameter in parts[::2]]
    return "".join(parts)


def _hide(parameter: str, quoted: list[str]) -> str:
    """One without a name, such as `?c2VjcmV0==`, is all value."""
    name = _NAME.match(parameter)
    value_at = name.end() if name else 0
    start = end = value_at
    for text in quoted:
        if (at := parameter.find(text)) >= 0 and at + len(text) > end:
            start, end = max(at, value_at), at + len(text)
    before, after = _HIDDEN * (start > value_at), _HIDDEN * (end < len(parameter))
    return parameter[:value_at] + before + parameter[start:end] + after


def _unicode_label(found: re.Match[str]) -> str:
    try:
        return found[1].encode().decode("punycode")
    except UnicodeError:
        return found[0]
