"""Knows a call of a scraping API by its query, which holds both the page and a key."""

import re
from urllib.parse import parse_qsl

from ..formats.urls import origin_of

# The whole name, as `keyword`, `sort_key` and `page_token` belong to ordinary sites.
_names_a_key = re.compile(
    r"(x[-_])?((api|access|auth|secret)[-_]?)?(key|token)", re.IGNORECASE
).fullmatch


def is_api_call(url: str, page: str) -> bool:
    """An archive's URLs name a page too, but carry no key. An archive is a site of its own."""
    origin, query = origin_of(page), parse_qsl(url.partition("?")[2])
    names_page = origin is not None and any(origin_of(value) == origin for _, value in query)
    return names_page and origin_of(url) != origin and any(_names_a_key(name) for name, _ in query)
