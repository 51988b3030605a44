"""Who we are on each request, and by which way it leaves."""

import logging
from functools import cached_property
from typing import Any, TypedDict

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.utils.python import to_unicode

from ...decisions.config import Config
from ...decisions.policy import Target
from ...formats.agents import product_token
from ...formats.robotstxt import is_robots_txt
from ...formats.text import printable
from ...formats.urls import origin_of
from ..internals import (
    HANDLER_KEYS,
    ROUTE_KEYS,
    exact_header,
    has_environment_proxy,
    has_headers,
    header,
)

logger = logging.getLogger(__name__)

# Keeps the product token fixed through retries and redirects.
TOKEN_KEY = "_robots_token"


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


def forget_copied_token(request: Request, source: Request) -> None:
    """Keep `meta=response.meta` from fixing a new request's agent. A retry keeps its own."""
    if header(request, "User-Agent") != header(source, "User-Agent"):
        del request.meta[TOKEN_KEY]


class Identity:
    def __init__(self, crawler: Crawler, config: Config) -> None:
        self._crawler = crawler
        self._config = config
        self._fixed_token = product_token(config.user_agent) if config.user_agent else None
        self._is_checking = config.judges
        self._last_values: list[bytes] = []
        self._last_token = self._last_agent = ""

    @cached_property
    def default_token(self) -> str:
        settings = self._crawler.settings
        agent = (
            self._config.user_agent
            or Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).get("User-Agent")
            or getattr(self._crawler.spider, "user_agent", None)
            or settings.get("USER_AGENT")
        )
        return product_token(to_unicode(agent or "", errors="replace"))

    def token(self, request: Request) -> str:
        token: str | None = self._fixed_token or request.meta.get(TOKEN_KEY)
        if token is not None:
            return token
        agent = header(request, "User-Agent") if has_headers(request) else ""
        return product_token(agent) if agent else self.default_token

    def target(self, request: Request) -> Target | None:
        origin = origin_of(request.url)
        return origin and Target(origin, self.token(request), self._is_exempt(request))

    def plainly_has(self, request: Request, target: Target) -> bool:
        """Tell, without parsing, that the request has this target and spells its origin so."""
        origin, token, is_exempt = target
        return (
            request.url.startswith(origin.url + "/")
            and self.token(request) == token
            and self._is_exempt(request) == is_exempt
        )

    def sent_agent(self, request: Request, token: str) -> str:
        """Return the User-Agent that leaves, and warn once if it lacks the token."""
        values = exact_header(request.headers, b"User-Agent")
        # Most requests repeat the last one's.
        if not values or values != self._last_values or token != self._last_token:
            self._last_values, self._last_token = list(values or ()), token
            self._last_agent = header(request, "User-Agent")
            self._check_sent(request, token, self._last_agent)
        return self._last_agent

    def _is_exempt(self, request: Request) -> bool:
        if request.meta.get("dont_obey_robotstxt") or not self._config.judges:
            return True
        return is_robots_txt(request.url)

    def _check_sent(self, request: Request, token: str, sent: str) -> None:
        if self._is_checking and token.lower() not in sent.lower():
            self._is_checking = False
            logger.warning(
                "Following the robots.txt rules for '%s', but the User-Agent sent to %s is '%s', "
                "so sites cannot tell which rules are ours. ROBOTSTXT_USER_AGENT chooses them.",
                *map(printable, (token, request.url, sent)),
            )
