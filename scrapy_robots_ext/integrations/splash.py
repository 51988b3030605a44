"""scrapy-splash, which replaces a request with a POST to the Splash server."""

from typing import Any

import msgspec
from scrapy import Request
from scrapy.http import Response

from ..meta_keys import EXEMPT_KEY

# scrapy-splash sets it on the request that it has made.
_REWRITTEN_KEY = "_splash_processed"


class _SplashHeader(msgspec.Struct):
    """One of the site's response headers."""

    name: str
    value: str


class _SplashError(msgspec.Struct):
    """Why a script has failed."""

    error: str | None = None


class _SplashResult(msgspec.Struct):
    """What Splash's JSON says of the page, by the names that scrapy-splash reads."""

    url: str | None = None
    http_status: int | None = None
    headers: list[_SplashHeader] | dict[str, str] = []
    info: _SplashError | str | None = None


class Splash:
    """The `Service` for requests with `meta["splash"]`."""

    def site_url(self, request: Request) -> str:
        url = _splash_arguments(request).get("url")
        return url if isinstance(url, str) else request.url

    def site_user_agent(self, request: Request) -> str | None:
        if not _goes_to_splash(request):
            return None
        headers = dict(_splash_arguments(request).get("headers") or ())
        agents = (str(value) for name, value in headers.items() if name.lower() == "user-agent")
        return next(agents, "")

    def site_response(self, request: Request, response: Response) -> Response | None:
        if not _goes_to_splash(request):
            return response
        try:
            result = msgspec.json.decode(response.body, type=_SplashResult, strict=False)
        except ValueError:
            result = _SplashResult()
        status = result.http_status or 200
        if response.status != 200:
            # A script that fails on the site's status is reported with the error "http429".
            error = (result.info.error or "") if isinstance(result.info, _SplashError) else ""
            if not (error.startswith("http") and error[4:].isdecimal()):
                return None
            status = int(error[4:])
        headers = result.headers
        pairs = (
            headers if isinstance(headers, dict) else {each.name: each.value for each in headers}
        )
        return Response(result.url or self.site_url(request), status, pairs)

    def is_exempt(self, request: Request) -> bool:
        meta = request.meta
        return bool(meta.get(EXEMPT_KEY if _REWRITTEN_KEY in meta else "dont_obey_robotstxt"))

    def before_middlewares(self, request: Request) -> None:
        # scrapy-splash sets `dont_obey_robotstxt` on all that it rewrites.
        request.meta[EXEMPT_KEY] = self.is_exempt(request)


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
