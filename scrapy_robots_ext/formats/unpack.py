"""Unpacks a body piece by piece, so that a gzip bomb costs no more than is read."""

import gzip
import io
import zlib
from collections.abc import Iterator

_PIECE = 32 * 1024
# A `.gz` file that the server packed again on the way has two.
_MAX_LAYERS = 2


class BrokenGzip(ValueError):
    pass


def is_gzip(body: bytes) -> bool:
    return body.startswith(b"\x1f\x8b")


def unpack(body: bytes) -> Iterator[bytes]:
    """Yield the content in pieces. Damage raises BrokenGzip after all that precedes it."""
    stream: io.BufferedIOBase = io.BytesIO(body)
    start = body
    try:
        for _ in range(_MAX_LAYERS):
            if is_gzip(start):
                stream = gzip.GzipFile(fileobj=stream, mode="rb")
                start = stream.peek(2)
        while piece := stream.read1(_PIECE):
            yield piece
    except (EOFError, OSError, zlib.error) as error:
        raise BrokenGzip(str(error)) from error
