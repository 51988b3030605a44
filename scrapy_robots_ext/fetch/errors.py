"""Tells a dead link from an outage, whichever download handler raised the error."""

import socket
import ssl
from collections.abc import Iterator

from OpenSSL import SSL
from service_identity import CertificateError, VerificationError
from twisted.internet import error as twisted_error
from twisted.python.failure import Failure as TwistedFailure

from ..compat.requests import NAME_ERRORS, REFUSED_ERRORS

_TLS_ERRORS = (ssl.SSLError, SSL.Error, CertificateError, VerificationError)
# These say that the connection was dropped or was slow, not that the two sides disagree.
_TLS_BREAKS = (
    *(ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ssl.SSLWantReadError),
    *(ssl.SSLWantWriteError, SSL.SysCallError, SSL.ZeroReturnError),
)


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


def _chain(error: BaseException, depth: int = 12) -> Iterator[BaseException]:
    """Yield the error and all that led to it. Twisted keeps those in `reasons`."""
    yield error
    parts = [*getattr(error, "reasons", ()), *getattr(error, "exceptions", ())]
    for each in [*parts, error.__cause__ or error.__context__] if depth else ():
        cause = each.value if isinstance(each, TwistedFailure) else each
        if isinstance(cause, BaseException):
            yield from _chain(cause, depth - 1)
