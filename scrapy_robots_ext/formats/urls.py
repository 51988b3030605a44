"""Origins, and the part of a URL that rules are matched against."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urljoin

from w3lib.url import safe_url_string

from .escapes import PLAIN, encode, unescape_separators

# Ends every path and stands for a rule's `$`. No encoded path holds it elsewhere.
END = "\n"

_AUTHORITY = r"[A-Za-z][A-Za-z0-9+.\-]*+://[^/?#]*+"

_encoded_url = re.compile(f"(?:{_AUTHORITY})?+(/[{re.escape(PLAIN)}]*+)").fullmatch
_AROUND_PATH = re.compile(f"^{_AUTHORITY}|#.*", re.DOTALL)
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
    """Return the name that Scrapy connects to for this host."""
    host = host.strip("[]")
    if not host.isascii() or "%" in host:
        # Requests are spelt by w3lib, whose versions differ on `straße.example`. A name that it
        # rejects cannot be requested either, so any spelling will do.
        with suppress(ValueError):
            host = safe_url_string(f"http://{host}/").removeprefix("http://").removesuffix("/")
    return host.rstrip(".").lower()


def bare(host: str) -> str:
    """Return the name that a host shares with its `www.` twin."""
    return host.removeprefix("www.")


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
    return unescape_separators(encode(path_as_written(url))) + END


def is_same_resource(url: str, other: str) -> bool:
    """Tell whether two URLs differ only in spelling, or in their fragments."""
    return origin_of(url) == origin_of(other) and path_of(url) == path_of(other)


def path_as_written(url: str) -> str:
    """Return the path and query with their escapes left as they are."""
    path = _AROUND_PATH.sub("", url).replace("*", "%2A").replace("$", "%24").replace(END, "%0A")
    return path if path.startswith("/") else f"/{path}"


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
