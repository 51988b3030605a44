"""Downloads one sitemap, in its host's turn like any request, and keeps it in the spool."""

import gzip
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response
from scrapy.http.request import NO_CALLBACK

from ..compat.engine import Engine
from ..exceptions import CrawlClosing
from ..fetch.route import Route, for_fetch
from ..formats.sitemap.reader import MAX_SIZE, is_well_formed
from ..formats.unpack import is_gzip
from ..loop import Worker
from ..meta_keys import SITEMAP_KEY
from .failures import BadStatus
from .spool import Spool
from .transfers import SMALL, Transfers

_ATTEMPTS_WHEN_CUT = 3
_META = {
    "allow_offsite": True,
    "download_maxsize": MAX_SIZE,
    "download_warnsize": 0,
    # A part is better than nothing when the whole never comes.
    "download_fail_on_dataloss": False,
}


class File(NamedTuple):
    """Never the response itself: Scrapy counts its size for as long as it lives."""

    # After any redirects.
    url: str
    headers: Headers
    # Its number in the spool.
    body: int
    is_cut: bool


class Downloads:
    def __init__(self, engine: Engine, transfers: Transfers, spool: Spool) -> None:
        self._engine = engine
        self._transfers = transfers
        self._spool = spool
        self._packer = Worker("robots-sitemaps")

    async def get(self, url: str, route: Route, on_stalled: Callable[[], None]) -> File:
        times_cut = times_put_off = 0
        while True:
            async with self._transfers.place(on_stalled, times_put_off=times_put_off) as transfer:
                try:
                    response = await self._download(url, route, transfer.number)
                except StopDownload:
                    if not transfer.is_put_off:
                        raise
                    times_put_off += 1
                    continue
                is_cut = "dataloss" in response.flags
                if not is_cut or (times_cut := times_cut + 1) == _ATTEMPTS_WHEN_CUT:
                    final_url, headers, body = response.url, response.headers, response.body
                    del response
                    return File(final_url, headers, await self._keep(body), is_cut)
                del response

    def close(self) -> None:
        self._packer.close()

    async def _download(self, url: str, route: Route, number: int) -> Response:
        if self._engine.is_closing:
            raise CrawlClosing
        arguments = for_fetch(route, url)
        arguments["meta"] |= _META | {SITEMAP_KEY: number}
        request = Request(url, NO_CALLBACK, dont_filter=True, **arguments)
        response = await self._engine.download(request)
        status = response.status
        # WordPress sends a sitemap with a 404 when its main query has found no post.
        check = partial(is_well_formed, response.body, response.url)
        if 200 <= status < 300 or (status == 404 and await self._packer.result(check)):
            return response
        del response, check
        raise BadStatus(status)

    async def _keep(self, body: bytes) -> int:
        if len(body) > SMALL and not is_gzip(body):
            body = await self._packer.result(partial(gzip.compress, body, 1))
        return self._spool.put_body(body)
