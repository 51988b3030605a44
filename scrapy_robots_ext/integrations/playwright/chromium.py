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
from .devtools import BrowserSession, DownloadSessions, Event, is_download, session_of
from .frames import FrameIndex, WatchedPage
from .popups import PopupEvents

if TYPE_CHECKING:
    from playwright.async_api import Page

# Speculation rules, which have to go, may also come in a file that a header names.
_RULES_FILE = "application/speculationrules+json"
_MAYBE_RULES_FILE = {"resourceType": "Other", "requestStage": "Response"}
_WITHOUT_REQUEST = ("sameDocument", "historySameDocument")
_CLOSE_AGAIN_AFTER = 0.5

_Command = tuple[str, dict[str, Any]]
_STOP: _Command = "Fetch.failRequest", {"errorReason": "BlockedByClient"}
_CONTINUE: _Command = "Fetch.continueRequest", {}
_CONTINUE_AND_SHOW_RESPONSE: _Command = "Fetch.continueRequest", {"interceptResponse": True}

# Scripts for the requests that Chromium would send past every DevTools session.

# Removes speculation rules, which ask for prefetches, and refuses background fetches. No DevTools
# command turns either off. An observer sees into no shadow root, so each needs its own.
STOP_UNSEEN_REQUESTS = """
const watch = root => {
    new MutationObserver(() => {
        root.querySelectorAll("script[type=speculationrules i]").forEach(rules => rules.remove());
    }).observe(root, {childList: true, subtree: true, attributeFilter: ["type"]});
    return root;
};
watch(document);
Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
    apply: (...call) => watch(Reflect.apply(...call)),
});
if (globalThis.BackgroundFetchManager) {
    BackgroundFetchManager.prototype.fetch = () => Promise.reject(new TypeError("Not permitted"));
}
"""

# Of several <a download> that begin at once, Chromium shows only the first. So each is called off,
# and begun again by itself. This runs in a world of its own, which the page cannot see.
_WORLD = "robots"
_ASK = "mayDownload"
_HOLD_DOWNLOADS = f"""
let isCleared = false;
globalThis.download = (href, download) => {{
    isCleared = true;
    Object.assign(document.createElement("a"), {{href, download}}).click();
    isCleared = false;
}};
globalThis.navigation?.addEventListener("navigate", event => {{
    const url = event.destination.url;
    if (event.downloadRequest !== null && url.startsWith("http") && !isCleared) {{
        event.preventDefault();
        {_ASK}(JSON.stringify([url, event.downloadRequest, self === top]));
    }}
}});
"""


