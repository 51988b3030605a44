"""Whether a page links to a URL, and whether it marks that link `nofollow`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from w3lib.url import canonicalize_url, safe_url_string

from .urls import resolve

_path = re.compile(r"(?:(?:[A-Za-z][\w+.-]*:)?//[^/?#]*)?([^?#]*)").findall
_NOT_PLAIN = re.compile("[^A-Za-z0-9]+")


class Links:
    """A page's links, given as (href, rel).

    Comparing URLs in canonical form costs about half as much as scheduling a request. So links
    are sorted into piles by a cheap stem, and only a pile that is asked about is made canonical.
    """

    def __init__(self, links: Iterable[tuple[str, str]], base: str, encoding: str) -> None:
        self._base = base
        self._encoding = encoding
        self._piles: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        self._marked_piles: set[str] = set()
        self._canonical_piles: dict[str, dict[str, bool]] = {}
        for href, rel in links:
            stem = _stem(href) or self._resolved_stem(href)
            is_marked = bool(rel) and "nofollow" in rel.lower().replace(",", " ").split()
            self._piles[stem].append((href, is_marked))
            if is_marked:
                self._marked_piles.add(stem)

    def __contains__(self, url: str) -> bool:
        stem = _stem(url) or self._resolved_stem(url)
        return stem in self._piles and _canonical(url) in self._pile(stem)

    def is_marked(self, url: str) -> bool:
        """Tell whether the page links to the URL, and only with `rel="nofollow"`."""
        stem = _stem(url) or self._resolved_stem(url)
        return stem in self._marked_piles and self._pile(stem).get(_canonical(url), False)

    def _resolved_stem(self, href: str) -> str:
        """For links such as `?page=2` and `..`, which take their stem from the base."""
        return _stem(resolve(self._base, href.strip()) or "")

    def _pile(self, stem: str) -> dict[str, bool]:
        if stem not in self._canonical_piles:
            pile = self._canonical_piles[stem] = {}
            for href, is_marked in self._piles[stem]:
                if url := resolve(self._base, href.strip()):
                    url = _canonical(url, self._encoding)
                    pile[url] = is_marked and pile.get(url, True)
        return self._canonical_piles[stem]


def _stem(url: str) -> str:
    """Return the letters and digits of the path's last segment, which every spelling shares."""
    segment: str = _path(url.strip())[0].rstrip("/").rpartition("/")[2]
    return _NOT_PLAIN.sub("", unquote(segment) if "%" in segment else segment)


def _canonical(url: str, encoding: str = "utf-8") -> str:
    try:
        return canonicalize_url(safe_url_string(url, encoding))
    except ValueError:
        return url
