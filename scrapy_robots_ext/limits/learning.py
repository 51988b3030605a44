"""The explicit step in which a site's answer teaches us its limit."""

import uuid

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from ..compat.requests import header
from ..formats.rate_limits import NOTHING_STATED, TELLING_HEADERS, Stated, read_limits
from ..formats.urls import origin_of
from ..meta_keys import REFUSED_KEY
from ..policy.clock import Clock
from ..policy.pacer import Turn
from ..policy.sites import Sites
from . import AS_USUAL, REFUSING_STATUSES, Outcome, Result
from .logs import LimitReports
from .source import SiteLimits

_says_nothing = frozenset(name.lower().encode() for name in TELLING_HEADERS).isdisjoint


class Learning:
    def __init__(
        self,
        settings: BaseSettings,
        clock: Clock,
        sites: Sites,
        limits: SiteLimits,
        reports: LimitReports,
    ) -> None:
        self._wall = clock.wall
        self._site_of = sites.key
        self._limits = limits
        self._reports = reports
        codes = map(int, settings.getlist("RETRY_HTTP_CODES"))
        self._retried = set(codes) if settings.getbool("RETRY_ENABLED") else set()
        self._retry_times = settings.getint("RETRY_TIMES")

    def learn(
        self, request: Request, response: Response, turn: Turn | None, site_url: str
    ) -> Outcome:
        """Learn from the site's own answer, before the turn is given back.

        `turn` is None for a fetch that takes none. The outcome says what becomes of the request.
        """
        answer, has_moved = self._read(request, response), response.url != request.url
        url = response.url if has_moved else site_url
        # A handler, such as a browser, may have followed a redirect to another site.
        site = turn.name if turn and not has_moved else self._site_at(url)
        if site is None:
            return AS_USUAL
        if turn and site == turn.name:
            outcome = self._limits.answered(turn, answer)
        else:
            outcome = self._limits.overheard(site, answer)
        if outcome is not AS_USUAL or answer.stated is not NOTHING_STATED:
            self._reports.answered(url, site, answer, outcome)
        return outcome

    def _site_at(self, url: str) -> str | None:
        origin = origin_of(url)
        return self._site_of(origin.host) if origin else None

    def _read(self, request: Request, response: Response) -> Result:
        meta, status, can_retry = request.meta, response.status, False
        if status in REFUSING_STATUSES:
            # Not the URL alone: many requests may share one, as an API's do.
            meta.setdefault(REFUSED_KEY, uuid.uuid4().hex[:12])
            most = meta.get("max_retry_times")
            is_spent = meta.get("retry_times", 0) >= (self._retry_times if most is None else most)
            can_retry = status in self._retried and not is_spent
        page = f"{meta[REFUSED_KEY]} {request.url}" if REFUSED_KEY in meta else ""
        # One gateway may lead to many proxies, told apart by their credentials.
        proxy = meta.get("proxy") and f"{meta['proxy']} {header(request, 'Proxy-Authorization')}"
        return Result(status, self._stated(response), page, proxy or None, can_retry)

    def _stated(self, response: Response) -> Stated:
        headers = response.headers
        if _says_nothing(map(bytes.lower, headers)):
            return NOTHING_STATED
        fields = {name.lower(): b", ".join(values) for name, values in headers.items()}
        return read_limits(
            lambda name: fields.get(name.lower().encode(), b"").decode("latin-1"),
            self._wall(),
            response.status,
        )
