"""The spider middleware that applies a page's own directives."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from .formats.directives import HEADERS, PageSignals, may_have_tags, may_mark_links, read_page
from .formats.page_links import NofollowLinks
from .formats.usage import combine
from .identity import forget_copied_token
from .logs.messages import log_reuse
from .meta_keys import RESERVED_KEY, RULED_OUT_KEY, TOKEN_KEY
from .wiring import Component, Wiring

_HEADERS = frozenset(name.encode() for name in HEADERS)

# Why a page's own directives rule out its links, and why its items.
_Causes = tuple[str | None, str | None]
_NOTHING: _Causes = None, None
_Links = NofollowLinks | tuple[()]


def read_response(
    response: Response, token: str, is_reserved: bool | None = None
) -> PageSignals | None:
    """Return what the page says, or None when it has no header or tag for robots."""
    headers = []
    if not _HEADERS.isdisjoint(map(bytes.lower, response.headers)):
        headers = [
            (name.decode(errors="replace"), value.decode(errors="replace"))
            for name in response.headers
            for value in response.headers.getlist(name)
        ]
    tags = []
    if isinstance(response, HtmlResponse) and may_have_tags(response.body, token):
        metas = _elements(response, "meta")
        tags = [(tag.get("name", ""), tag.get("content", "")) for tag in metas]
    if not (headers or tags) and is_reserved is None:
        return None
    return read_page(headers, tags, token, tdm_reserved=is_reserved)


def note_directives(request: Request, response: Response, token: str) -> PageSignals | None:
    """Put what the page says into the request's meta, beside what robots.txt says of it."""
    meta = request.meta
    page = read_response(response, token, meta.get(RESERVED_KEY))
    meta["robots_directives"] = page.directives if page else {}
    if page or "robots_usage" not in meta:
        meta["robots_usage"] = combine((meta.get("robots_usage", {}), page.usage if page else {}))
    return page


def _elements(response: HtmlResponse, *names: str) -> list[Any]:
    root = response.selector.root
    # A selector holds a plain value when the page turns out to be JSON.
    return list(root.iter(*names)) if hasattr(root, "iter") else []


class DirectivesMiddleware(Component):
    """Gives each callback its page's directives, and drops what they rule out."""

    def __init__(self, crawler: Crawler) -> None:
        wiring = Wiring.of(crawler)
        self._config = wiring.config
        self._identity = wiring.identity
        self._reporter = wiring.reporter

    def process_spider_input(self, response: Response) -> None:
        request = response.request
        if request is None:
            return
        page = note_directives(request, response, self._identity.token(request))
        request.meta[RULED_OUT_KEY] = self._ruled_out(page) if page else _NOTHING
        if page and page.reuse and self._reporter.is_new("reuse", page.reuse):
            log_reuse(self._config, response.url, page.reuse)

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        if response is None or (source := response.request) is None:
            async for output in result:
                yield output
            return
        # Read before the callback runs, which may change its meta.
        link_cause, item_cause = source.meta.get(RULED_OUT_KEY, _NOTHING)
        links: _Links | None = None
        async for output in result:
            if isinstance(output, Request):
                if TOKEN_KEY in output.meta:
                    forget_copied_token(output, source)
                if links is None:
                    links = self._nofollow_links(response, link_cause)
                is_ruled_out = output.url in links and not _is_exempt(output, response)
                cause = (link_cause or "rel_nofollow") if is_ruled_out else None
            else:
                cause = None if output is None else item_cause
            if cause is None or self._passes(output, response, cause):
                yield output

    def _ruled_out(self, page: PageSignals) -> _Causes:
        config = self._config
        if not config.judges:
            return _NOTHING
        obeys = config.nofollow
        if obeys is None:
            # One for all robots is mostly meant for search engines, as on a shop's second page.
            obeys = page.nofollow_names_us or config.purpose is not None
        link_cause = "nofollow" if obeys and "nofollow" in page.directives else None
        if config.drop_noindex and "noindex" in page.directives:
            return link_cause, "noindex"
        is_reserved = config.purpose and page.usage[config.purpose] is False
        return link_cause, "purpose" if is_reserved else None

    def _nofollow_links(self, response: Response, rel_of_all: str | None) -> _Links:
        config = self._config
        if not isinstance(response, HtmlResponse) or not (
            rel_of_all or (config.rel_nofollow and config.judges and may_mark_links(response.body))
        ):
            return ()
        links = [
            (href, rel_of_all or link.get("rel"))
            for link in _elements(response, "a", "area", "link")
            if (href := link.get("href")) is not None
        ]
        return NofollowLinks(links, response.urljoin(""), response.encoding)

    def _passes(self, output: Any, page: Response, cause: str) -> bool:
        """Report an output that is ruled out, and tell whether it passes all the same."""
        is_link = isinstance(output, Request)
        what, url = ("the link to", output.url) if is_link else ("an item of", page.url)
        self._reporter.withheld(what, url, page.url, cause)
        return not self._config.enforces


def _is_exempt(request: Request, response: Response) -> bool:
    meta = request.meta
    return bool(
        request.method != "GET"
        or hasattr(request, "from_response")
        or request.url == response.url
        or meta.get("dont_obey_nofollow")
        or meta.get("dont_obey_robotstxt")
    )
