"""The spider middleware that applies a page's own directives."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from ..formats.directives import HEADERS, PageSignals, may_have_tags, may_mark_links, read_page
from ..formats.page_links import NofollowLinks
from ..formats.usage import combine
from .base import Component
from .crawl.identity import TOKEN_KEY, forget_copied_token
from .crawl.state import CrawlState

_HEADERS = frozenset(name.encode() for name in HEADERS)
_RESERVED_KEY = "_robots_reserved"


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
        source = response and response.request
        page = _Page.of(response, self._state) if response and source else None
        async for output in result:
            if isinstance(output, Request) and TOKEN_KEY in output.meta and source:
                forget_copied_token(output, source)
            if page is None or output is None or page.admits(output):
                yield output


class _Page:
    """A page that may rule out some of its links or items."""

    def __init__(
        self, response: Response, state: CrawlState, link_cause: str | None, item_cause: str | None
    ) -> None:
        self._response = response
        self._state = state
        self._link_cause = link_cause
        self._item_cause = item_cause
        self._links: NofollowLinks | None = None

    @classmethod
    def of(cls, response: Response, state: CrawlState) -> Self | None:
        config, meta = state.config, response.meta
        directives = meta.get("robots_directives", ())
        link_cause = item_cause = None
        if config.drop_noindex and "noindex" in directives:
            item_cause = "noindex"
        elif config.purpose and meta.get(_RESERVED_KEY):
            item_cause = "purpose"
        if isinstance(response, HtmlResponse):
            if config.nofollow and "nofollow" in directives:
                link_cause = "nofollow"
            elif config.rel_nofollow and may_mark_links(response.body):
                link_cause = "rel_nofollow"
        if (link_cause or item_cause) and config.judges:
            return cls(response, state, link_cause, item_cause)
        return None

    def admits(self, output: Any) -> bool:
        if not isinstance(output, Request):
            cause = self._item_cause
            return cause is None or self._withhold("an item of", self._response.url, cause)
        cause, url = self._link_cause, output.url
        if cause is None:
            return True
        if self._links is None:
            self._links = self._read_links()
        if url not in self._links or _is_exempt(output, self._response):
            return True
        return self._withhold("the link to", url, cause)

    def _withhold(self, what: str, url: str, cause: str) -> bool:
        """Report it, and tell whether it passes all the same."""
        self._state.reporter.withheld(what, url, self._response.url, cause)
        return not self._state.config.enforces

    def _read_links(self) -> NofollowLinks:
        response = self._response
        assert isinstance(response, HtmlResponse)
        for_all = "nofollow" if self._link_cause == "nofollow" else None
        links = [
            (href, for_all or link.get("rel"))
            for link in _elements(response, "a", "area", "link")
            if (href := link.get("href")) is not None
        ]
        return NofollowLinks(links, response.urljoin(""), response.encoding)


def _is_exempt(request: Request, response: Response) -> bool:
    meta = request.meta
    return bool(
        request.method != "GET"
        or hasattr(request, "from_response")
        or request.url == response.url
        or meta.get("dont_obey_nofollow")
        or meta.get("dont_obey_robotstxt")
    )
