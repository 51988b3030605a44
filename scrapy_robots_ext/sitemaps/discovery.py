"""Where a site's sitemaps may be, and which hosts they may send the crawl to."""

import re
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from scrapy import Selector
from scrapy.http import HtmlResponse

from ..allowed_domains import AllowedDomains
from ..fetch.route import Route
from ..fetch.site_rules import SiteRules
from ..formats.sitemap.locations import resolve_listed
from ..formats.urls import Origin, bare, origin_of
from .options import SitemapOptions

_USUAL_NAMES = ("sitemap.xml", "sitemap_index.xml", "sitemap-index.xml")
# Start URLs may lie in thousands of folders, and each guess takes one of the site's turns.
_MAX_FOLDERS, _MAX_EMPTY_FOLDERS = 100, 3
_MAX_LINKS = 10
_may_link = re.compile(r"<link\s[^<>]*sitemap", re.IGNORECASE).search


class Sitemap(NamedTuple):
    """A sitemap to download, and how it became known."""

    url: str
    # How many indexes led to it.
    depth: int = 0
    # For a guess, the folder that it is made for. A start page's link stands for itself.
    folder: str | None = None
    # `sitemap_follow` does not match it, but it may be the index of some that do.
    is_only_index: bool = False
    # It is in `sitemap_urls`.
    is_given: bool = False

    @property
    def is_guess(self) -> bool:
        return self.folder is not None


def folder_of(url: str) -> str:
    """Return the URL of the folder that a page is in."""
    origin = origin_of(url)
    assert origin
    return f"{origin.url}{urlsplit(url).path.rpartition('/')[0]}/"


def linked_sitemaps(page: HtmlResponse) -> list[str]:
    """Return the URLs of `<link rel="sitemap">`, but for those that are guessed anyway."""
    if not _may_link(page.text):
        return []
    # Not `page.css`, whose selector would keep the response in a reference cycle.
    links = (each.attrib for each in Selector(text=page.text).css("link[rel][href]"))
    hrefs = (link["href"].strip() for link in links if "sitemap" in link["rel"].lower().split())
    urls = (resolve_listed(page.urljoin(""), href) for href in hrefs)
    usual = [urljoin(page.url, f"/{name}") for name in _USUAL_NAMES]
    return [url for url in urls if url and origin_of(url) and url not in usual][:_MAX_LINKS]


def may_seed(host: str, site: str, domains: AllowedDomains) -> bool:
    """Tell whether `allowed_domains` lets a site's seed go to the host. `www.` is optional."""
    return (bare(host) == site and f"www.{site}" in domains) or host in domains or not domains


class SiteScope:
    """The hosts whose pages and sitemaps count as one site's own."""

    def __init__(self, host: str, domains: AllowedDomains) -> None:
        self.site = bare(host)
        self._domains = domains
        # The site's name, and those to which its robots.txt has moved.
        self.names = {self.site}
        self.sitemap_hosts: set[str] = set()

    def has_pages_on(self, host: str) -> bool:
        if self._domains:
            return may_seed(host, self.site, self._domains)
        return bare(host) in self.names

    def has_sitemaps_on(self, host: str) -> bool:
        return host in self.sitemap_hosts or bare(host) in self.names or host in self._domains


