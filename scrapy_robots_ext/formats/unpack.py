"""Unpacks a body piece by piece, so that a gzip bomb costs no more than is read."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO, Any

_PIECE = 32 * 1024
# A `.gz` file that the server packed again on the way has two.
_MAX_LAYERS = 2


class BrokenGzip(ValueError):
    """The gzip data is damaged or cut short."""


def is_gzip(body: bytes) -> bool:
    return body.startswith(b"\x1f\x8b")


def unpack(body: bytes | IO[bytes]) -> Iterator[bytes]:
    """Yield the content in pieces. Damage raises BrokenGzip after all that precedes it."""
    stream: Any = body if hasattr(body, "read") else io.BytesIO(body)
    start = stream.read(2)
    stream.seek(-len(start), io.SEEK_CUR)
    try:
        for _ in range(_MAX_LAYERS):
            if is_gzip(start):
                stream = gzip.GzipFile(fileobj=stream, mode="rb")
                start = stream.peek(2)
        # On a gzip file `read` would lose what it had unpacked before the damage.
        read = stream.read1 if isinstance(stream, gzip.GzipFile) else stream.read
        while piece := read(_PIECE):
            yield piece
    except (EOFError, OSError, zlib.error) as error:
        raise BrokenGzip(str(error)) from error
