"""Finds the page to which a Chromium frame, popup or worker belongs."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....formats.urls import Origin, origin_of

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page


@dataclass(eq=False)
class Owner:
    page: "Page"
    session: "CDPSession"
    main_frame: str
    # The ids of its frames, popups and workers, and the origins of their documents.
    parts: set[str] = field(default_factory=set)
    origins: set[Origin | None] = field(default_factory=set)
    has_popups: bool = False
    # Where it has begun to navigate, until the request for that has come.
    heading_for: str | None = None
    # The id of that request, once it has left.
    unanswered: str | None = None


class Owners:
    def __init__(self, session: "CDPSession") -> None:
        self._session = session
        self.pages: dict[Page, Owner] = {}
        self._by_part: dict[str, Owner] = {}

    def add(self, owner: Owner) -> None:
        self.pages[owner.page] = owner
        self._adopt(owner, owner.main_frame)
        owner.page.once("close", self._forget)

    async def of(self, frame: str, headers: dict[str, str]) -> Owner | None:
        """`frame` and `headers` are those of a request. A worker's id stands for a frame's."""
        if frame in self._by_part:
            return self._by_part[frame]
        target: dict[str, Any] = {}
        # A frame that shares its parent's process is no target.
        with suppress(Exception):
            answer = await self._session.send("Target.getTargetInfo", {"targetId": frame})
            target = answer["targetInfo"]
        owner = self._by_part.get(target.get("openerId") or target.get("parentFrameId", ""))
        if owner is None and target.get("type") != "page":
            owner = await self._holder(frame) or self._referrer(headers, in_popup=not target)
        if owner and owner.page in self.pages:
            self._adopt(owner, frame)
            owner.has_popups |= "openerId" in target
        return owner

    def _adopt(self, owner: Owner, part: str) -> None:
        owner.parts.add(part)
        self._by_part[part] = owner

    def _forget(self, page: "Page") -> None:
        for part in self.pages.pop(page).parts:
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
            if origin_of(url) in owner.origins and (owner.has_popups or not in_popup):
                return owner
        return None