class RequestInterceptor:
    """Pauses the requests of one browser, and lets each continue or stops it.

    `allows` gets a request's page if that is known, its URL, and its kind in lower case.

    The kind is "navigation" for the document of the page itself. `on_response` gets the site's
    response to one of those, before the page can act on it. In a browser that `is_shared` with
    other programs, the requests of their contexts pass untouched.
    """

    def __init__(
        self,
        session: BrowserSession,
        new_session: Callable[[], Awaitable[BrowserSession]],
        popups: PopupEvents,
        allows: Callable[["Page | None", str, str], Awaitable[bool]],
        on_response: Callable[["Page", Response], None],
        *,
        is_shared: bool,
    ) -> None:
        self._is_shared = is_shared
        self._session = session
        self.popups = popups
        self._allows = allows
        self._on_response = on_response
        self._frames = FrameIndex(session)
        self._downloads = DownloadSessions(new_session, session, self._request_paused)

    async def start(self, *, with_subrequests: bool) -> None:
        self._session.on("Fetch.requestPaused", partial(self._request_paused, self._session))
        # A service worker's request for a page is an XHR.
        patterns = [{}] if with_subrequests else [{"resourceType": x} for x in ("Document", "XHR")]
        await self._session.send("Fetch.enable", {"patterns": [*patterns, _MAYBE_RULES_FILE]})

    async def watch(self, page: "Page") -> None:
        if page in self._frames.pages:
            return
        session, target = await session_of(page)
        main_frame = target["targetId"]
        self._frames.add(
            owner := WatchedPage(page, session, main_frame), target["browserContextId"]
        )

        def began_navigating(event: Event) -> None:
            if event["frameId"] == main_frame and event["navigationType"] not in _WITHOUT_REQUEST:
                owner.navigating_to = event["url"]

        session.on("Page.frameStartedNavigating", began_navigating)
        session.on("Runtime.bindingCalled", partial(self._begin_download, owner))
        vars(page)["close"] = partial(self._close, page.close, main_frame)
        script = {"source": _HOLD_DOWNLOADS, "worldName": _WORLD}
        await asyncio.gather(
            session.send("Page.enable"),
            session.send("Runtime.enable"),
            session.send("Runtime.addBinding", {"name": _ASK, "executionContextName": _WORLD}),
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

    async def _begin_download(self, owner: WatchedPage, event: Event) -> None:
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
        await self._downloads.begin_alone(send)

    async def _request_paused(self, session: BrowserSession, event: Event) -> None:
        command = _STOP
        is_response = "responseStatusCode" in event or "responseErrorReason" in event
        try:
            if is_response:
                command = await self._received(event)
            elif await self._downloads.should_judge(session, event):
                command = await self._judge(event)
            else:
                command = _CONTINUE
        finally:
            # The page, or the browser, may have closed meanwhile.
            with suppress(Exception):
                await session.send(command[0], {"requestId": event["requestId"], **command[1]})
            if is_response or command is _STOP:
                self._downloads.ended(event)
        await self._downloads.close_idle()

    async def _judge(self, event: Event) -> _Command:
        """Find the request's page and its kind, and wait for the verdict and any turn."""
        request, frame, kind = event["request"], event.get("frameId", ""), event["resourceType"]
        url = request["url"]
        owner = await self._frames.owner_of(frame, request["headers"])
        if owner is None and await self._is_foreign(frame):
            return _CONTINUE
        if owner and frame == owner.main_frame:
            navigating = owner if kind == "Document" else None
        else:
            # A service worker may fetch a page in the browser's stead.
            navigating = self._page_navigating_to(url) if kind == "XHR" else None
        if navigating:
            owner, kind, navigating.navigating_to = navigating, "navigation", None
        if owner and kind in ("Document", "navigation"):
            owner.origins.add(origin_of(url))
        if not await self._allows(owner.page if owner else None, url, kind.lower()):
            return _STOP
        if kind == "Document" and (frame in self.popups or (owner and frame in owner.popups)):
            if owner:
                await self.popups.add(frame, owner.page)
            return _CONTINUE_AND_SHOW_RESPONSE if await self.popups.navigate(event) else _STOP
        if kind == "Document" and owner is None and await self._frames.is_orphan_popup(frame):
            return _STOP
        if navigating is None:
            return _CONTINUE_AND_SHOW_RESPONSE if is_download(event) else _CONTINUE
        navigating.pending_request = event["requestId"]
        return _CONTINUE_AND_SHOW_RESPONSE

    async def _is_foreign(self, frame: str) -> bool:
        return self._is_shared and not await self._frames.is_ours(frame)

    def _page_navigating_to(self, url: str) -> WatchedPage | None:
        for owner in self._frames.pages.values():
            if owner.navigating_to and is_same_resource(owner.navigating_to, url):
                return owner
        return None

    async def _received(self, event: Event) -> _Command:
        headers = {each["name"].lower(): each["value"] for each in event.get("responseHeaders", ())}
        owners = self._frames.pages.values()
        navigating = next(
            (each for each in owners if each.pending_request == event["requestId"]), None
        )
        status = event.get("responseStatusCode")
        response = Response(event["request"]["url"], status, headers) if status else None
        self.popups.received(event, response)
        if navigating and response:
            self._on_response(navigating.page, response)
        if navigating and "location" in headers:
            navigating.navigating_to = resolve(event["request"]["url"], headers["location"])
        is_rules_file = not navigating and _RULES_FILE in headers.get("content-type", "").lower()
        if is_rules_file and not await self._is_foreign(event.get("frameId", "")):
            return _STOP
        return _CONTINUE
