"""A request's route: the proxy, handler, User-Agent and password with which it reaches its site.

The requests that we make because of it, for robots.txt, sitemaps and seeds, take the same route.
A site chooses their URLs, so the user's secrets are removed from any that goes to another host.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, TypedDict, cast
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.utils.url import url_is_from_any_domain
from w3lib.http import basic_auth_header

from ..allowed_domains import AllowedDomains
from ..compat.requests import (
    AUTH_ORIGIN_KEY,
    HANDLER_KEYS,
    ROUTE_KEYS,
    has_environment_proxy,
    has_headers,
    set_url,
)
from ..formats.urls import bare, origin_of
from ..meta_keys import HOME_KEY, is_page

_is_harmless = re.compile(
    rb"user-agent|from|accept(-charset|-encoding|-language)?|cache-control|pragma|connection|dnt"
    rb"|if-modified-since|if-none-match|priority|upgrade-insecure-requests|sec-(ch|fetch)-.*",
    re.IGNORECASE,
).fullmatch
_is_for_proxy = re.compile(rb"proxy-authorization|(x-crawlera|zyte)-.*", re.IGNORECASE).fullmatch


class RequestArguments(TypedDict):
    """Keyword arguments of `Request`."""

    meta: dict[str, Any]
    headers: dict[str, bytes]


class Route(RequestArguments):
    """Plain data, as a JOBDIR keeps it. Use it through `for_fetch` and `for_page` alone."""

    # The hostname of the site that the user asked for.
    home: str
    # An origin's URL, and the Authorization header that is for it alone.
    login: NotRequired[tuple[str, bytes]]


class Home(NamedTuple):
    """On whose behalf we ask for a URL that a site chose."""

    # The site that the user asked for.
    host: str
    # What we asked for, before any middleware changed it.
    url: str


class HandlerOptions:
    """Reads the meta keys of a download handler's plugin. An integration overrides what it has."""

    def route_meta(self, meta: dict[str, Any]) -> dict[str, Any]:
        """Return the part of a page's meta that says how its site is reached."""
        return {}

    def login(self, meta: dict[str, Any]) -> tuple[str, str] | None:
        """Return the user and password that the handler is to send."""
        return None

    def prepare_fetch(self, request: Request) -> None:
        """Make a request for robots.txt or a sitemap ask for the plain file."""

    def remove_secrets(self, meta: dict[str, Any]) -> None:
        """Take out of `route_meta`'s result what is for the user's own site alone."""


class Routes:
    """Reads the route of a request, and keeps the requests that follow it from leaking."""

    def __init__(
        self,
        crawler: Crawler,
        site_url: Callable[[Request], str],
        options_for: Callable[[Request], Sequence[HandlerOptions]],
    ) -> None:
        self._crawler = crawler
        self._site_url = site_url
        self._options_for = options_for

    def of(self, request: Request) -> Route:
        site_url, meta = self._site_url(request), request.meta
        origin = origin_of(site_url)
        assert origin
        # A proxy from the environment is chosen anew for each scheme and host.
        is_proxy_own = not has_environment_proxy(request)
        keys = (*HANDLER_KEYS, *ROUTE_KEYS) if is_proxy_own else HANDLER_KEYS
        names = ("User-Agent", "Proxy-Authorization") if is_proxy_own else ("User-Agent",)
        route = Route(
            meta={key: meta[key] for key in keys if key in meta},
            headers={name: value for name in names if (value := request.headers.get(name))},
            # A host does not become the user's because one of our own requests goes there.
            home=Home(*meta[HOME_KEY]).host if HOME_KEY in meta else origin.host,
        )
        for options in self._options_for(request):
            route["meta"] |= options.route_meta(meta)
        if authorization := self.authorization(request, site_url):
            route["login"] = origin.url, authorization
        return route

    def authorization(self, request: Request, site_url: str) -> bytes | None:
        """Return the Authorization header that the request has, or asks to be given."""
        url, meta = request.url, request.meta
        if site_url != url:
            # It would be that of the service which fetches the page.
            return None
        if has_headers(request) and (given := request.headers.get("Authorization")):
            return given
        user, password = meta.get("http_user", ""), meta.get("http_pass", "")
        try:
            for options in self._options_for(request):
                if login := options.login(meta):
                    return basic_auth_header(*login)
            if "@" in url and "@" in (parts := urlsplit(url)).netloc:
                return basic_auth_header(
                    unquote(parts.username or ""), unquote(parts.password or "")
                )
            if (user or password) and _is_meta_login_for(request):
                return basic_auth_header(user, password)
        except ValueError:
            # A URL or a password that Scrapy cannot use fails the request itself, with the reason.
            pass
        return None

    def prepare_fetch(self, request: Request) -> None:
        for options in self._options_for(request):
            options.prepare_fetch(request)

    def remove_secrets(self, request: Request) -> None:
        """After the last middleware, take out all that is not for the request's host."""
        if HOME_KEY not in request.meta:
            return
        home = Home(*request.meta[HOME_KEY])
        url = request.url if "redirect_urls" in request.meta else home.url
        asked, reached = origin_of(url), origin_of(request.url)
        if asked is None or reached is None or self._is_trusted(asked.host, home.host):
            return
        if is_page(request) and self._is_trusted(reached.host, home.host):
            # The spider's own request, with the meta of a seed.
            return
        request.cookies = {}
        for options in self._options_for(request):
            options.remove_secrets(request.meta)
        if reached == asked and request.url != url and not is_page(request):
            # A middleware may add a key to every query.
            set_url(request, url)
        # A middleware that sends it to a scraping API has added what that API needs.
        is_relayed = reached.host != asked.host
        for name in self._headers_for_sites() if is_relayed else list(request.headers):
            if not (_is_harmless(name) or (request.meta.get("proxy") and _is_for_proxy(name))):
                request.headers.pop(name, None)

    def _is_trusted(self, host: str, home: str) -> bool:
        return bare(host) == bare(home) or host in self._allowed_domains

    @cached_property
    def _allowed_domains(self) -> AllowedDomains:
        return AllowedDomains(self._crawler.spider)

    def _headers_for_sites(self) -> list[bytes]:
        defaults = Headers(self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS"))
        return [*defaults, b"Cookie", b"Referer"]


def restored_route(saved: RequestArguments, host: str) -> Route:
    """Return the route that a JOBDIR holds for a host. The first release saved no `home`."""
    return cast("Route", {"home": host, **saved})


def for_fetch(route: Route, url: str) -> RequestArguments:
    """Return the arguments of a request for one of our own files, such as a sitemap."""
    origin, headers = origin_of(url), route["headers"].copy()
    if origin and "login" in route and route["login"][0] == origin.url:
        headers["Authorization"] = route["login"][1]
    # A plain tuple, as a seed's meta is stored in queues.
    return RequestArguments(meta=route["meta"] | {HOME_KEY: (route["home"], url)}, headers=headers)


def for_page(route: Route, url: str) -> RequestArguments:
    """Return the arguments of a seed. On the user's own site it is a request like any other."""
    arguments, origin = for_fetch(route, url), origin_of(url)
    if origin and bare(origin.host) == bare(route["home"]):
        del arguments["meta"][HOME_KEY]
    return arguments


def _is_meta_login_for(request: Request) -> bool:
    """Meta outlives a redirect, and spiders copy it, so it may hold another site's password."""
    meta = request.meta
    if domain := meta.get("http_auth_domain"):
        return url_is_from_any_domain(request.url, [domain])
    first_url = meta.get(AUTH_ORIGIN_KEY) or (meta.get("redirect_urls") or [request.url])[0]
    return origin_of(first_url) == origin_of(request.url)
