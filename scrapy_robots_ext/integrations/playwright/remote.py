"""DevTools sessions on a browser that a Playwright server runs, which end when we leave.

When a client disconnects, the server closes its contexts, but not its sessions on the browser.
One that stops requests would then stop every later client's for ever. So ours are opened from a
blank page of our own, and Chromium ends them with that page, even after the crawl was killed.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TYPE_CHECKING, Any, Self

from .sessions import Event

if TYPE_CHECKING:
    from playwright.async_api import Browser, CDPSession, Page


class RemoteBrowser:
    def __init__(self, blank_page: "Page", page_session: "CDPSession", browser_id: str) -> None:
        self.blank_page = blank_page
        self._page_session = page_session
        self._browser_id = browser_id
        self._sessions: dict[str, NestedSession] = {}
        page_session.on("Target.receivedMessageFromTarget", self._received)
        page_session.on("Target.detachedFromTarget", lambda event: self._end(event["sessionId"]))
        blank_page.once("close", lambda _: self._end(*self._sessions))

    @classmethod
    async def connect(cls, browser: "Browser") -> Self:
        page = await browser.new_page()
        page_session = await page.context.new_cdp_session(page)
        # Only a session on the browser can learn its id.
        direct = await browser.new_browser_cdp_session()
        browser_id = (await direct.send("Target.getTargetInfo"))["targetInfo"]["targetId"]
        remote = cls(page, page_session, browser_id)
        # The browser can be found by that id for as long as any session is on it.
        await remote.new_session()
        await direct.detach()
        return remote

    async def new_session(self) -> "NestedSession":
        reply = await self._page_session.send(
            "Target.attachToTarget", {"targetId": self._browser_id}
        )
        session_id = reply["sessionId"]
        self._sessions[session_id] = NestedSession(self._page_session, session_id)
        return self._sessions[session_id]

    def _received(self, event: Event) -> None:
        if session := self._sessions.get(event["sessionId"]):
            session.receive(json.loads(event["message"]))

    def _end(self, *session_ids: str) -> None:
        for session_id in session_ids:
            if session := self._sessions.pop(session_id, None):
                session.fail_commands()


class NestedSession:
    """Acts as Playwright's `CDPSession`, with its messages inside those of another session."""

    def __init__(self, outer: "CDPSession", session_id: str) -> None:
        self._outer = outer
        self._address = {"sessionId": session_id}
        self._ids = count(1)
        self._replies: dict[int, asyncio.Future[Event]] = {}
        self._listeners: dict[str, Callable[[Event], Awaitable[None] | None]] = {}
        self._tasks: set[asyncio.Future[None]] = set()

    def on(self, event: str, listener: Callable[[Event], Awaitable[None] | None], /) -> None:
        self._listeners[event] = listener

    async def send(self, method: str, params: dict[str, Any] | None = None) -> Event:
        command_id = next(self._ids)
        reply = self._replies[command_id] = asyncio.Future()
        message = json.dumps({"id": command_id, "method": method, "params": params or {}})
        try:
            await self._outer.send(
                "Target.sendMessageToTarget", self._address | {"message": message}
            )
            await reply
        finally:
            del self._replies[command_id]
        if "error" in reply.result():
            raise RuntimeError(f"{method}: {reply.result()['error']['message']}")
        return dict(reply.result()["result"])

    async def detach(self) -> None:
        await self._outer.send("Target.detachFromTarget", self._address)

    def receive(self, message: Event) -> None:
        if "id" in message:
            if (reply := self._replies.get(message["id"])) and not reply.done():
                reply.set_result(message)
            return
        listener = self._listeners.get(message["method"])
        if listener and (work := listener(message["params"])):
            self._tasks.add(task := asyncio.ensure_future(work))
            task.add_done_callback(self._tasks.discard)

    def fail_commands(self) -> None:
        for command_id in self._replies:
            self.receive({"id": command_id, "error": {"message": "the session has ended"}})
