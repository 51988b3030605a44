"""The downloader middleware that refuses what robots.txt forbids."""

from scrapy import Request
from scrapy.crawler import Crawler

from ..formats.usage import NOTHING_SAID
from .base import Component
from .inflight import START_OVER
from .marks import RESERVED_KEY
from .services import is_exempt, keep_exemption, url_of
from .wiring import Wiring


class RobotsMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._flight_of = wiring.inflight.get
        self._holding = wiring.holding
        self._reporter = wiring.reporter
        self._guard = wiring.guard
        self._is_report_only = wiring.config.report_only

    async def process_request(self, request: Request) -> Request | None:
        flight, meta = self._flight_of(request), request.meta
        if flight is None:
            return self._guard.start_over(request)
        if flight.target is None:
            return None
        keep_exemption(request)
        if is_exempt(request) and not flight.target.is_exempt:
            # An earlier middleware has set it.
            flight.target, flight.refusal = flight.target._replace(is_exempt=True), None
        go = await self._holding.admit(request, flight, needs_turn=False)
        if go is None:
            return START_OVER
        meta["robots_basis"] = go.basis
        meta["robots_usage"] = go.rules.usage(url_of(request)) if go.rules else NOTHING_SAID.copy()
        if go.is_reserved is not None or RESERVED_KEY in meta:
            meta[RESERVED_KEY] = go.is_reserved
        if go.waived_refusal and self._is_report_only:
            self._reporter.would_refuse(request, flight.target, go.waived_refusal)
        return None
