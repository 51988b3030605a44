"""Sees through a rendering service, or a scraping API, to the site behind it.

scrapy-splash replaces a request with a POST to the Splash server. Rules, pace and records all
belong to the page that the POST asks for.
"""

from typing import Any

import msgspec
from scrapy import Request
from scrapy.http import Response

from .compat.requests import header
from .meta_keys import EXEMPT_KEY, REWRITE_KEY
from .rewrites import rewrite_to

_REWRITTEN_KEY = "_splash_processed"


class _Header(msgspec.Struct):
    name: str
    value: str


class _ErrorInfo(msgspec.Struct):
    error: str | None = None


class _SplashResult(msgspec.Struct):
    """What Splash's JSON says of the page, by the names that scrapy-splash reads."""

    url: str | None = None
    http_status: int | None = None
    headers: list[_Header] | dict[str, str] = []
    info: _ErrorInfo | str | None = None


def url_of(request: Request) -> str:
    """Return the URL that the site is asked for."""
    meta = request.meta
    rewrite = rewrite_to(request.url, request) if REWRITE_KEY in meta else None
    if rewrite and rewrite.page != request.url:
        return rewrite.page
    if "splash" not in meta:
        return request.url
    url = _splash_arguments(request).get("url")
    return url if isinstance(url, str) else request.url


def agent_of(request: Request) -> str:
    """Return the User-Agent that the site gets."""
    if "splash" not in request.meta or not _goes_to_splash(request):
        return header(request, "User-Agent")
    headers = dict(_splash_arguments(request).get("headers") or ())
    return next((str(value) for name, value in headers.items() if name.lower() == "user-agent"), "")


def is_exempt(request: Request) -> bool:
    meta = request.meta
    return bool(meta.get(EXEMPT_KEY if _REWRITTEN_KEY in meta else "dont_obey_robotstxt"))


def keep_exemption(request: Request) -> None:
    """Note what the user asked for, before scrapy-splash overwrites it."""
    if "splash" in request.meta:
        request.meta[EXEMPT_KEY] = is_exempt(request)


def answer_of(request: Request, response: Response) -> Response | None:
    """Return the URL, status and headers with which the site answered the handler.

    Return None when the service answered for itself, as when it is overloaded.
    """
    if "splash" not in request.meta or not _goes_to_splash(request):
        return response
    try:
        result = msgspec.json.decode(response.body, type=_SplashResult, strict=False)
    except ValueError:
        result = _SplashResult()
    status = result.http_status or 200
    if response.status != 200:
        # A script that fails on the site's status is reported with the error "http429".
        error = (result.info.error or "") if isinstance(result.info, _ErrorInfo) else ""
        if not (error.startswith("http") and error[4:].isdecimal()):
            return None
        status = int(error[4:])
    headers = result.headers
    pairs = headers if isinstance(headers, dict) else {each.name: each.value for each in headers}
    return Response(result.url or url_of(request), status, pairs)


def _goes_to_splash(request: Request) -> bool:
    # A plain request that copies the meta of a Splash response is sent straight to its own URL.
    endpoint = (request.meta["splash"] or {}).get("endpoint", "")
    is_rewritten = request.meta.get(_REWRITTEN_KEY) and request.method == "POST"
    return bool(is_rewritten) and request.url.endswith(endpoint)


def _splash_arguments(request: Request) -> dict[str, Any]:
    if request.meta.get(_REWRITTEN_KEY) and not _goes_to_splash(request):
        return {}
    arguments: dict[str, Any] = (request.meta["splash"] or {}).get("args", {})
    return arguments
