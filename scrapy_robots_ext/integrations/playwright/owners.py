"""Finds the page to which a Chromium frame, popup or worker belongs."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...formats.urls import Origin, origin_of
from .sessions import Session

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page

_MOST_REMEMBERED = 1000


@dataclass(eq=False)
class Owner:
    page: "Page"
    session: "CDPSession"
    main_frame: str
    # The ids of its frames, popups and workers, and the origins of their documents.
    parts: set[str] = field(default_factory=set)
    origins: set[Origin | None] = field(default_factory=set)
    # Those of its parts that are popups.
    popups: set[str] = field(default_factory=set)
    # Where it has begun to navigate, until the request for that has come.
    heading_for: str | None = None
    # The id of that request, once it has left.
    unanswered: str | None = None


class Owners:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.pages: dict[Page, Owner] = {}
        self._by_part: dict[str, Owner] = {}
        self._closed_frames: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._context_ids: set[str] = set()

    def add(self, owner: Owner, context_id: str) -> None:
        if context_id not in self._context_ids:
            self._context_ids.add(context_id)
            owner.page.context.once("close", lambda _: self._context_ids.discard(context_id))
        self.pages[owner.page] = owner
        self._adopt(owner, owner.main_frame)
        owner.page.once("close", self._forget)

    async def of(self, frame: str, headers: dict[str, str]) -> Owner | None:
        """`frame` and `headers` are those of a request. A worker's id stands for a frame's."""
        if frame in self._by_part:
            return self._by_part[frame]
        target = await self._target(frame)
        if target and target.get("browserContextId") not in self._context_ids:
            return None
        # A page that is closing is no longer named as an opener, but its frame is.
        links = (target.get(each, "") for each in ("openerId", "openerFrameId", "parentFrameId"))
        owner = next(filter(None, map(self._by_part.get, links)), None)
        if owner is None and target.get("type") != "page":
            owner = await self._holder(frame) or self._referrer(headers, in_popup=not target)
        if owner and owner.page in self.pages:
            self._adopt(owner, frame)
            if target.get("type") == "page":
                owner.popups.add(frame)
        return owner

    async def is_ours(self, frame: str) -> bool:
        """Tell whether it is, or was, in a context of the crawl's, with an owner or without."""
        if frame in self._by_part or frame in self._closed_frames:
            return True
        return (await self._target(frame)).get("browserContextId") in self._context_ids

    async def is_stray(self, frame: str) -> bool:
        """Tell whether it is a popup, still empty, of a page that has just closed."""
        target = await self._target(frame)
        return target.get("openerFrameId") in self._closed_frames and not target["url"]

    async def _target(self, frame: str) -> dict[str, Any]:
        # A frame that shares its parent's process is no target.
        with suppress(Exception):
            answer = await self._session.send("Target.getTargetInfo", {"targetId": frame})
            return dict(answer["targetInfo"])
        return {}

    def _adopt(self, owner: Owner, part: str) -> None:
        owner.parts.add(part)
        self._by_part[part] = owner

    def _forget(self, page: "Page") -> None:
        owner = self.pages.pop(page)
        self._closed_frames += owner.parts - owner.popups
        for part in owner.parts:
            self._by_part.pop(part, None)

    async def _holder(self, frame: str) -> Owner | None:
        async def holds(owner: Owner) -> bool:
            # The browser answers this one itself. The page might not: it can be waiting for us.
            try:
                await owner.session.send("Storage.getStorageKeyForFrame", {"frameId": frame})
            except Exception as error:
                return "opaque origin" in str(error)
            return True

        owners = list(self.pages.values())
        answers = await asyncio.gather(*map(holds, owners))
        return owners[answers.index(True)] if True in answers else None

    def _referrer(self, headers: dict[str, str], *, in_popup: bool) -> Owner | None:
        """Go by the origin for what no page holds: a frame in a popup, or a shared worker."""
        url = next((value for name, value in headers.items() if name.lower() == "referer"), "")
        for owner in reversed(self.pages.values()):
            if origin_of(url) in owner.origins and (owner.popups or not in_popup):
                return owner
        return None
