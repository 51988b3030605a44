"""The downloader middleware that refuses what robots.txt forbids."""

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .base import Component
from .exceptions import error_for
from .final_url import has_moved, note_verdict
from .inflight import START_OVER
from .meta_keys import FINAL_URL_KEY, is_page
from .policy.decisions import Reason, Refuse
from .services import is_exempt, keep_exemption, url_of
from .spidermiddlewares import read_response
from .wiring import Wiring


class RobotsMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._flight_of = wiring.inflight.get
        self._follow_url = wiring.inflight.follow_url
        self._holding = wiring.holding
        self._reporter = wiring.reporter
        self._prepare_file = wiring.zyte_files.prepare
        self._guard = wiring.guard
        self._landing = wiring.landing
        self._config = wiring.config

    async def process_request(self, request: Request) -> Request | None:
        flight = self._flight_of(request)
        if flight is None:
            return self._guard.start_over(request)
        request.meta.pop(FINAL_URL_KEY, None)
        keep_exemption(request)
        if not is_page(request):
            self._prepare_file(request)
        self._follow_url(flight, request)
        if flight.target is None:
            return None
        if is_exempt(request) and not flight.target.is_exempt:
            # An earlier middleware has set it.
            flight.target, flight.refusal = replace(flight.target, is_exempt=True), None
        go = await self._holding.admit(request, flight, needs_turn=False)
        if go is None:
            return START_OVER
        note_verdict(request, url_of(request), go)
        self._reporter.passed(request, flight.target, go)
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        if has_moved(request, response.url):
            await self._landing.judge(request, response.url, is_cached="cached" in response.flags)
        if self._config.purpose and self._config.judges:
            self._withhold_reserved_download(request, response, self._config.purpose)
        return response

    def _withhold_reserved_download(
        self, request: Request, response: Response, purpose: str
    ) -> None:
        """An image or a file passes no spider middleware, where a page's items are dropped."""
        flight = self._flight_of(request)
        target = flight.target if flight and not flight.is_scheduled else None
        if target is None or target.is_exempt or not target.is_content:
            return
        signals = read_response(response, target.token)
        if signals and signals.usage[purpose] is False:
            self._reporter.withheld("the download of", response.url, response.url, "purpose")
            if self._config.enforces:
                detail = f"its response reserves that use, and ROBOTS_PURPOSE is {purpose}"
                raise error_for(Refuse(Reason.PURPOSE, detail))
