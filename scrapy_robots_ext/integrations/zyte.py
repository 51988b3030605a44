"""Has Zyte API fetch our own files, such as robots.txt and sitemaps, as they are."""

from scrapy import Request
from scrapy.settings import BaseSettings

from ..compat.handlers import Handlers
from ..fetch.route import ZYTE_OPTIONS

# A session's checker looks for a page's content, and would reject every file. A session config
# may ignore the public key, but the plugin never gives a session to a request with the other.
_NO_SESSION = {"zyte_api_session_enabled": False, "_is_session_init_request": True}


class ZyteFiles:
    def __init__(self, settings: BaseSettings, handlers: Handlers) -> None:
        self._handlers = handlers
        self._takes_all = settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        # The project's defaults may ask for a browser, which would wrap a file in HTML.
        defaults = settings.getdict("ZYTE_API_AUTOMAP_PARAMS")
        self._unset = {
            name: None
            for name, value in defaults.items()
            if name not in ZYTE_OPTIONS and value is not None
        }

    def prepare(self, request: Request) -> None:
        if not self._handlers.is_from("scrapy_zyte_api", request):
            return
        request.meta.update(_NO_SESSION)
        options = request.meta.get("zyte_api_automap", self._takes_all)
        if options is False:
            return
        request.meta["zyte_api_automap"] = self._unset | (
            options if isinstance(options, dict) else {}
        )
        # Zyte API chooses that itself, and its plugin warns of any other.
        request.headers.pop("Accept-Encoding", None)
