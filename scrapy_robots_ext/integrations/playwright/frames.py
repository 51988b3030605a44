"""Finds the page to which a Chromium frame, popup or worker belongs."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...formats.urls import Origin, origin_of
from .devtools import BrowserSession

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page

_MOST_REMEMBERED = 1000


@dataclass(eq=False)
class WatchedPage:
    """The page of one of Scrapy's requests, and what belongs to it."""

    page: "Page"
    session: "CDPSession"
    main_frame: str
    # The ids of its frames, popups and workers, and the origins of their documents.
    frames: set[str] = field(default_factory=set)
    origins: set[Origin | None] = field(default_factory=set)
    # Those of them that are popups.
    popups: set[str] = field(default_factory=set)
    # Where it has begun to navigate, until the request for that has come.
    navigating_to: str | None = None
    # The id of that request, once it has left.
    pending_request: str | None = None


class FrameIndex:
    """Knows the owner of each frame: the watched page that holds it, or that opened it."""

    def __init__(self, session: BrowserSession) -> None:
        self._session = session
        self.pages: dict[Page, WatchedPage] = {}
        self._by_frame: dict[str, WatchedPage] = {}
        self._closed_frames: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._context_ids: set[str] = set()

    def add(self, owner: WatchedPage, context_id: str) -> None:
        if context_id not in self._context_ids:
            self._context_ids.add(context_id)
            owner.page.context.once("close", lambda _: self._context_ids.discard(context_id))
        self.pages[owner.page] = owner
        self._add_frame(owner, owner.main_frame)
        owner.page.once("close", self._forget)

    async def owner_of(self, frame: str, headers: dict[str, str]) -> WatchedPage | None:
        """`frame` and `headers` are those of a request. A worker's id stands for a frame's."""
        if frame in self._by_frame:
            return self._by_frame[frame]
        target = await self._target(frame)
        if target and target.get("browserContextId") not in self._context_ids:
            return None
        # A page that is closing is no longer named as an opener, but its frame is.
        links = (target.get(each, "") for each in ("openerId", "openerFrameId", "parentFrameId"))
        owner = next(filter(None, map(self._by_frame.get, links)), None)
        if owner is None and target.get("type") != "page":
            owner = await self._ask_each_page(frame) or self._by_referrer(
                headers, in_popup=not target
            )
        if owner and owner.page in self.pages:
            self._add_frame(owner, frame)
            if target.get("type") == "page":
                owner.popups.add(frame)
        return owner

    async def is_ours(self, frame: str) -> bool:
        """Tell whether it is, or was, in a context of the crawl's, with an owner or without."""
        if frame in self._by_frame or frame in self._closed_frames:
            return True
        return (await self._target(frame)).get("browserContextId") in self._context_ids

    async def is_orphan_popup(self, frame: str) -> bool:
        """Tell whether it is a popup, still empty, of a page that has just closed."""
        target = await self._target(frame)
        return target.get("openerFrameId") in self._closed_frames and not target["url"]

    async def _target(self, frame: str) -> dict[str, Any]:
        # A frame that shares its parent's process is no target.
        with suppress(Exception):
            reply = await self._session.send("Target.getTargetInfo", {"targetId": frame})
            return dict(reply["targetInfo"])
        return {}

    def _add_frame(self, owner: WatchedPage, frame: str) -> None:
        owner.frames.add(frame)
        self._by_frame[frame] = owner

    def _forget(self, page: "Page") -> None:
        owner = self.pages.pop(page)
        self._closed_frames += owner.frames - owner.popups
        for frame in owner.frames:
            self._by_frame.pop(frame, None)

    async def _ask_each_page(self, frame: str) -> WatchedPage | None:
        async def holds(owner: WatchedPage) -> bool:
            # The browser replies this one itself. The page might not: it can be waiting for us.
            try:
                await owner.session.send("Storage.getStorageKeyForFrame", {"frameId": frame})
            except Exception as error:
                return "opaque origin" in str(error)
            return True

        owners = list(self.pages.values())
        replies = await asyncio.gather(*map(holds, owners))
        return owners[replies.index(True)] if True in replies else None

    def _by_referrer(self, headers: dict[str, str], *, in_popup: bool) -> WatchedPage | None:
        """Go by the origin for what no page holds: a frame in a popup, or a shared worker."""
        url = next((value for name, value in headers.items() if name.lower() == "referer"), "")
        for owner in reversed(self.pages.values()):
            if origin_of(url) in owner.origins and (owner.popups or not in_popup):
                return owner
        return None
