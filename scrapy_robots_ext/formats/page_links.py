"""Whether a URL is among the links that a page marks `nofollow`."""

import re
from functools import lru_cache
from urllib.parse import unquote

from w3lib.url import canonicalize_url, safe_url_string

from .urls import END, path_of, resolve

# Finds the path's last segment, where neither resolving nor escaping could make it another.
_last_segment = re.compile(
    r"(?:https?://[^/?#\\]++|(?![^/?#]*:|//))(?:[^/?#\\\s]*+/(?=[^?#]))*+([^/?#\\\s]++)/?(?![^?#])"
).match
_CACHE_SIZE, _LONGEST_CACHED = 4096, 300


class _LastSegments(dict[str, str]):
    """Each href's last segment, or "" where only resolving can tell. Pages share most links."""

    def __missing__(self, href: str) -> str:
        found = _last_segment(href)
        name = unquote(found[1]) if found else ""
        name = "" if name.endswith((".", ";")) else name
        if len(self) >= _CACHE_SIZE:
            self.clear()
        if len(href) <= _LONGEST_CACHED:
            self[href] = name
        return name


_last_segments = _LastSegments()


class NofollowLinks:
    """The URLs that a page links to only with `rel="nofollow"`. Links are given as (href, rel).

    Comparing URLs in canonical form costs about half as much as scheduling a request. So links
    are put in buckets by their last segment, and only a bucket that is asked about is compared.
    """

    def __init__(self, links: list[tuple[str, str | None]], base: str, encoding: str) -> None:
        self._base = base
        self._encoding = encoding
        self._canonical_buckets: dict[str, dict[str | None, bool]] = {}
        self._buckets: dict[str, list[tuple[str, str | None]]] = {
            self._bucket_name(href): [] for href, rel in links if rel and _is_nofollow(rel)
        }
        for href, rel in links:
            if (name := self._bucket_name(href)) in self._buckets:
                self._buckets[name].append((href, rel))

    def __contains__(self, url: str) -> bool:
        name = self._bucket_name(url)
        return name in self._buckets and self._bucket(name).get(_canonical(url), False)

    def _bucket_name(self, href: str) -> str:
        if name := _last_segments[href]:
            return name
        path = path_of(self._target(href) or "").removesuffix(END).partition("?")[0]
        return unquote(path.rstrip("/").rpartition("/")[2])

    def _bucket(self, name: str) -> dict[str | None, bool]:
        if name not in self._canonical_buckets:
            bucket = self._canonical_buckets[name] = {}
            for href, rel in self._buckets[name]:
                url = self._target(href)
                bucket[url] = _is_nofollow(rel or "") and bucket.get(url, True)
        return self._canonical_buckets[name]

    def _target(self, href: str) -> str | None:
        url = resolve(self._base, href.strip())
        return url and _canonical(url, self._encoding)


def _is_nofollow(rel: str) -> bool:
    return "nofollow" in rel.lower().replace(",", " ").split()


# A site's pages share their menus.
@lru_cache(maxsize=256)
def _canonical(url: str, encoding: str = "utf-8") -> str:
    try:
        return canonicalize_url(safe_url_string(url, encoding))
    except ValueError:
        return url
