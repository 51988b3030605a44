"""Stops each request of a Chromium browser until it has been judged.

Playwright's routes miss the hops of a redirect, and the DevTools session of a page misses
cross-site frames, popups and service workers. The session of the browser sees them all. It sees
them after Playwright's routes, so never one that the user has aborted or fulfilled.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from scrapy.http import Response

from ...formats.urls import is_same_resource, origin_of, resolve
from .owners import Owner, Owners
from .popups import Popups
from .scripts import ASK, HOLD_DOWNLOADS, WORLD
from .sessions import Event, Session, Sessions, is_download, session_of

if TYPE_CHECKING:
    from playwright.async_api import Page

# Speculation rules, which have to go, may also come in a file that a header names.
_RULES_FILE = "application/speculationrules+json"
_MAYBE_RULES_FILE = {"resourceType": "Other", "requestStage": "Response"}
_WITHOUT_REQUEST = ("sameDocument", "historySameDocument")
_CLOSE_AGAIN_AFTER = 0.5

_Command = tuple[str, dict[str, Any]]
_STOP: _Command = "Fetch.failRequest", {"errorReason": "BlockedByClient"}
_GO_ON: _Command = "Fetch.continueRequest", {}
_GO_ON_AND_SHOW_ANSWER: _Command = "Fetch.continueRequest", {"interceptResponse": True}


class Chromium:
    """`allows` gets a request's page if that is known, its URL, and its kind in lower case.

    The kind is "navigation" for the document of the page itself. `on_answer` gets the site's
    answer to one of those, before the page can act on it. In a browser that `is_shared` with
    other programs, the requests of their contexts pass untouched.
    """

    def __init__(
        self,
        session: Session,
        new_session: Callable[[], Awaitable[Session]],
        popups: Popups,
        allows: Callable[["Page | None", str, str], Awaitable[bool]],
        on_answer: Callable[["Page", Response], None],
        *,
        is_shared: bool,
    ) -> None:
        self._is_shared = is_shared
        self._session = session
        self.popups = popups
        self._allows = allows
        self._on_answer = on_answer
        self._owners = Owners(session)
        self._sessions = Sessions(new_session, session, self._paused)

    async def start(self, *, with_subrequests: bool) -> None:
        self._session.on("Fetch.requestPaused", partial(self._paused, self._session))
        # A service worker's request for a page is an XHR.
        patterns = [{}] if with_subrequests else [{"resourceType": x} for x in ("Document", "XHR")]
        await self._session.send("Fetch.enable", {"patterns": [*patterns, _MAYBE_RULES_FILE]})

    async def watch(self, page: "Page") -> None:
        if page in self._owners.pages:
            return
        session, target = await session_of(page)
        main_frame = target["targetId"]
        self._owners.add(owner := Owner(page, session, main_frame), target["browserContextId"])

        def navigating(event: Event) -> None:
            if event["frameId"] == main_frame and event["navigationType"] not in _WITHOUT_REQUEST:
                owner.heading_for = event["url"]

        session.on("Page.frameStartedNavigating", navigating)
        session.on("Runtime.bindingCalled", partial(self._download, owner))
        vars(page)["close"] = partial(self._close, page.close, main_frame)
        script = {"source": HOLD_DOWNLOADS, "worldName": WORLD}
        await asyncio.gather(
            session.send("Page.enable"),
            session.send("Runtime.enable"),
            session.send("Runtime.addBinding", {"name": ASK, "executionContextName": WORLD}),
            session.send("Page.addScriptToEvaluateOnNewDocument", script),
        )

    async def _close(self, close: Callable[..., Awaitable[None]], page_id: str, **how: Any) -> None:
        """Ask until it is done: Chromium forgets a close that meets the end of a navigation."""
        closing = asyncio.ensure_future(close(**how))
        while not (await asyncio.wait([closing], timeout=_CLOSE_AGAIN_AFTER))[0]:
            if not how.get("run_before_unload"):
                with suppress(Exception):
                    await self._session.send("Target.closeTarget", {"targetId": page_id})
        await closing

    async def _download(self, owner: Owner, event: Event) -> None:
        url, name, is_main_frame = json.loads(event["payload"])
        # Stopped any later, it is a failed download, for which scrapy-playwright fails the page.
        if not (is_main_frame or await self._allows(owner.page, url, "document")):
            return
        call = {
            "functionDeclaration": "(url, name) => download(url, name)",
            "executionContextId": event["executionContextId"],
            "arguments": [{"value": url}, {"value": name}],
        }
        send = partial(owner.session.send, "Runtime.callFunctionOn", call)
        await self._sessions.begin_alone(send)

    async def _paused(self, session: Session, event: Event) -> None:
        command = _STOP
        is_answer = "responseStatusCode" in event or "responseErrorReason" in event
        try:
            if is_answer:
                command = await self._answered(event)
            elif await self._sessions.is_to_judge(session, event):
                command = await self._judge(event)
            else:
                command = _GO_ON
        finally:
            # The page, or the browser, may have closed meanwhile.
            with suppress(Exception):
                await session.send(command[0], {"requestId": event["requestId"], **command[1]})
            if is_answer or command is _STOP:
                self._sessions.ended(event)
        await self._sessions.close_idle()

    async def _judge(self, event: Event) -> _Command:
        request, frame, kind = event["request"], event.get("frameId", ""), event["resourceType"]
        url = request["url"]
        owner = await self._owners.of(frame, request["headers"])
        if owner is None and await self._is_foreign(frame):
            return _GO_ON
        if owner and frame == owner.main_frame:
            navigator = owner if kind == "Document" else None
        else:
            # A service worker may fetch a page in the browser's stead.
            navigator = self._heading_for(url) if kind == "XHR" else None
        if navigator:
            owner, kind, navigator.heading_for = navigator, "navigation", None
        if owner and kind in ("Document", "navigation"):
            owner.origins.add(origin_of(url))
        if not await self._allows(owner.page if owner else None, url, kind.lower()):
            return _STOP
        if kind == "Document" and (frame in self.popups or (owner and frame in owner.popups)):
            if owner:
                await self.popups.add(frame, owner.page)
            return _GO_ON_AND_SHOW_ANSWER if await self.popups.navigate(event) else _STOP
        if kind == "Document" and owner is None and await self._owners.is_stray(frame):
            return _STOP
        if navigator is None:
            return _GO_ON_AND_SHOW_ANSWER if is_download(event) else _GO_ON
        navigator.unanswered = event["requestId"]
        return _GO_ON_AND_SHOW_ANSWER

    async def _is_foreign(self, frame: str) -> bool:
        return self._is_shared and not await self._owners.is_ours(frame)

    def _heading_for(self, url: str) -> Owner | None:
        for owner in self._owners.pages.values():
            if owner.heading_for and is_same_resource(owner.heading_for, url):
                return owner
        return None

    async def _answered(self, event: Event) -> _Command:
        headers = {each["name"].lower(): each["value"] for each in event.get("responseHeaders", ())}
        owners = self._owners.pages.values()
        navigator = next((each for each in owners if each.unanswered == event["requestId"]), None)
        status = event.get("responseStatusCode")
        answer = Response(event["request"]["url"], status, headers) if status else None
        self.popups.answered(event, answer)
        if navigator and answer:
            self._on_answer(navigator.page, answer)
        if navigator and "location" in headers:
            navigator.heading_for = resolve(event["request"]["url"], headers["location"])
        is_rules_file = not navigator and _RULES_FILE in headers.get("content-type", "").lower()
        if is_rules_file and not await self._is_foreign(event.get("frameId", "")):
            return _STOP
        return _GO_ON
