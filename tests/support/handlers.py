"""Scrapy's download handlers, and HTTPS sites that each of them can talk to."""

import asyncio
import ssl
import time
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from tempfile import NamedTemporaryFile

import pytest
import scrapy
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from scrapy.utils.misc import load_object

from .crawling import REACTOR
from .server import Hit, HttpConnection, Reply

OPENSSL = tuple(map(int, version("pyOpenSSL").split(".")[:2]))
# Each handler's class, and the event loops that it runs under.
HANDLERS = {
    "twisted": ("http11.HTTP11DownloadHandler", ("asyncio", "default")),
    "http2": ("http2.H2DownloadHandler", ("asyncio", "default")),
    "httpx": ("_httpx.HttpxDownloadHandler", ("asyncio", "none")),
    "aiohttp": ("_aiohttp.AiohttpDownloadHandler", ("asyncio", "none")),
}


def handler_settings(name):
    """Return the settings that choose a handler, or skip the test where it cannot run."""
    path, reactors = HANDLERS[name]
    path = f"scrapy.core.downloader.handlers.{path}"
    if REACTOR not in reactors:
        pytest.skip(f"{name} does not run under this event loop")
    if name == "http2" and scrapy.version_info < (2, 15) and OPENSSL > (25, 0):
        pytest.skip("this Scrapy's HTTP/2 handler cannot connect with this pyOpenSSL")
    try:
        getattr(load_object(path), "_check_deps_installed", bool)()
    except Exception as error:
        pytest.skip(f"this Scrapy has no {name} handler: {error}")
    schemes = ["https"] if name == "http2" else ["http", "https"]
    return {"DOWNLOAD_HANDLERS": dict.fromkeys(schemes, path)}


@cache
def tls_context():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    valid = datetime(2020, 1, 1), datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1", "h2"])
    with NamedTemporaryFile() as pem:
        pem.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        pem.write(certificate.sign(key, SHA256()).public_bytes(Encoding.PEM))
        pem.flush()
        context.load_cert_chain(pem.name)
    return context


@dataclass
class Endless(Reply):
    """Sends the body, and then `piece` after every `pause` for as long as anyone listens."""

    piece: bytes = b"#\n"
    pause: float = 0.05
    sent: int = 0


class _Http1OrHttp2(HttpConnection):
    """Speaks HTTP/2 to a client that offers nothing else, and can send without end."""

    http2 = None

    def connection_made(self, transport):
        super().connection_made(transport)
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() == "h2":
            self.http2 = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
            self.http2.initiate_connection()
            self.streams = {}

    def data_received(self, data):
        if not self.http2:
            return super().data_received(data)
        for event in self.http2.receive_data(data):
            if isinstance(event, events.RequestReceived):
                headers = dict(event.headers)
                hit = Hit(headers[":path"], headers[":path"], headers, time.monotonic())
                self.site.hits.append(hit)
                reply = self.site.reply_to(hit)
                task = asyncio.ensure_future(self.respond_on_stream(event.stream_id, hit, reply))
                self.streams[event.stream_id] = task
            elif isinstance(event, events.StreamReset):
                self.streams[event.stream_id].cancel()
        return self.transport.write(self.http2.data_to_send())

    def connection_lost(self, error):
        super().connection_lost(error)
        for task in self.streams.values() if self.http2 else ():
            task.cancel()

    def respond(self, hit, reply):
        if not isinstance(reply, Endless):
            return super().respond(hit, reply)
        self.transport.write(b"HTTP/1.1 200 X\r\n\r\n" + reply.body.encode())
        return self.drip(reply)

    def drip(self, reply):
        if not self.transport.is_closing():
            if not self.transport.get_write_buffer_size():
                self.transport.write(reply.piece)
                reply.sent += len(reply.piece)
            asyncio.get_running_loop().call_later(reply.pause, self.drip, reply)

    async def respond_on_stream(self, stream, hit, reply):
        await asyncio.sleep(reply.delay)
        if reply.fault == "hang":
            return
        hit.replied_at = time.monotonic()
        headers = [(name.lower(), value) for name, value in reply.headers.items()]
        self.http2.send_headers(stream, [(":status", str(reply.status)), *headers])
        await self.send(stream, reply.body.encode() if isinstance(reply.body, str) else reply.body)
        while isinstance(reply, Endless):
            reply.sent += len(reply.piece)
            await self.send(stream, reply.piece)
            await asyncio.sleep(reply.pause)
        self.http2.end_stream(stream)
        self.transport.write(self.http2.data_to_send())

    async def send(self, stream, data):
        while data:
            size = min(self.http2.local_flow_control_window(stream), 16384)
            if size:
                self.http2.send_data(stream, data[:size])
                self.transport.write(self.http2.data_to_send())
            data = data[size:]
            await asyncio.sleep(0 if size else 0.001)


def secure_site(web, robots=None, routes=()):
    return web.site(robots, routes, tls=tls_context(), protocol=_Http1OrHttp2)
