"""Where a site's sitemaps may be: in its robots.txt, at the usual paths, or in a page's head."""

import re
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from scrapy import Selector
from scrapy.http import HtmlResponse

from ..fetch.route import Route
from ..fetch.site_rules import SiteRules
from ..formats.sitemap.locations import resolve_listed
from ..formats.urls import Origin, bare, origin_of
from .options import Options
from .scope import Scope

_USUAL_NAMES = ("sitemap.xml", "sitemap_index.xml", "sitemap-index.xml")
# Start URLs may lie in thousands of folders, and each guess takes one of the site's turns.
_MAX_FOLDERS, _MAX_EMPTY_FOLDERS = 100, 3
_MAX_LINKS = 10
_may_link = re.compile(r"<link\s[^<>]*sitemap", re.IGNORECASE).search


class Sitemap(NamedTuple):
    url: str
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


class Discovery:
    """It keeps the folders of the site's start pages, and of where they redirected to. There is
    none for a site that is only known from `sitemap_urls`."""

    def __init__(
        self, site_rules: SiteRules, options: Options, scope: Scope, origin: Origin, route: Route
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
        self._out_of_reach: set[Origin] = set()
        self._given = options.urls_by_origin.get(origin, [])
        self._guessed: set[str] = set()
        self._answered: set[str | None] = set()
        self.has_named = False

    def add_folder(self, folder: str) -> bool:
        """Tell whether it is new."""
        folders = self._folders
        if len(folders) >= _MAX_FOLDERS:
            # It may still be the first on the site's twin.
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
        self._out_of_reach.add(origin)

    def ask_again(self, origin: Origin) -> None:
        self._asked.remove(origin)
        self._out_of_reach.remove(origin)

    def answered(self, sitemap: Sitemap) -> None:
        self._answered.add(sitemap.folder)

    @property
    def has_answer(self) -> bool:
        return bool(self._answered)

    def next_guess(self) -> Sitemap | None:
        origins = [each for each in self._origins() if each not in self._out_of_reach]
        # The last is where the start page has led.
        tops = [f"{origin.url}/" for origin in reversed(origins)]
        if not origins or not self._answered.isdisjoint([None, *tops]):
            return None
        below = [each for each in self._folders if each not in tops and origin_of(each) in origins]
        empty = [each for each in below if each not in self._answered][:_MAX_EMPTY_FOLDERS]
        if self._searches():
            guesses = [(each + name, each) for each in tops + empty for name in _USUAL_NAMES]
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
