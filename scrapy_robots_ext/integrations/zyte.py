"""Has Zyte API fetch our own files, such as robots.txt and sitemaps, as they are."""

from typing import Any

from scrapy import Request
from scrapy.settings import BaseSettings

from ..compat.handlers import Handlers
from ..fetch.route import HandlerOptions

# The other options ask for a browser or an extraction, or hold the site's secrets.
_ROUTE_OPTIONS = ("device", "geolocation", "ipType")
# A session's checker looks for a page's content, and would reject every file. A session config
# may ignore the public key, but the plugin never gives a session to a request with the other.
_NO_SESSION = {"zyte_api_session_enabled": False, "_is_session_init_request": True}


class ZyteOptions(HandlerOptions):
    """The options of scrapy-zyte-api."""

    def __init__(self, settings: BaseSettings, handlers: Handlers) -> None:
        self._handlers = handlers
        self._takes_all = settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        # The project's defaults may ask for a browser, which would wrap a file in HTML.
        defaults = settings.getdict("ZYTE_API_AUTOMAP_PARAMS")
        self._unset = {
            name: None
            for name, value in defaults.items()
            if name not in _ROUTE_OPTIONS and value is not None
        }

    def route_meta(self, meta: dict[str, Any]) -> dict[str, Any]:
        automatic = meta.get("zyte_api_automap", meta.get("zyte_api_provider"))
        options = meta.get("zyte_api") or automatic
        if isinstance(options, dict):
            options = {key: options[key] for key in _ROUTE_OPTIONS if key in options} or True
        return {} if options is None else {"zyte_api_automap": options}

    def prepare_fetch(self, request: Request) -> None:
        if not self._handlers.is_from("scrapy_zyte_api", request):
            return
        request.meta.update(_NO_SESSION)
        options = request.meta.get("zyte_api_automap", self._takes_all)
        if options is not False:
            given = options if isinstance(options, dict) else {}
            request.meta["zyte_api_automap"] = self._unset | given
            # Zyte API chooses that itself, and its plugin warns of any other.
            request.headers.pop("Accept-Encoding", None)
