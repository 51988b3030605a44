"""The downloader middleware that refuses what robots.txt forbids."""

from msgspec.structs import replace
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .base import Component
from .inflight import START_OVER
from .landing import LANDED_KEY, has_moved, note_verdict
from .marks import is_page
from .services import is_exempt, keep_exemption, url_of
from .wiring import Wiring


class RobotsMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._flight_of = wiring.inflight.get
        self._holding = wiring.holding
        self._reporter = wiring.reporter
        self._prepare_file = wiring.zyte_files.prepare
        self._guard = wiring.guard
        self._landing = wiring.landing

    async def process_request(self, request: Request) -> Request | None:
        flight = self._flight_of(request)
        if flight is None:
            return self._guard.start_over(request)
        request.meta.pop(LANDED_KEY, None)
        keep_exemption(request)
        if not is_page(request):
            self._prepare_file(request)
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
        return response
