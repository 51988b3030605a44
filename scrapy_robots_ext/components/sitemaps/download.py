"""Downloads one sitemap, in its host's turn like any request."""

import logging

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from ...formats.sitemap.reader import MAX_SIZE
from ...formats.text import printable
from ...formats.unpack import is_gzip
from ..fetching.route import Route
from ..marks import SITEMAP_KEY
from .reach import Reach

logger = logging.getLogger(__name__)

_ATTEMPTS_WHEN_CUT = 3
_META = {
    SITEMAP_KEY: True,
    "allow_offsite": True,
    "download_maxsize": MAX_SIZE,
    "download_warnsize": 0,
    # A part is better than nothing when the whole never comes.
    "download_fail_on_dataloss": False,
}


async def download(reach: Reach, url: str, route: Route) -> tuple[bytes, str]:
    """Return the body and final URL, never the response: Scrapy counts its size while it lives."""
    for _ in range(_ATTEMPTS_WHEN_CUT):
        meta = route["meta"] | _META
        request = Request(url, NO_CALLBACK, headers=route["headers"], meta=meta, dont_filter=True)
        response = await reach.engine.download(request)
        if not 200 <= response.status < 300:
            raise OSError(f"HTTP {response.status}")
        body, final_url, is_cut = response.body, response.url, "dataloss" in response.flags
        del response
        if not is_cut:
            break
    else:
        logger.warning("The sitemap %s broke off each time it was sent.", printable(url))
        # Half a line of a text sitemap would pass for a URL.
        if b"<" not in body and not is_gzip(body):
            body = body[: body.rfind(b"\n") + 1]
    reach.stats.inc_value("robots/sitemap/read")
    return body, final_url
