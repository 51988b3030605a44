"""Sessions of the Chrome DevTools Protocol on a whole browser."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    from playwright.async_api import Browser, CDPSession, Page

Event = dict[str, Any]

# For a request that may never come, as when a sandbox forbids the download.
_LONGEST_WAIT = 5.0


class BrowserSession(Protocol):
    """What we use of a DevTools session on the browser."""

    def on(self, event: str, listener: Callable[[Event], Awaitable[None] | None], /) -> None: ...

    async def send(self, method: str, params: dict[str, Any] | None = None) -> Event: ...

    async def detach(self) -> None: ...


def is_download(event: Event) -> bool:
    """A download is the one request for a document that has no network id."""
    return event["resourceType"] == "Document" and "networkId" not in event


async def session_of(page: "Page") -> tuple["CDPSession", Event]:
    """Return a new session on the page, and its target, whose id is that of its main frame."""
    session = await page.context.new_cdp_session(page)
    return session, (await session.send("Target.getTargetInfo"))["targetInfo"]


class DownloadSessions:
    """Keeps a session free for the next `<a download>`.

    A session sees one such download at a time, until its last byte, and lets any other go by
    unseen. So each download that begins brings a new session. `main` judges all other requests,
    and `on_paused` gets the events of the new sessions.
    """

    def __init__(
        self,
        new_session: Callable[[], Awaitable[BrowserSession]],
        main: BrowserSession,
        on_paused: Callable[[BrowserSession, Event], Awaitable[None]],
    ) -> None:
        self._new_session = new_session
        self._main = self._free = main
        self._on_paused = on_paused
        # For each download, the id of its latest hop and the session that judges it.
        self._session_of_download: dict[str, BrowserSession] = {}
        self._spares: set[BrowserSession] = set()
        self._starting = asyncio.Lock()
        self._renewed = asyncio.Event()
        self._renewals = 0

    async def begin_alone(self, begin: Callable[[], Awaitable[object]]) -> None:
        """Begin a download when a session is free, and hold up the next until one is again."""
        async with self._starting:
            if self._renewals:
                await self._renewed.wait()
            self._renewed.clear()
            # Its document may have gone meanwhile.
            with suppress(Exception):
                async with asyncio.timeout(_LONGEST_WAIT):
                    await begin()
                    await self._renewed.wait()

    async def should_judge(self, session: BrowserSession, event: Event) -> bool:
        """Several sessions may see a request, but it must take only one turn."""
        if not is_download(event):
            return session is self._main
        if earlier := event.get("redirectedRequestId"):
            if self._session_of_download.pop(earlier, None) is None:
                return False
        elif session is not self._free:
            return False
        self._session_of_download[event["requestId"]] = session
        if not earlier:
            await self._renew()
        return True

    def ended(self, event: Event) -> None:
        """Note that a request has had its response, or been stopped."""
        if event["requestId"] in self._session_of_download:
            # A redirect's next hop may never come: to another origin, Chromium navigates instead.
            delay = _LONGEST_WAIT if event.get("responseStatusCode", 0) // 100 == 3 else 0
            asyncio.get_running_loop().call_later(
                delay, self._session_of_download.pop, event["requestId"], None
            )

    async def close_idle(self) -> None:
        """Each session slows every navigation a little."""
        if idle := self._spares - {self._free, *self._session_of_download.values()}:
            self._spares -= idle
            await asyncio.gather(*(each.detach() for each in idle), return_exceptions=True)

    async def _renew(self) -> None:
        self._renewals += 1
        self._renewed.clear()
        # The browser may be closing.
        with suppress(Exception):
            session = await self._new_session()
            session.on("Fetch.requestPaused", partial(self._on_paused, session))
            await session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
            self._free = session
            self._spares.add(session)
        self._renewals -= 1
        if not self._renewals:
            self._renewed.set()


def is_remote(browser: Any) -> bool:
    """Tell whether a Playwright server runs the browser, whichever provider connected to it."""
    flag = browser._impl_obj._connection.is_remote
    # An attribute up to 1.64, and a method since.
    return bool(flag() if callable(flag) else flag)


class RemoteBrowser:
    """Opens sessions on a browser that a Playwright server runs, so that they end when we leave.

    When a client disconnects, the server closes its contexts, but not its sessions on the browser.
    One that stops requests would then stop every later client's for ever. So ours are opened from
    a blank page of our own, and Chromium ends them with that page, even if the crawl is killed.
    """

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
