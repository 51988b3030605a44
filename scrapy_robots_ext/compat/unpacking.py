"""Scrapy's own unpackers, which raise rather than pass a `max_size`."""

from collections.abc import Callable

from scrapy.utils import _compression

UNPACKERS: dict[str, Callable[..., bytes]] = {
    "br": _compression._unbrotli,
    "deflate": _compression._inflate,
    "zstd": _compression._unzstd,
}
