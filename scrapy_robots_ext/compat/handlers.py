"""What Scrapy's download handlers do with a request, where they do not say."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.error import DNSLookupError

from .guard import require

# For Scrapy's handlers whose client resends at once when a reused connection drops: the attribute
# that holds the client, and its switch. httpx and HTTP/2 never resend.
_RESEND_SWITCHES = {
    "HTTP11DownloadHandler": ("_pool", "retryAutomatically"),
    "AiohttpDownloadHandler": ("_session", "_retry_connection"),
}
_HTTP_HANDLERS = (*_RESEND_SWITCHES, "H2DownloadHandler", "HttpxDownloadHandler")
_on_resend: ContextVar[Callable[[], None] | None] = ContextVar("on resend", default=None)


class Handlers:
    """Looks into the download handler that a request would get."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_reactor = crawler.settings.getbool("TWISTED_REACTOR_ENABLED", True)
        self._watchers: dict[Request, Callable[[Any], None]] = {}
        self._http2_pools: set[object] = set()
        self._watched_clients: set[int] = set()
        # By the handler's id, as a plugin's need not be hashable.
        self._switches: dict[int, list[tuple[object, str]]] = {}

    def attach(self, *, paces: bool) -> None:
        """Check the private parts of the HTTP handlers. A lazy one is loaded for that."""
        handlers: Any = self._crawler.engine.downloader.handlers
        require(handlers, "_get_handler")
        for handler in map(handlers._get_handler, ("http", "https")):
            if _is_scrapys(handler, "H2DownloadHandler"):
                require(handler, "_pool.get_connection", "_pool._pending_requests")
            if paces:
                self._resend_switches(handler)

    def allow_resending(self, request: Request, *, allowed: bool) -> None:
        """Let the request's client resend at once when a reused connection drops, or stop it.

        Clients read the switch as a download starts, so it can differ for each request.
        """
        for client, switch in self._resend_switches(self._handler(request)):
            setattr(client, switch, allowed)

    @contextmanager
    def on_resend(self, request: Request, call: Callable[[], None]) -> Iterator[None]:
        """Call when the request's client resends it, which no signal or middleware hears of."""
        for client, switch in self._resend_switches(self._handler(request)):
            if id(client) not in self._watched_clients:
                self._watched_clients.add(id(client))
                (_watch_twisted if switch == "retryAutomatically" else _watch_aiohttp)(client)
        _on_resend.set(call)
        try:
            yield
        finally:
            _on_resend.set(None)

    def is_plain(self, request: Request) -> bool:
        """Tell whether its handler is one of Scrapy's, which make one request for each."""
        handler = self._handler(request)
        return any(_is_scrapys(handler, name) for name in _HTTP_HANDLERS)

    def connects_directly(self, request: Request) -> bool:
        """Tell whether the name is looked up here. A proxy or a plugin may do that elsewhere."""
        is_scrapys = type(self._handler(request)).__module__.startswith("scrapy.")
        return is_scrapys and not request.meta.get("proxy")

    def is_from(self, package: str, request: Request) -> bool:
        """Tell whether the request's handler is the package's own, or derives from that."""
        classes = type(self._handler(request)).__mro__
        return any(each.__module__.startswith(f"{package}.") for each in classes)

    async def address_of(self, host: str) -> str | None:
        """Ask the resolver that the handlers ask. They report a failure themselves."""
        with suppress(DNSLookupError, OSError, ValueError):
            if self._has_reactor:
                from twisted.internet import reactor

                return str(await maybe_deferred_to_future(cast("Any", reactor).resolve(host)))
            return str((await asyncio.get_running_loop().getaddrinfo(host, None))[0][4][0])
        return None

    @contextmanager
    def limiting_http2(self, request: Request, max_size: int) -> Iterator[None]:
        """End the body past `max_size`, and hang up on a server that never finished it.

        Twisted's HTTP/2 handler keeps the connection of a cancelled download. Up to Scrapy 2.17
        it does not send `bytes_received`, and tells no request that connecting has failed.
        """
        handler: Any = self._handler(request)
        if not _is_scrapys(handler, "H2DownloadHandler"):
            yield
            return
        self._watch_pool(handler._pool)
        streams: list[Any] = []

        def watch(stream: Any) -> None:
            require(stream, "receive_data", "_response", "_protocol.streams")
            streams.append(stream)
            stream.receive_data = partial(_receive_up_to, max_size, stream, stream.receive_data)

        self._watchers[request] = watch
        try:
            yield
        except BaseException:
            for stream in streams:
                if not stream._protocol.streams:
                    stream._protocol.transport.abortConnection()
            raise
        finally:
            del self._watchers[request]

    def _handler(self, request: Request) -> object:
        handlers: Any = self._crawler.engine.downloader.handlers
        name = request.meta.get("download_handler") or urlparse_cached(request).scheme
        return handlers._get_handler(name)

    def _resend_switches(self, handler: object) -> list[tuple[object, str]]:
        if (switches := self._switches.get(id(handler))) is None:
            switches = []
            # A plugin's handler may keep one of Scrapy's for the requests that it does not take.
            for each in (handler, *getattr(handler, "__dict__", {}).values()):
                for name, (client, switch) in _RESEND_SWITCHES.items():
                    if _is_scrapys(each, name):
                        require(each, f"{client}.{switch}")
                        switches.append((getattr(each, client), switch))
            self._switches[id(handler)] = switches
        return switches

    def _watch_pool(self, pool: Any) -> None:
        if pool not in self._http2_pools:
            self._http2_pools.add(pool)
            pool.get_connection = partial(self._get_connection, pool, pool.get_connection)

    def _get_connection(
        self, pool: Any, get: Callable[..., Any], key: object, uri: object, endpoint: Any
    ) -> Any:
        def connect(factory: object) -> Any:
            attempts.append(endpoint.connect(factory))
            return attempts[-1]

        def fail_waiters(failure: object) -> None:
            for waiter in pool._pending_requests.pop(key, ()):
                waiter.errback(failure)

        attempts: list[Any] = []
        connection = get(key, uri, SimpleNamespace(connect=connect))
        for attempt in attempts:
            attempt.addErrback(fail_waiters)
        return connection.addCallback(self._watch_connection)

    def _watch_connection(self, connection: Any) -> Any:
        def new_stream(request: Request, *args: Any) -> Any:
            stream = original(request, *args)
            if watch := self._watchers.get(request):
                watch(stream)
            return stream

        if "_new_stream" not in vars(connection):
            original, connection._new_stream = connection._new_stream, new_stream
        return connection


