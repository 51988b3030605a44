"""`robots_turn`: the rules, the pace and the audit log for code that bypasses the downloader."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .inflight import RequestState, enclose, enclosing_turn
from .wiring import Wiring


class RobotsTurn:
    """What `async with robots_turn(...) as turn` gives."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.response: Response | None = None

    def answered(self, status: int, headers: Mapping[str, str] | None = None) -> None:
        """Tell how the site answered, so that the whole crawl keeps to its rate limit."""
        self.response = Response(self._url, status, dict((headers or {}).items()))


@asynccontextmanager
async def robots_turn(crawler: Crawler, url: str) -> AsyncIterator[RobotsTurn]:
    """Wait until the URL may be requested, or raise a `RobotsRefusal`.

    The site's delay runs from the end of the block.
    """
    wiring = Wiring.find(crawler)
    if wiring is None:
        raise RuntimeError(
            "robots_turn needs a running crawl with the add-on. Add "
            'ADDONS = {"scrapy_robots_ext.Addon": 100} to the settings.'
        )
    wiring.guard.attach()
    turn = RobotsTurn(url)
    stand_in = wiring.identity.stand_in(None, Request(url).url)
    if stand_in is None:
        yield turn
        return
    request, state = stand_in[0], RequestState(stand_in[1])

    def end() -> None:
        wiring.downloader.end_turn(request, state, turn.response)

    end_outer_turn = enclosing_turn()
    end_outer_turn()
    with wiring.deadlocks.waiting(stand_in[1].site, is_users_code=True):
        await wiring.downloader.take_turn(request, state)
    enclose(end)
    try:
        yield turn
    finally:
        end()
