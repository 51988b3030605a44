"""Stops each request of a Chromium browser until it has been judged.

Playwright's routes miss the hops of a redirect, and the DevTools session of a page misses
cross-site frames, popups and service workers. The session of the browser sees them all. It sees
them after Playwright's routes, so never one that the user has aborted or fulfilled.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....formats.urls import Origin, origin_of

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page


@dataclass(eq=False)
class _Watched:
    page: "Page"
    session: "CDPSession"
    main_frame: str
    # The ids of its frames, popups and workers, and the origins of their documents.
    parts: set[str] = field(default_factory=set)
    origins: set[Origin | None] = field(default_factory=set)
    has_popups: bool = False


class Chromium:
    """`allows` gets a request's page if that is known, its URL, and its kind in lower case.

    The kind is "navigation" for the document of the page itself.
    """

    def __init__(
        self, session: "CDPSession", allows: Callable[["Page | None", str, str], Awaitable[bool]]
    ) -> None:
        self._session = session
        self._allows = allows
        self._pages: dict[Page, _Watched] = {}
        self._owners: dict[str, _Watched] = {}

    async def start(self, *, with_subrequests: bool) -> None:
        self._session.on("Fetch.requestPaused", self._paused)
        pattern = {} if with_subrequests else {"resourceType": "Document"}
        await self._session.send("Fetch.enable", {"patterns": [pattern]})

    async def watch(self, page: "Page") -> None:
        if page in self._pages:
            return
        session = await page.context.new_cdp_session(page)
        # A page's main frame has the id of the page.
        main_frame = (await session.send("Target.getTargetInfo"))["targetInfo"]["targetId"]
        self._pages[page] = watched = _Watched(page, session, main_frame)
        self._adopt(watched, main_frame)
        page.once("close", self._forget)

    def _adopt(self, watched: _Watched, part: str) -> None:
        watched.parts.add(part)
        self._owners[part] = watched

    def _forget(self, page: "Page") -> None:
        for part in self._pages.pop(page).parts:
            self._owners.pop(part, None)

    async def _paused(self, event: dict[str, Any]) -> None:
        is_allowed = False
        try:
            is_allowed = await self._judge(event)
        finally:
            answer = {"requestId": event["requestId"]}
            # The page, or the browser, may have closed meanwhile.
            with suppress(Exception):
                if is_allowed:
                    await self._session.send("Fetch.continueRequest", answer)
                else:
                    answer["errorReason"] = "BlockedByClient"
                    await self._session.send("Fetch.failRequest", answer)

    async def _judge(self, event: dict[str, Any]) -> bool:
        request, frame, kind = event["request"], event.get("frameId", ""), event["resourceType"]
        watched = self._owners.get(frame) or await self._find_owner(frame, request["headers"])
        if watched and kind == "Document":
            watched.origins.add(origin_of(request["url"]))
            kind = "navigation" if frame == watched.main_frame else kind
        return await self._allows(watched.page if watched else None, request["url"], kind.lower())

    async def _find_owner(self, frame: str, headers: dict[str, str]) -> _Watched | None:
        """Return the page to which a frame, popup or worker belongs."""
        target: dict[str, Any] = {}
        # A frame that shares its parent's process is no target.
        with suppress(Exception):
            answer = await self._session.send("Target.getTargetInfo", {"targetId": frame})
            target = answer["targetInfo"]
        owner = self._owners.get(target.get("openerId") or target.get("parentFrameId", ""))
        if owner is None and target.get("type") != "page":
            owner = await self._page_holding(frame) or self._referrer(headers, in_popup=not target)
        if owner and owner.page in self._pages:
            self._adopt(owner, frame)
            owner.has_popups |= "openerId" in target
        return owner

    async def _page_holding(self, frame: str) -> _Watched | None:
        async def holds(watched: _Watched) -> bool:
            # The browser answers this one itself. The page might not: it can be waiting for us.
            try:
                await watched.session.send("Storage.getStorageKeyForFrame", {"frameId": frame})
            except Exception as error:
                return "opaque origin" in str(error)
            return True

        pages = list(self._pages.values())
        answers = await asyncio.gather(*map(holds, pages))
        return pages[answers.index(True)] if True in answers else None

    def _referrer(self, headers: dict[str, str], *, in_popup: bool) -> _Watched | None:
        """Go by the origin for what no page holds: a frame in a popup, or a shared worker."""
        url = next((value for name, value in headers.items() if name.lower() == "referer"), "")
        for watched in reversed(self._pages.values()):
            if origin_of(url) in watched.origins and (watched.has_popups or not in_popup):
                return watched
        return None
