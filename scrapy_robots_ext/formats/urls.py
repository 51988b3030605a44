"""Origins, and the one percent-encoding in which rules and URLs are compared."""

import re
import string
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urljoin

# Ends every path and stands for a rule's `$`. No encoded path holds it elsewhere.
END = "\n"

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
# Reserved characters differ from their escapes, but for `[`, `]` and `'`: Scrapy and browsers
# escape those on the way out, and a rule that is typed with them must still match.
_RESERVED = ":/?@!&()+,;="
_LITERAL = rf"A-Za-z0-9\-._~{_RESERVED}"
_PATTERN_BYTES = f"{''.join(_UNRESERVED)}{_RESERVED}*$".encode()
_AUTHORITY = r"[A-Za-z][A-Za-z0-9+.\-]*+://[^/?#]*+"

_encoded_url = re.compile(f"(?:{_AUTHORITY})?+(/[{_LITERAL}]*+)").fullmatch
_AROUND_PATH = re.compile(f"^{_AUTHORITY}|#.*", re.DOTALL)
_TO_ENCODE = re.compile(f"%[0-9A-Fa-f]{{2}}|[^{_LITERAL}%*$]")
_web_authority = re.compile(r"(https?)://([^/?#]*)", re.IGNORECASE).match
_DEFAULT_PORTS = {"http": "80", "https": "443"}


class Origin(NamedTuple):
    """The scheme, host and port that one robots.txt governs."""

    url: str
    host: str


def origin_of(url: str) -> Origin | None:
    """Return the normalised origin, or None when the URL is not http(s)."""
    found = _web_authority(url)
    return _origin(found[1], found[2]) if found else None


@lru_cache(maxsize=4096)
def _origin(scheme: str, authority: str) -> Origin | None:
    scheme = scheme.lower()
    address = authority.rpartition("@")[2]
    host, colon, port = address.rpartition(":")
    if not colon or "]" in port:
        host, port = address, ""
    host = normal_host(host)
    if not host:
        return None
    port = "" if port.lstrip("0") == _DEFAULT_PORTS[scheme] else port
    name = f"[{host}]" if ":" in host else host
    return Origin(f"{scheme}://{name}:{port}" if port else f"{scheme}://{name}", host)


def normal_host(host: str) -> str:
    host = host.strip("[]").rstrip(".").lower()
    if not host.isascii():
        # A name that IDNA rejects cannot be requested either, so any spelling will do.
        with suppress(UnicodeError):
            return host.encode("idna").decode()
    return host


def resolve(base: str, reference: str) -> str | None:
    """Return the absolute URL, or None when the reference is not one at all."""
    if reference.startswith(("https://", "http://")):
        return reference
    try:
        return urljoin(base, reference)
    except ValueError:
        return None


def path_of(url: str) -> str:
    """Return the path and query of a URL or bare path, ready to be matched."""
    found = _encoded_url(url)
    if found:
        return found[1] + END
    path = encode(_AROUND_PATH.sub("", url)).replace("*", "%2A").replace("$", "%24")
    return path + END if path.startswith("/") else f"/{path}{END}"


def is_encoded(text: str) -> bool:
    """Tell, far faster than `encode`, that it would change nothing."""
    return text.isascii() and not text.encode().translate(None, _PATTERN_BYTES)


def encode(text: str) -> str:
    """Apply RFC 9309 2.2.2, leaving `*` and `$` to the caller."""
    return _TO_ENCODE.sub(_encode_one, text)


def _encode_one(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == "%":
        char = chr(int(text[1:], 16))
        return char if char in _UNRESERVED else text.upper()
    is_raw_byte = "\udc80" <= text <= "\udcff"
    return quote(text, errors="surrogateescape" if is_raw_byte else "replace")


def without_dot_segments(path: str) -> str:
    """Return the matchable path as a server resolves it (RFC 3986 5.2.4)."""
    folders, mark, query = path.removesuffix(END).partition("?")
    kept: list[str] = []
    for segment in folders.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if folders.endswith(("/.", "/..")):
        kept.append("")
    return f"/{'/'.join(kept)}{mark}{query}{END}"
