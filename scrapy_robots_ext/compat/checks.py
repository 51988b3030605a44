"""Finds out that Scrapy has changed beneath us, before any request depends on it."""

from operator import attrgetter

import scrapy


class UnsupportedScrapy(RuntimeError):
    """The crawl stops, as it could not be kept within the sites' rules and paces."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"scrapy-robots-ext cannot protect this crawl: {finding}. This Scrapy "
            f"({scrapy.__version__}), or a DOWNLOADER of your own, works in a way that the "
            "add-on does not know. Upgrade scrapy-robots-ext, or go back to an earlier Scrapy."
        )


def require(owner: object, *paths: str) -> None:
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError:
            raise UnsupportedScrapy(f"{type(owner).__name__} has no {path}") from None
