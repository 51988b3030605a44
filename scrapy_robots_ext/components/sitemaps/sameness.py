"""When two requests are the same in all that the spider chose.

The keys are kept in the duplicate filter, so they must be equal across runs and workers.
"""

import marshal
from hashlib import blake2b
from inspect import isfunction
from typing import Any
from uuid import uuid4

from scrapy import Request, Spider

from ..compat.requests import has_headers
from ..compat.spiders import callback_of

# On a link whose Referer, if it has one, is Scrapy's doing.
NO_REFERER_KEY = "_robots_no_referer"
# What the meta and headers were before the downloader added to them, for the sake of a redirect.
CHOICES_KEY = "_robots_choices"
_NOT_CHOSEN = frozenset(
    {"allow_offsite", "depth", "is_start_request", "link_text", "sitemap_entry"}
)


class Sameness:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        members = (each for cls in reversed(type(spider).__mro__) for each in vars(cls).items())
        self._names = {
            member: name
            for name, member in members
            if isfunction(member) and getattr(type(spider), name) is member
        }

    def method_name(self, callback: Any) -> str | None:
        """Return the callback's name, if it is one of the spider's methods."""
        is_own = getattr(callback, "__self__", None) is self._spider
        return self._names.get(callback.__func__) if is_own else None

    def key(self, request: Request, fingerprint: bytes) -> str:
        meta = request.meta
        if CHOICES_KEY not in meta:
            meta[CHOICES_KEY] = _digest(_choices(request))
        # Any other callable may hold data of its own.
        callback = self.method_name(callback_of(self._spider, request)) or uuid4().hex
        arguments = sorted(request.cb_kwargs.items())
        return _digest((fingerprint, callback, arguments, meta[CHOICES_KEY]))

    def callback_key(self, request: Request, fingerprint: bytes) -> str:
        """Return a key of which a page has only as many as the spider has callbacks and rules."""
        callback = callback_of(self._spider, request)
        name = self.method_name(callback) or getattr(callback, "__qualname__", "")
        return _digest((fingerprint, name, str(request.meta.get("rule"))))


def _choices(request: Request) -> object:
    meta = {
        repr(key): value
        for key, value in request.meta.items()
        if key not in _NOT_CHOSEN and not str(key).startswith("_robots")
    }
    headers = {}
    if has_headers(request):
        headers = {name.lower(): request.headers.getlist(name) for name in request.headers}
    if request.meta.pop(NO_REFERER_KEY, False):
        headers.pop(b"referer", None)
    return sorted(meta.items()), sorted(headers.items()), request.cookies or None, request.flags


def _digest(value: Any) -> str:
    try:
        # Later versions write equal values in different ways.
        return blake2b(marshal.dumps(value, 2), digest_size=16).hexdigest()
    except ValueError:
        # It holds an object that we cannot compare, so it is like no other.
        return uuid4().hex
