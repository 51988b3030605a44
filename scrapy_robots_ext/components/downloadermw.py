"""The downloader middleware that refuses what robots.txt forbids."""

from scrapy import Request

from .base import Component
from .exceptions import Requeue
from .internals import is_own_fetch, past_dupefilter


class RobotsMiddleware(Component):
    async def process_request(self, request: Request) -> None:
        state = self._state
        ticket = state.tickets.get(request)
        if ticket is None:
            if is_own_fetch(request):
                return
            # A component downloads before the spider has opened.
            state.attach()
            raise Requeue
        if ticket.target is None:
            return
        if request.meta.get("dont_obey_robotstxt"):
            ticket.target, ticket.clearance = ticket.target._replace(is_exempt=True), None
        elif ticket.refusal:
            raise state.reporter.refuse(request, ticket.refusal)
        elif not ticket.is_vetted:
            await state.wait_for_file(request, ticket.target)
        state.judge(request, ticket, ticket.clearance)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        # Done here, in the outermost middleware, so that the others see the attempt end.
        if not isinstance(exception, Requeue):
            return None
        ticket = self._state.tickets.get(request)
        return past_dupefilter(request) if ticket and ticket.is_scheduled else request.copy()
