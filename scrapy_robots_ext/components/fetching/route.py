"""By which way a request leaves, so that our own fetches can follow it."""

from typing import Any, TypedDict

from scrapy import Request

from ..compat.requests import HANDLER_KEYS, ROUTE_KEYS, has_environment_proxy


class Route(TypedDict):
    """The arguments that make a new request leave as another does."""

    meta: dict[str, Any]
    headers: dict[str, bytes]


def route_of(request: Request) -> Route:
    # A proxy from the environment is chosen anew for each scheme and host.
    is_proxy_own = not has_environment_proxy(request)
    keys = (*HANDLER_KEYS, *ROUTE_KEYS) if is_proxy_own else HANDLER_KEYS
    names = ("User-Agent", "Proxy-Authorization") if is_proxy_own else ("User-Agent",)
    return Route(
        meta={key: request.meta[key] for key in keys if key in request.meta},
        headers={name: value for name in names if (value := request.headers.get(name))},
    )