def _is_scrapys(handler: object, name: str) -> bool:
    """By name, as importing a handler needs its optional packages."""
    classes = type(handler).__mro__
    return any(each.__name__ == name and each.__module__.startswith("scrapy.") for each in classes)


def _watch_twisted(pool: Any) -> None:
    """The pool wraps a reused connection in an object that opens a new one to resend."""
    get_connection = pool.getConnection

    def reconnect(connect: Callable[[], object], call: Callable[[], None]) -> object:
        call()
        return connect()

    def watch(connection: Any, call: Callable[[], None] | None) -> Any:
        if call and (connect := getattr(connection, "_newConnection", None)):
            connection._newConnection = partial(reconnect, connect, call)
        return connection

    pool.getConnection = lambda *args: get_connection(*args).addCallback(watch, _on_resend.get())


def _watch_aiohttp(session: Any) -> None:
    """A trace's context lasts through both tries of a request."""
    from aiohttp import TraceConfig

    async def try_begins(_: object, context: SimpleNamespace, __: object) -> None:
        if getattr(context, "has_tried", False) and (call := _on_resend.get()):
            call()
        context.has_tried = True

    trace = TraceConfig()
    trace.on_connection_create_start.append(try_begins)
    trace.on_connection_reuseconn.append(try_begins)
    trace.freeze()
    session.trace_configs.append(trace)


def _receive_up_to(limit: int, stream: Any, receive: Callable[..., None], *args: Any) -> None:
    receive(*args)
    if not stream.metadata["stream_closed_server"] and stream._response["body"].tell() > limit:
        stream._protocol.conn.reset_stream(stream.stream_id)
        stream.close(sys.modules[type(stream).__module__].StreamCloseReason.ENDED)
