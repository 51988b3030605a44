"""Who we are on each request, and whose rules and pace it falls under."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.utils.python import to_unicode

from .compat.requests import has_headers, header
from .fetch.route import Routes, for_page
from .formats.agents import product_token
from .formats.robotstxt import is_robots_txt
from .formats.text import printable
from .formats.urls import Origin, origin_of
from .logs import logger
from .meta_keys import NOT_BEFORE_KEY, ROLE_KEY, TOKEN_KEY, is_own_fetch, is_page
from .policy.config import Config
from .policy.decisions import Target
from .policy.sites import Sites
from .services import Services


def forget_copied_token(request: Request, source: Request) -> None:
    """Keep `meta=response.meta` from fixing a new request's agent. A retry keeps its own."""
    if header(request, "User-Agent") != header(source, "User-Agent"):
        del request.meta[TOKEN_KEY]


class Identity:
    """Works out each request's product token and `Target`."""

    def __init__(
        self,
        crawler: Crawler,
        config: Config,
        sites: Sites,
        services: Services,
        routes: Routes,
        limited_part: Callable[[str, str], str],
    ) -> None:
        self._services = services
        self._routes = routes
        self.limited_part = limited_part
        self._crawler = crawler
        self._config = config
        self._site_of = sites.key
        self._fixed_token = product_token(config.user_agent) if config.user_agent else None
        self._is_checking = config.judges

    @cached_property
    def default_token(self) -> str:
        return self._fixed_token or product_token(self._default_agent)

    @cached_property
    def _default_agent(self) -> str:
        settings = self._crawler.settings
        agent = (
            Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).get("User-Agent")
            or getattr(self._crawler.spider, "user_agent", None)
            or settings.get("USER_AGENT")
        )
        return to_unicode(agent or "", errors="replace")

    def token(self, request: Request) -> str:
        token: str | None = self._fixed_token or request.meta.get(TOKEN_KEY)
        if token is not None:
            return token
        agent = header(request, "User-Agent") if has_headers(request) else ""
        return product_token(agent) if agent else self.default_token

    def target(self, request: Request) -> Target | None:
        """Return None for other schemes than http(s)."""
        url = self._services.site_url(request)
        origin = origin_of(url)
        if origin is None:
            return None
        is_unjudged = (
            self._services.is_exempt(request)
            or not self._config.reads_robots_txt
            or is_robots_txt(url)
        )
        site = self._site_of(origin.host)
        has_login = self._routes.authorization(request, url) is not None
        token, not_before = self.token(request), request.meta.get(NOT_BEFORE_KEY, 0.0)
        return Target(
            *(origin, site, token, is_unjudged, is_page(request), has_login, not_before),
            is_own_fetch=is_own_fetch(request),
            role=request.meta.get(ROLE_KEY, ""),
            part=self.limited_part(site, url),
        )

    def stand_in(self, source: Request | None, url: str) -> tuple[Request, Target] | None:
        """Stand in for a request that a handler makes for `source`, or the user's code for none.

        It is never sent. A robots.txt that it needs is fetched by the way that `source` took.
        """
        if origin_of(url) is None:
            return None
        if source and origin_of(self._services.site_url(source)):
            request = Request(url, **for_page(self._routes.of(source), url))
        else:
            request = Request(url, headers={"User-Agent": self._default_agent})
        if source:
            request.meta[TOKEN_KEY] = self.token(source)
            request.meta["dont_obey_robotstxt"] = self._services.is_exempt(source)
            request.meta["is_start_request"] = source.meta.get("is_start_request", False)
        target = self.target(request)
        assert target
        return request, replace(
            target, is_content=not source or is_page(source), is_past_scrapy=True
        )

    def reader_target(self, origin: Origin, request: Request) -> Target:
        """Return the target under which we read an origin's files for ourselves."""
        site = self._site_of(origin.host)
        has_login = (
            self._routes.authorization(request, self._services.site_url(request)) is not None
        )
        return Target(origin, site, self.token(request), is_content=False, has_login=has_login)

    def sent_agent(self, request: Request, token: str, *, warns: bool = True) -> str:
        """Return the User-Agent that leaves, and warn once if it lacks the token."""
        sent = self._services.site_user_agent(request)
        if sent is None:
            sent = header(request, "User-Agent")
        if warns and self._is_checking and token.lower() not in sent.lower():
            self._is_checking = False
            logger.warning(
                "Following the robots.txt rules for '%s', but the User-Agent sent to %s is '%s', "
                "so sites cannot tell which rules are ours. ROBOTSTXT_USER_AGENT chooses them.",
                *map(printable, (token, self._services.site_url(request), sent)),
            )
        return sent