class SitemapFinder:
    """Finds one origin's sitemaps: in robots.txt, at the usual paths, or in a start page's head.

    It guesses in the folders of the start pages, and of where they redirected to. A site that is
    only known from `sitemap_urls` has no such folder.
    """

    def __init__(
        self,
        site_rules: SiteRules,
        options: SitemapOptions,
        scope: SiteScope,
        origin: Origin,
        route: Route,
    ) -> None:
        self._site_rules = site_rules
        self._options = options
        self._scope = scope
        self._origin = origin
        self._route = route
        self._folders: list[str] = []
        self._links: list[str] = []
        self._robots_txt_names_some = False
        self._asked: set[Origin] = set()
        self._unreachable: set[Origin] = set()
        self._given = options.urls_by_origin.get(origin, [])
        self._guessed: set[str] = set()
        # The folder of each guess that was a sitemap, and None for a named sitemap.
        self._found_in: set[str | None] = set()
        self.has_named = False

    def add_folder(self, folder: str) -> bool:
        """Tell whether it is new."""
        folders = self._folders
        if len(folders) >= _MAX_FOLDERS:
            # It may still be the first on the site's host with or without `www.`.
            folder = urljoin(folder, "/")
        if is_new := folder not in folders and len(folders) < 2 * _MAX_FOLDERS:
            folders.append(folder)
        return is_new

    def add_link(self, url: str) -> bool:
        """Tell whether it is new."""
        if is_new := url not in self._links and len(self._links) < _MAX_LINKS:
            self._links.append(url)
        return is_new

    def next_origin(self) -> Origin | None:
        """Return, once each, an origin whose robots.txt has yet to be read."""
        if origin := next((each for each in self._origins() if each not in self._asked), None):
            self._asked.add(origin)
        return origin

    async def named(self, origin: Origin) -> list[Sitemap]:
        """Return the sitemaps that the origin's robots.txt and `sitemap_urls` name."""
        copy = await self._site_rules.of(origin, self._route)
        given = self._given if origin == self._origin else []
        roots = [Sitemap(url, is_given=True) for url in given if not url.endswith("/robots.txt")]
        if copy and (moved_to := origin_of(copy.url)):
            self._scope.names.add(bare(moved_to.host))
        self._robots_txt_names_some |= bool(copy and copy.file.sitemaps)
        if copy and self._searches():
            named = [url for each in copy.file.sitemaps if (url := resolve_listed(copy.url, each))]
            followed = [Sitemap(url) for url in named if self._options.follows(url)]
            roots += followed or [Sitemap(url, is_only_index=True) for url in named]
        self.has_named = self.has_named or bool(roots)
        return roots

    def give_up(self, origin: Origin) -> None:
        self._unreachable.add(origin)

    def ask_again(self, origin: Origin) -> None:
        self._asked.remove(origin)
        self._unreachable.remove(origin)

    def note_found(self, sitemap: Sitemap) -> None:
        self._found_in.add(sitemap.folder)

    @property
    def has_found(self) -> bool:
        return bool(self._found_in)

    def next_guess(self) -> Sitemap | None:
        """Return the next URL to try, for as long as no sitemap covers the whole site."""
        origins = [each for each in self._origins() if each not in self._unreachable]
        # The last is where the start page has led.
        roots = [f"{origin.url}/" for origin in reversed(origins)]
        if not origins or not self._found_in.isdisjoint([None, *roots]):
            return None
        below = [each for each in self._folders if each not in roots and origin_of(each) in origins]
        empty = [each for each in below if each not in self._found_in][:_MAX_EMPTY_FOLDERS]
        if self._searches():
            guesses = [(each + name, each) for each in roots + empty for name in _USUAL_NAMES]
        elif self._robots_txt_names_some:
            # All that is known here is a link. Another worker has read what robots.txt names.
            return None
        else:
            guesses = []
        # Links come last, so that what is read does not depend on how soon a start page came.
        for url, folder in guesses + [(link, link) for link in self._links]:
            if url not in self._guessed:
                self._guessed.add(url)
                return Sitemap(url, folder=folder)
        return None

    def _searches(self) -> bool:
        """False when the user has named the site's sitemaps, and wants nothing else of it."""
        return bool(self._folders) or any(url.endswith("/robots.txt") for url in self._given)

    def _origins(self) -> list[Origin]:
        # A start page alone may lead to a login service, so robots.txt must have moved there too.
        origins = filter(None, map(origin_of, self._folders))
        own = (each for each in origins if bare(each.host) in self._scope.names)
        return list(dict.fromkeys([self._origin, *own]))
