"""An origin's robots.txt, for code that needs the file itself rather than a decision."""

from scrapy import Request

from ..exceptions import error_for
from ..formats.robotstxt import RobotsTxt
from ..formats.urls import Origin
from ..identity import Identity
from ..logs.reporter import Reporter
from ..policy.decisions import Reason, Refuse
from ..policy.files import Copy
from ..policy.origins import Origins
from ..waiting import HeldRequests, Waiter
from .route import Route, for_fetch


class SiteRules:
    """Gives the mixin the robots.txt in which it looks for sitemaps."""

    def __init__(
        self,
        identity: Identity,
        held_requests: HeldRequests,
        robots: Origins[RobotsTxt],
        reporter: Reporter,
    ) -> None:
        self._reporter = reporter
        self._identity = identity
        self._held_requests = held_requests
        self._robots = robots

    async def of(self, origin: Origin, route: Route) -> Copy[RobotsTxt] | None:
        """Wait for the file as a request would, and raise the refusal if it does not come.

        Return None when the crawl goes on without it, as in report-only mode.
        """
        url = f"{origin.url}/robots.txt"
        request = Request(url, **for_fetch(route, url))
        target = self._identity.reader_target(origin, request)
        decision = await self._held_requests.decide(Waiter(target, url, request, needs_turn=False))
        copy = self._robots[origin].copy_for(target.has_login)
        if isinstance(decision, Refuse) and (copy is None or decision.reason is Reason.CLOSING):
            self._reporter.site_failed(origin.host, decision)
            raise error_for(decision)
        return copy
