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
_NAMES_KEPT, _LONGEST_KEPT = 4096, 300


class _PlainNames(dict[str, str]):
    """Each href's last segment, or "" where only resolving can tell. Pages share most links."""

    def __missing__(self, href: str) -> str:
        found = _last_segment(href)
        name = unquote(found[1]) if found else ""
        name = "" if name.endswith((".", ";")) else name
        if len(self) >= _NAMES_KEPT:
            self.clear()
        if len(href) <= _LONGEST_KEPT:
            self[href] = name
        return name


_plain_names = _PlainNames()


class NofollowLinks:
    """The URLs that a page links to only with `rel="nofollow"`. Links are given as (href, rel).

    Comparing URLs in canonical form costs about half as much as scheduling a request. So links
    are sorted into piles by their last segment, and only a pile that is asked about is compared.
    """

    def __init__(self, links: list[tuple[str, str | None]], base: str, encoding: str) -> None:
        self._base = base
        self._encoding = encoding
        self._canonical_piles: dict[str, dict[str | None, bool]] = {}
        self._piles: dict[str, list[tuple[str, str | None]]] = {
            self._pile_name(href): [] for href, rel in links if rel and _is_nofollow(rel)
        }
        for href, rel in links:
            if (name := self._pile_name(href)) in self._piles:
                self._piles[name].append((href, rel))

    def __contains__(self, url: str) -> bool:
        name = self._pile_name(url)
        return name in self._piles and self._pile(name).get(_canonical(url), False)

    def _pile_name(self, href: str) -> str:
        if name := _plain_names[href]:
            return name
        path = path_of(self._target(href) or "").removesuffix(END).partition("?")[0]
        return unquote(path.rstrip("/").rpartition("/")[2])

    def _pile(self, name: str) -> dict[str | None, bool]:
        if name not in self._canonical_piles:
            pile = self._canonical_piles[name] = {}
            for href, rel in self._piles[name]:
                url = self._target(href)
                pile[url] = _is_nofollow(rel or "") and pile.get(url, True)
        return self._canonical_piles[name]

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
