"""Finds the site's URL for a request that goes to a service, which fetches the page for it.

Rules, pace and records all belong to that page, not to the service. A service is either a
plugin's, known by its meta key, or a scraping API to which a middleware has changed the URL.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from scrapy import Request
from scrapy.http import Response

from .meta_keys import REWRITE_KEY


class Service(Protocol):
    """Reads the requests and responses of a plugin that has a service fetch pages."""

    def site_url(self, request: Request) -> str: ...

    def site_user_agent(self, request: Request) -> str | None:
        """Return None if the site gets the request's own header."""

    def site_response(self, request: Request, response: Response) -> Response | None:
        """Return the site's URL, status and headers, or None if the service itself has failed."""

    def is_exempt(self, request: Request) -> bool:
        """Tell whether the user, and not the plugin, has set `dont_obey_robotstxt`."""

    def before_middlewares(self, request: Request) -> None:
        """Note what the plugin's middleware is about to overwrite."""


class Rewrite(NamedTuple):
    """A downloader middleware's change of a request's URL."""

    url: str
    # It differs from `url` where that is a scraping API's.
    site_url: str
    # The request before a change in place: its URL, and the meta keys that it lacked.
    original: str
    added_keys: Sequence[str] = ()


class Services:
    """Answers for any request what `Service` answers for those of one plugin.

    `is_api_call` tells whether its first URL asks a scraping API for its second.
    """

    def __init__(
        self,
        service_of: Callable[[Request], Service | None],
        is_api_call: Callable[[str, str], bool],
    ) -> None:
        self._service_of = service_of
        self._is_api_call = is_api_call

    def site_url(self, request: Request) -> str:
        """In the downloader, `RequestState.site_url` holds the result."""
        rewrite = _rewrite_to(request.url, request) if REWRITE_KEY in request.meta else None
        if rewrite and rewrite.site_url != request.url:
            return rewrite.site_url
        service = self._service_of(request)
        return service.site_url(request) if service else request.url

    def site_user_agent(self, request: Request) -> str | None:
        service = self._service_of(request)
        return service.site_user_agent(request) if service else None

    def site_response(self, request: Request, response: Response) -> Response | None:
        service = self._service_of(request)
        return service.site_response(request, response) if service else response

    def is_exempt(self, request: Request) -> bool:
        if service := self._service_of(request):
            return service.is_exempt(request)
        return bool(request.meta.get("dont_obey_robotstxt"))

    def before_middlewares(self, request: Request) -> None:
        if service := self._service_of(request):
            service.before_middlewares(request)

    def note_change_in_place(
        self, request: Request, url_before: str, keys_before: Iterable[str]
    ) -> None:
        """Note that a middleware has changed the URL of the request itself."""
        unchanged = Rewrite(url=url_before, site_url=url_before, original=url_before)
        earlier = _rewrite_to(url_before, request) or unchanged
        is_api_call = self._is_api_call(request.url, earlier.site_url)
        site_url = earlier.site_url if is_api_call else request.url
        added = {*earlier.added_keys, *request.meta.keys() - set(keys_before)}
        keys = [key for key in added if isinstance(key, str) and not key.startswith("_robots")]
        request.meta[REWRITE_KEY] = request.url, site_url, earlier.original, keys

    def note_replacement(self, request: Request, site_url: str) -> None:
        """Note a request that a middleware has returned in place of one for that URL."""
        if self._is_api_call(request.url, site_url):
            request.meta[REWRITE_KEY] = request.url, site_url, request.url, ()


def before_change_in_place(request: Request) -> Request:
    """Return what may pass the middlewares again, whether or not they can tell their own work."""
    rewrite = _rewrite_to(request.url, request)
    if rewrite is None or rewrite.original == request.url:
        return request
    dropped = {REWRITE_KEY, *rewrite.added_keys}
    meta = {key: value for key, value in request.meta.items() if key not in dropped}
    return request.replace(url=rewrite.original, meta=meta)


def _rewrite_to(url: str, request: Request) -> Rewrite | None:
    """Return the change that led to this URL. Meta outlives a redirect, and spiders copy it."""
    saved = request.meta.get(REWRITE_KEY)
    return Rewrite(*saved) if saved and saved[0] == url else None
