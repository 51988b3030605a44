"""The one spelling in which rules and URLs are compared (RFC 9309 2.2.2).

A character equals its escape wherever a server reads the two alike. So they differ only where
the character is a separator: `/` and `?` in the path; `&`, `+` and a name's `=` in the query.
"""

import re
import string
from functools import lru_cache
from urllib.parse import quote

_NEVER_SEPARATORS = frozenset(string.ascii_letters + string.digits + "-._~:@!(),;")
# All other characters are spelt as escapes, but for a pattern's `*` and `$`.
PLAIN = "".join(sorted(_NEVER_SEPARATORS)) + "/?&+="

_PLAIN_BYTES = PLAIN.encode()
# Most escapes are of bytes outside ASCII, in upper case, and stay as they are.
_TO_ENCODE = re.compile(f"[^{re.escape(PLAIN)}*$](?:(?<!%)|(?![89A-F][0-9A-F])[0-9A-Fa-f]{{2}})")
_STAR_OR_SEPARATOR = re.compile(r"\*|%(?:2[6BF]|3[DF])")
_VALUE = re.compile("=[^&]*+")

has_stray_percent = re.compile("%(?![0-9A-F]{2})").search


def special_bytes(patterns: list[str]) -> list[bytes]:
    """Return the bytes of each one-line pattern that are not PLAIN: for most, none."""
    text = "\n".join(patterns).encode("utf-8", "surrogatepass")
    return text.translate(None, _PLAIN_BYTES).split(b"\n")


def encode(text: str) -> str:
    """Respell all but the separators, leaving `*` and `$` to the caller."""
    return _TO_ENCODE.sub(_encode_one, text)


def _encode_one(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == "%":
        char = chr(int(text[1:], 16))
        return char if char in _NEVER_SEPARATORS else text.upper()
    is_raw_byte = "\udc80" <= text <= "\udcff"
    return quote(text, errors="surrogateescape" if is_raw_byte else "replace")


def unescape_separators(encoded: str) -> str:
    """Unescape separators where they separate nothing, in a text that starts in the path."""
    if "%" not in encoded:
        return encoded
    path, mark, query = encoded.partition("?")
    if "%3D" in query:
        query = _VALUE.sub(lambda value: value[0].replace("%3D", "="), query)
    path = path.replace("%26", "&").replace("%2B", "+").replace("%3D", "=")
    return path + mark + query.replace("%2F", "/").replace("%3F", "?")


def encode_pattern(pattern: str) -> str:
    """Encode a pattern. Separators after its first star are left to `end_of_escaped`."""
    head, star, rest = encode(pattern).partition("*")
    return unescape_separators(head) + star + rest


def longest_fixed_part(pattern: str) -> str:
    """Return the longest text that every match of an encoded pattern holds."""
    parts: list[str] = _STAR_OR_SEPARATOR.split(pattern) if "%" in pattern else pattern.split("*")
    return max(parts, key=len)


def end_of_escaped(path: str, part: str, at: int) -> int:
    """Return where an encoded part first ends in a path from `path_of`, from `at` on, or else -1.

    After a star, a part may start in the path, in a query's name or in a value. Its escapes
    mean something else in each.
    """
    if len(part) > len("%00") * len(path):
        return -1
    in_path, in_name, in_value = _spellings(part)
    query = path.find("?") + 1 or len(path)
    in_query = at if at > query else query
    places = [(path[: query - 1 + len(in_path)], in_path, at), (path, in_name, in_query)]
    if "%3D" in part:
        places.append((_path_without_name_ends(path), in_value, in_query))
    first = -1
    for text, spelling, start in places:
        found = text.find(spelling, start)
        if found >= 0 and not 0 <= first < found + len(spelling):
            first = found + len(spelling)
    return first


@lru_cache(maxsize=512)
def _spellings(part: str) -> tuple[str, str, str]:
    return (
        unescape_separators(part),
        unescape_separators(f"?{part}")[1:],
        _without_name_ends(unescape_separators(f"?={part}"))[2:],
    )


def _without_name_ends(text: str) -> str:
    """Blank the `=` after each name in the query, which no escape stands for."""
    path, mark, query = text.partition("?")
    return path + mark + _VALUE.sub(lambda value: f" {value[0][1:]}", query)


# Every rule of a file asks about the same path.
_path_without_name_ends = lru_cache(maxsize=1)(_without_name_ends)
