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
from ..compat.scheduler import SCRAPYS_KEYS
from ..compat.spiders import callback_of

# On a link whose Referer, if it has one, is Scrapy's doing.
NO_REFERER_KEY = "_robots_no_referer"
# What the meta and headers were before the downloader added to them, for the sake of a redirect.
CHOICES_KEY = "_robots_choices"
# Scrapy and we set these, and `meta=response.meta` hands them on.
_OUR_KEYS = {"allow_offsite", "robots_basis", "robots_directives", "robots_usage", "sitemap_entry"}
_NOT_CHOSEN = SCRAPYS_KEYS | _OUR_KEYS


class Sameness:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._usual_timeout = spider.settings.getfloat("DOWNLOAD_TIMEOUT")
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
        meta, callback = request.meta, self.method_name(callback_of(self._spider, request))
        arguments = _digest(sorted(request.cb_kwargs.items()))
        if CHOICES_KEY not in meta:
            choices = _digest(self._choices(request))
            # With an object that we cannot compare, or a callback that may hold data of its own,
            # it is like no other.
            meta[CHOICES_KEY] = choices if callback and arguments and choices else uuid4().hex
        return _digest((fingerprint, callback, arguments, meta[CHOICES_KEY]))

    def callback_key(self, request: Request, fingerprint: bytes) -> str:
        """Return a key of which a page has only as many as the spider has callbacks and rules."""
        callback = callback_of(self._spider, request)
        name = self.method_name(callback) or getattr(callback, "__qualname__", "")
        return _digest((fingerprint, name, str(request.meta.get("rule"))))

    def chosen_meta(self, request: Request) -> dict[str, Any]:
        meta = {
            str(key): value
            for key, value in request.meta.items()
            if key not in _NOT_CHOSEN and not str(key).startswith("_robots")
        }
        if meta.get("download_timeout") == self._usual_timeout:
            del meta["download_timeout"]
        return meta

    def _choices(self, request: Request) -> object:
        meta, headers = self.chosen_meta(request), {}
        if has_headers(request):
            headers = {name.lower(): request.headers.getlist(name) for name in request.headers}
        if request.meta.pop(NO_REFERER_KEY, False):
            headers.pop(b"referer", None)
        return sorted(meta.items()), sorted(headers.items()), request.cookies or None, request.flags


def _digest(value: Any) -> str:
    """Empty for a value that holds other than built-in types."""
    try:
        # Later versions write equal values in different ways.
        return blake2b(marshal.dumps(value, 2), digest_size=16).hexdigest()
    except ValueError:
        return ""
