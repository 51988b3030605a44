"""What a response to one of our fetches means, or the error that came in its place.

A response that is not the file is never permission. An error is a dead link or an outage, and each
download handler has classes of its own for them.
"""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress

from OpenSSL import SSL
from scrapy import Request
from scrapy.http import Response
from service_identity import CertificateError, VerificationError
from twisted.internet import error as twisted_error
from twisted.python.failure import Failure as TwistedFailure
from w3lib.url import safe_url_string

from ..compat.middlewares import UNPACKERS
from ..compat.requests import header
from ..compat.versions import NAME_ERRORS, REFUSED_ERRORS
from ..formats.challenges import MAX_CHALLENGE_SIZE, challenge_in_headers, challenge_in_page
from ..formats.records import MAX_SIZE, unwrapped
from ..formats.text import printable, without_credentials
from ..formats.unpack import is_gzip, unpack
from ..formats.urls import resolve
from ..policy.files import REDIRECTS, FetchFailure, FileResponse, Source, source_of

# A challenge packs to less, so no larger page is unpacked to look for one.
_MAX_PACKED_CHALLENGE = MAX_CHALLENGE_SIZE // 4
_begins_with_tag = re.compile(rb"(\xef\xbb\xbf)?\s*<").match
_has_record = re.compile(
    rb'^(\xef\xbb\xbf)?[ \t]*user-agent[ \t]*:|"tdm-reservation"', re.IGNORECASE | re.MULTILINE
).search
_GZIP = ("gzip", "x-gzip")
# Servers that mean "not packed" also write a character set there.
_says_unpacked = re.compile(
    r"|identity|none|binary|[78]bit|utf-?8|(us-)?ascii|iso-8859-\d+"
).fullmatch
# Every packing has such bytes near its start, and no text has.
_has_control_byte = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]").search
_MAX_LAYERS = 5
# The most bytes that a packing makes of an empty file.
_EMPTY_PACK = 13

_TLS_ERRORS = (ssl.SSLError, SSL.Error, CertificateError, VerificationError)
# These say that the connection was dropped or was slow, not that the two sides disagree.
_TLS_BREAKS = (
    *(ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ssl.SSLWantReadError),
    *(ssl.SSLWantWriteError, SSL.SysCallError, SSL.ZeroReturnError),
)


def meaning_of(response: Response) -> FileResponse | FetchFailure | str:
    """Return what the response means, or where it redirects to."""
    status, url = response.status, without_credentials(response.url)
    if vendor := challenge_of(response):
        return FetchFailure(f"a bot challenge of {vendor}, with HTTP {status}", status)
    if status in REDIRECTS and (location := response.headers.get("Location")):
        try:
            return resolve(url, safe_url_string(location)) or ""
        except ValueError:
            return ""
    source = source_of(status)
    if source is None:
        return FetchFailure(f"HTTP {status}", status)
    # A middleware's own response has not come by us before.
    body = unpacked(response).body if source is Source.FILE else b""
    if status == 202 and _is_page(response, body):
        # Bot managers use this status for their challenges, and not all add a header.
        return FetchFailure("a bot challenge with HTTP 202", status)
    return FileResponse(source, status, url, body)


def challenge_of(response: Response) -> str | None:
    """Return whose bot challenge the response is, if it is one. Its body may still be packed."""
    if vendor := challenge_in_headers(dict.items(response.headers)):
        return vendor
    body = response.body
    if len(body) > MAX_CHALLENGE_SIZE or "html" not in header(response, "Content-Type"):
        return None
    if encoding := "gzip" if is_gzip(body) else header(response, "Content-Encoding").lower():
        if len(body) > _MAX_PACKED_CHALLENGE:
            return None
        # Each packing has errors of its own. Scrapy's middleware will report them.
        with suppress(Exception):
            body = unpack_once(encoding, body)
    return challenge_in_page(body)


def _is_page(response: Response, body: bytes) -> bool:
    is_html = "html" in header(response, "Content-Type").lower() or _begins_with_tag(body)
    return bool(is_html) and not _has_record(unwrapped(body))


def unpacked(response: Response) -> Response:
    """Unpack to just past the size limit, before Scrapy's middleware would unpack it all."""
    labels = b",".join(response.headers.pop("Content-Encoding", None) or ()).decode("latin-1")
    if source_of(response.status) is not Source.FILE:
        return response
    names = [name.strip().lower() for name in labels.split(",")]
    names = [name for name in names if not _says_unpacked(name)]
    if len(names) > _MAX_LAYERS:
        raise ValueError(f"it is packed more than {_MAX_LAYERS} times")
    body = response.body
    for name in reversed(names):
        body = unpack_once(name, body)
    if is_gzip(body):
        body = unpack_once("gzip", body)
    if is_gzip(body):
        raise ValueError("it is packed more often than its Content-Encoding says")
    return response if body is response.body else response.replace(body=body)


def unpack_once(name: str, body: bytes) -> bytes:
    if name not in _GZIP and name not in UNPACKERS:
        raise ValueError(f"it has the unknown Content-Encoding {printable(name)}")
    if is_gzip(body):
        content = bytearray()
        for piece in unpack(body):
            content += piece
            if len(content) > MAX_SIZE:
                break
        return bytes(content)
    if _is_text(body):
        # A proxy or a download handler has unpacked it, and left the header.
        return body
    if name in UNPACKERS and (plain := UNPACKERS[name](body, max_size=MAX_SIZE)):
        return plain
    if len(body) > _EMPTY_PACK:
        raise ValueError(f"it is not packed as {name}, as its Content-Encoding says")
    return b""


def _is_text(body: bytes) -> bool:
    return body.startswith((b"\xff\xfe", b"\xfe\xff")) or not _has_control_byte(body, 0, 1024)


def is_unresolved(error: BaseException) -> bool:
    return any(isinstance(each, (*NAME_ERRORS, socket.gaierror)) for each in _chain(error))


def is_refused(error: BaseException) -> bool:
    # Scrapy's own class is not enough: httpx and aiohttp give it to any failure to connect.
    chain = list(_chain(error))
    refusals = (ConnectionRefusedError, twisted_error.ConnectionRefusedError)
    return any(isinstance(each, refusals) for each in chain) or isinstance(
        chain[-1], REFUSED_ERRORS
    )


def tls_fault(error: BaseException) -> BaseException | None:
    for each in _chain(error):
        is_break = isinstance(each, _TLS_BREAKS) or "unexpected eof" in str(each).lower()
        if isinstance(each, _TLS_ERRORS) and not is_break:
            return each
    return None


def never_connected(request: Request, error: BaseException) -> bool:
    """Tell whether the download failed before the site could see its request."""
    # With a latency, headers have arrived.
    return "download_latency" not in request.meta and bool(
        is_refused(error) or is_unresolved(error) or tls_fault(error)
    )


def _chain(error: BaseException, depth: int = 12) -> Iterator[BaseException]:
    """Yield the error and all that led to it. Twisted keeps those in `reasons`."""
    yield error
    parts = [*getattr(error, "reasons", ()), *getattr(error, "exceptions", ())]
    for each in [*parts, error.__cause__ or error.__context__] if depth else ():
        cause = each.value if isinstance(each, TwistedFailure) else each
        if isinstance(cause, BaseException):
            yield from _chain(cause, depth - 1)
