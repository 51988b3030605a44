"""Whether a page links to a URL, and whether it marks that link `nofollow`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from w3lib.url import canonicalize_url, safe_url_string

from .urls import END, path_of, resolve

# Finds the path's last segment, where neither resolving nor escaping could make it another.
_last_segment = re.compile(
    r"(?:https?://[^/?#\\]++|(?![^/?#]*:|//))(?:[^/?#\\\s]*+/(?=[^?#]))*+([^/?#\\\s]++)/?(?![^?#])"
).match


class Links:
    """A page's links, given as (href, rel).

    Comparing URLs in canonical form costs about half as much as scheduling a request. So links
    are sorted into piles by their last segment, and only a pile that is asked about is compared.
    """

    def __init__(self, links: Iterable[tuple[str, str | None]], base: str, encoding: str) -> None:
        self._base = base
        self._encoding = encoding
        self._piles: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        self._marked_piles: set[str] = set()
        self._canonical_piles: dict[str, dict[str | None, bool]] = {}
        for href, rel in links:
            name = self._pile_name(href)
            is_marked = rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
            self._piles[name].append((href, is_marked))
            if is_marked:
                self._marked_piles.add(name)

    def __contains__(self, url: str) -> bool:
        name = self._pile_name(url)
        return name in self._piles and _canonical(url) in self._pile(name)

    def is_marked(self, url: str) -> bool:
        """Tell whether the page links to the URL, and only with `rel="nofollow"`."""
        name = self._pile_name(url)
        return name in self._marked_piles and self._pile(name).get(_canonical(url), False)

    def _pile_name(self, href: str) -> str:
        if found := _last_segment(href):
            name = unquote(found[1]) if "%" in href else found[1]
            if name[-1] not in ".;":
                return name
        path = path_of(self._target(href) or "").removesuffix(END).partition("?")[0]
        return unquote(path.rstrip("/").rpartition("/")[2])

    def _pile(self, name: str) -> dict[str | None, bool]:
        if name not in self._canonical_piles:
            pile = self._canonical_piles[name] = {}
            for href, is_marked in self._piles[name]:
                url = self._target(href)
                pile[url] = is_marked and pile.get(url, True)
        return self._canonical_piles[name]

    def _target(self, href: str) -> str | None:
        url = resolve(self._base, href.strip())
        return url and _canonical(url, self._encoding)


# A site's pages share their menus.
@lru_cache(maxsize=256)
def _canonical(url: str, encoding: str = "utf-8") -> str:
    try:
        return canonicalize_url(safe_url_string(url, encoding))
    except ValueError:
        return url
