"""The spider middleware that applies a page's own directives."""

import logging
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from ..formats.directives import HEADERS, PageSignals, may_have_tags, read_page
from ..formats.links import Links
from ..formats.text import printable
from ..formats.urls import origin_of
from ..formats.usage import combine
from .base import Component
from .crawl.identity import TOKEN_KEY
from .crawl.state import CrawlState
from .internals import header

logger = logging.getLogger(__name__)

_HEADERS = frozenset(name.encode() for name in HEADERS)
_RESERVED_KEY = "_robots_reserved"
_SETTINGS = {
    "nofollow": "ROBOTS_NOFOLLOW",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW",
    "noindex": "ROBOTS_DROP_NOINDEX",
    "purpose": "ROBOTS_PURPOSE",
}


def read_response(response: Response, token: str) -> PageSignals | None:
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
    return read_page(headers, tags, token) if headers or tags else None


def _elements(response: HtmlResponse, *names: str) -> list[Any]:
    root = response.selector.root
    # A selector holds a plain value when the page turns out to be JSON.
    return list(root.iter(*names)) if hasattr(root, "iter") else []


class DirectivesMiddleware(Component):
    def process_spider_input(self, response: Response) -> None:
        request = response.request
        if request is None:
            return
        meta, purpose = request.meta, self._state.config.purpose
        page = read_response(response, self._state.identity.token(request))
        meta["robots_directives"] = page.directives if page else {}
        if page or "robots_usage" not in meta:
            meta["robots_usage"] = combine(
                (meta.get("robots_usage", {}), page.usage if page else {})
            )
        if purpose:
            meta[_RESERVED_KEY] = page is not None and page.usage[purpose] is False

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        page = _Page(response, self._state) if response and response.request else None
        async for output in result:
            if page is None or output is None or page.admits(output):
                yield output


class _Page:
    def __init__(self, response: Response, state: CrawlState) -> None:
        self._response = response
        self._state = state

    def admits(self, output: Any) -> bool:
        state = self._state
        if isinstance(output, Request):
            self._forget_copied_token(output)
            what, url, cause = "the link to", output.url, self._link_cause(output)
        else:
            what, url, cause = "an item of", self._response.url, self._item_cause()
        if cause is None or not state.config.judges:
            return True
        state.reporter.withheld(what, cause, url)
        origin = origin_of(self._response.url)
        if state.config.enforces and state.reporter.is_new(origin and origin.host, "drops", cause):
            logger.warning(
                "Dropped %s %s, as %s asks (%s). %s changes this. Said once for each host.",
                *(what, printable(url), printable(self._response.url), cause, _SETTINGS[cause]),
            )
        return not state.config.enforces

    def _item_cause(self) -> str | None:
        config, meta = self._state.config, self._response.meta
        if config.drop_noindex and "noindex" in meta.get("robots_directives", ()):
            return "noindex"
        return "purpose" if config.purpose and meta.get(_RESERVED_KEY) else None

    def _link_cause(self, request: Request) -> str | None:
        config, response = self._state.config, self._response
        is_nofollow = config.nofollow and "nofollow" in response.meta.get("robots_directives", ())
        if not (is_nofollow or config.rel_nofollow) or not isinstance(response, HtmlResponse):
            return None
        if is_nofollow:
            cause = "nofollow" if request.url in self._links else None
        else:
            is_marked = self._mentions_nofollow and self._links.is_marked(request.url)
            cause = "rel_nofollow" if is_marked else None
        return None if cause is None or _is_exempt(request, response) else cause

    @cached_property
    def _mentions_nofollow(self) -> bool:
        return "nofollow" in self._response.text.lower()

    @cached_property
    def _links(self) -> Links:
        response = self._response
        assert isinstance(response, HtmlResponse)
        links = (
            (href, link.get("rel", ""))
            for link in _elements(response, "a", "area", "link")
            if (href := link.get("href")) is not None
        )
        return Links(links, response.urljoin(""), response.encoding)

    def _forget_copied_token(self, request: Request) -> None:
        """Keep `meta=response.meta` from fixing a new request's agent. A retry keeps its own."""
        if TOKEN_KEY in request.meta:
            assert self._response.request
            if header(request, "User-Agent") != header(self._response.request, "User-Agent"):
                del request.meta[TOKEN_KEY]


def _is_exempt(request: Request, response: Response) -> bool:
    meta = request.meta
    return bool(
        request.method != "GET"
        or hasattr(request, "from_response")
        or request.url == response.url
        or meta.get("dont_obey_nofollow")
        or meta.get("dont_obey_robotstxt")
    )
