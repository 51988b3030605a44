"""Loopback web sites that record what they see, for tests and benchmarks."""

import asyncio
import random
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import urlsplit


@dataclass
class Reply:
    body: bytes | str = b"<html><body>page</body></html>"
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    # "reset" drops the connection, "hang" never answers, "cut" sends half of the body.
    fault: str | None = None


def redirect(location, status=302):
    return Reply(b"", status, {"Location": location})


def in_turn(*replies):
    """Give each reply once, and the last one from then on."""
    left = list(replies)
    return lambda hit: left.pop(0) if len(left) > 1 else left[0]


@dataclass
class Hit:
    target: str
    path: str
    headers: dict
    at: float
    # Taken before the reply is written, so a measured gap is never too short.
    replied_at: float | None = None


class Site:
    """A route is a Reply, a body, or a function from the Hit to either."""

    def __init__(self, host, routes, latency):
        self.host, self.routes, self.latency = host, routes, latency
        self.default = Reply()
        self.hits = []
        self.url = self.port = None

    @property
    def pages(self):
        return [hit for hit in self.hits if hit.path != "/robots.txt"]

    @property
    def paths(self):
        return sorted(hit.path for hit in self.pages)

    @property
    def fetches(self):
        return [hit for hit in self.hits if hit.path == "/robots.txt"]

    def urls(self, count, prefix="/p"):
        return [f"{self.url}{prefix}{number}" for number in range(count)]

    @property
    def gaps(self):
        return gaps_of(self.pages)

    def reply_to(self, hit):
        reply = self.routes.get(hit.path, self.default)
        reply = reply(hit) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)


def gaps_of(hits):
    """Seconds from the end of each response to the arrival of the next request."""
    hits = sorted(hits, key=lambda hit: hit.at)
    return [after.at - (before.replied_at or before.at) for before, after in pairwise(hits)]


class HttpConnection(asyncio.Protocol):
    def __init__(self, site, connections):
        self.site, self.connections, self.buffer = site, connections, b""

    def connection_made(self, transport):
        self.transport = transport
        self.connections.add(transport)

    def connection_lost(self, error):
        self.connections.discard(self.transport)

    def data_received(self, data):
        self.buffer += data
        head, found, rest = self.buffer.partition(b"\r\n\r\n")
        if not found:
            return
        first, *lines = head.decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        if len(rest) < int(headers.get("content-length", 0)):
            return
        self.buffer = b""
        target = path = first.split(" ")[1]
        if not target.startswith("/"):
            path = urlsplit(target)._replace(scheme="", netloc="").geturl()
        hit = Hit(target, path, headers, time.monotonic())
        self.site.hits.append(hit)
        reply = self.site.reply_to(hit)
        if delay := reply.delay or self.site.latency:
            asyncio.get_running_loop().call_later(delay, self.respond, hit, reply)
        else:
            self.respond(hit, reply)

    def respond(self, hit, reply):
        if reply.fault == "hang" or self.transport.is_closing():
            return
        hit.replied_at = time.monotonic()
        if reply.fault == "reset":
            linger = struct.pack("ii", 1, 0)
            raw = self.transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.transport.abort()
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        kind = "text/plain" if hit.path.endswith(".txt") else "text/html"
        kind = "application/xml" if hit.path.endswith(".xml") else kind
        headers = {"Content-Type": kind, "Content-Length": len(body), **reply.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        sent = body[: len(body) // 2] if reply.fault == "cut" else body
        self.transport.write(f"HTTP/1.1 {reply.status} X\r\n{head}\r\n".encode() + sent)
        if reply.fault == "cut" or headers.get("Connection") == "close":
            self.transport.close()


class Web:
    """Serves sites from one thread. Each gets a loopback address of its own."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._servers, self._connections = {}, set()
        self._network = random.SystemRandom().randrange(1, 255)

    def site(
        self, robots=None, routes=(), *, host=None, latency=0.0, tls=None, protocol=HttpConnection
    ):
        count = len(self._servers)
        host = host or f"127.{self._network}.{count // 250}.{count % 250 + 1}"
        robots = Reply("not found", 404) if robots is None else robots
        site = Site(host, {"/robots.txt": robots, **dict(routes)}, latency)
        server = self._servers[site] = self._call(
            self._loop.create_server(
                lambda: protocol(site, self._connections), host, 0, ssl=tls, backlog=1024
            )
        )
        site.port = server.sockets[0].getsockname()[1]
        site.url = f"{'https' if tls else 'http'}://{host}:{site.port}"
        return site

    def close(self):
        """Take every site offline."""

        async def stop():
            for server in self._servers.values():
                for listener in server.sockets:
                    self._loop.remove_reader(listener.fileno())
            # A connection that has just been accepted takes some turns to be made. If its server
            # closed meanwhile, asyncio would leave the socket open.
            for _ in range(4):
                await asyncio.sleep(0)
            for server in self._servers.values():
                server.close()
            for connection in list(self._connections):
                connection.abort()
            await asyncio.sleep(0)

        if not self._loop.is_closed():
            self._call(stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
