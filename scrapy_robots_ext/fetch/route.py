"""By which way a request leaves, so that the requests which we make for it can follow."""

from typing import Any, NotRequired, TypedDict, cast
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.utils.url import url_is_from_any_domain
from w3lib.http import basic_auth_header

from ..compat.requests import HANDLER_KEYS, ROUTE_KEYS, has_environment_proxy, has_headers
from ..formats.urls import origin_of
from ..integrations import impersonate
from ..meta_keys import HOME_KEY
from ..services import url_of
from .privacy import Home, is_same_site

# The other options of Zyte API ask for a browser or an extraction, or hold the site's secrets.
ZYTE_OPTIONS = ("device", "geolocation", "ipType")


class Arguments(TypedDict):
    """Keyword arguments of `Request`."""

    meta: dict[str, Any]
    headers: dict[str, bytes]


class Route(Arguments):
    """Plain data, as a JOBDIR keeps it. Use it through `for_fetch` and `for_page` alone."""

    # The hostname of the site that the user asked for.
    home: str
    # An origin's URL, and the Authorization header that is for it alone.
    login: NotRequired[tuple[str, bytes]]


def route_of(request: Request) -> Route:
    origin, meta = origin_of(url_of(request)), request.meta
    assert origin
    # A proxy from the environment is chosen anew for each scheme and host.
    is_proxy_own = not has_environment_proxy(request)
    keys = (*HANDLER_KEYS, *ROUTE_KEYS) if is_proxy_own else HANDLER_KEYS
    names = ("User-Agent", "Proxy-Authorization") if is_proxy_own else ("User-Agent",)
    route = Route(
        meta={key: meta[key] for key in keys if key in meta}
        | impersonate.route_meta(meta)
        | _zyte_meta(meta),
        headers={name: value for name in names if (value := request.headers.get(name))},
        # A host does not become the user's because one of our own requests goes there.
        home=Home(*meta[HOME_KEY]).host if HOME_KEY in meta else origin.host,
    )
    if authorization := authorization_of(request):
        route["login"] = origin.url, authorization
    return route


def restored_route(saved: Arguments, host: str) -> Route:
    """Return the route that a JOBDIR holds for a host. The first release saved no `home`."""
    return cast("Route", {"home": host, **saved})


def for_fetch(route: Route, url: str) -> Arguments:
    """Return the arguments of a request for one of our own files, such as a sitemap."""
    origin, headers = origin_of(url), route["headers"].copy()
    if origin and "login" in route and route["login"][0] == origin.url:
        headers["Authorization"] = route["login"][1]
    # A plain tuple, as a seed's meta is stored in queues.
    return Arguments(meta=route["meta"] | {HOME_KEY: (route["home"], url)}, headers=headers)


def for_page(route: Route, url: str) -> Arguments:
    """Return the arguments of a seed. On the user's own site it is a request like any other."""
    arguments, origin = for_fetch(route, url), origin_of(url)
    if origin and is_same_site(origin.host, route["home"]):
        del arguments["meta"][HOME_KEY]
    return arguments


def authorization_of(request: Request) -> bytes | None:
    """Return the Authorization header that the request has, or asks Scrapy to give it."""
    url, meta = request.url, request.meta
    if url_of(request) != url:
        # It would be that of the service which fetches the page.
        return None
    if has_headers(request) and (given := request.headers.get("Authorization")):
        return given
    user, password = meta.get("http_user", ""), meta.get("http_pass", "")
    try:
        if login := impersonate.login(meta):
            return basic_auth_header(*login)
        if "@" in url and "@" in (parts := urlsplit(url)).netloc:
            return basic_auth_header(unquote(parts.username or ""), unquote(parts.password or ""))
        if (user or password) and _is_meta_login_for(request):
            return basic_auth_header(user, password)
    except ValueError:
        # A URL or a password that Scrapy cannot use fails the request itself, with the reason.
        pass
    return None


def _is_meta_login_for(request: Request) -> bool:
    """Meta outlives a redirect, and spiders copy it, so it may hold another site's password."""
    meta = request.meta
    if domain := meta.get("http_auth_domain"):
        return url_is_from_any_domain(request.url, [domain])
    first_url = meta.get("_auth_origin") or (meta.get("redirect_urls") or [request.url])[0]
    return origin_of(first_url) == origin_of(request.url)


def _zyte_meta(meta: dict[str, Any]) -> dict[str, Any]:
    options = meta.get("zyte_api") or meta.get("zyte_api_automap", meta.get("zyte_api_provider"))
    if isinstance(options, dict):
        options = {key: options[key] for key in ZYTE_OPTIONS if key in options} or True
    return {} if options is None else {"zyte_api_automap": options}
