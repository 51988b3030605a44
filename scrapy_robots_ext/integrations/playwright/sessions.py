"""Keeps a DevTools session free for the next `<a download>`.

A session sees one such download at a time, until its last byte, and lets any other go by unseen.
So each download that begins brings a new session. A browser without downloads has only one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page

Event = dict[str, Any]

# For a request that may never come, as when a sandbox forbids the download.
_PATIENCE = 5.0


class Session(Protocol):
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


class Sessions:
    """`main` judges all but downloads. `on_paused` gets the events of the other sessions."""

    def __init__(
        self,
        new_session: Callable[[], Awaitable[Session]],
        main: Session,
        on_paused: Callable[[Session, Event], Awaitable[None]],
    ) -> None:
        self._new_session = new_session
        self._main = self._free = main
        self._on_paused = on_paused
        # For each download, the id of its latest hop and the session that judges it.
        self._judges: dict[str, Session] = {}
        self._spares: set[Session] = set()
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
                async with asyncio.timeout(_PATIENCE):
                    await begin()
                    await self._renewed.wait()

    async def is_to_judge(self, session: Session, event: Event) -> bool:
        """Several sessions may see a request, but it must take only one turn."""
        if not is_download(event):
            return session is self._main
        if earlier := event.get("redirectedRequestId"):
            if self._judges.pop(earlier, None) is None:
                return False
        elif session is not self._free:
            return False
        self._judges[event["requestId"]] = session
        if not earlier:
            await self._renew()
        return True

    def ended(self, event: Event) -> None:
        """Note that a request has been answered or stopped."""
        if event["requestId"] in self._judges:
            # A redirect's next hop may never come: to another origin, Chromium navigates instead.
            delay = _PATIENCE if event.get("responseStatusCode", 0) // 100 == 3 else 0
            asyncio.get_running_loop().call_later(delay, self._judges.pop, event["requestId"], None)

    async def close_idle(self) -> None:
        """Each session slows every navigation a little."""
        if idle := self._spares - {self._free, *self._judges.values()}:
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
