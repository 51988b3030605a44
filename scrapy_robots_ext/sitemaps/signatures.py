"""Compares requests by all that the spider chose for them, and writes them down.

Signatures are stored, so they must be equal across runs and workers.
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
from ..meta_keys import ADDED_KEY, CHOICES_KEY, SET_BY_SPIDER_KEY

# Scrapy and we set these, and `meta=response.meta` hands them on.
_OUR_KEYS = {"allow_offsite", "robots_basis", "robots_directives", "robots_usage", "sitemap_entry"}
_NOT_CHOSEN = SCRAPYS_KEYS | _OUR_KEYS
_CALLBACKS = ("callback", "errback")


def note_choices(request: Request) -> None:
    """Note what a request holds as it leaves the spider, before any middleware adds to it."""
    meta = request.meta
    # `meta=response.meta` hands on what middlewares added to the page's own request.
    added = meta.pop(ADDED_KEY, ())
    headers = [name.decode("latin-1") for name in request.headers] if has_headers(request) else []
    meta[SET_BY_SPIDER_KEY] = [str(key) for key in meta if key not in added], headers


def as_own(signature: str) -> str:
    """Return the key which records that the spider itself has made this request."""
    return _digest(("own", signature))


class RequestSignatures:
    """Works on one spider's requests, whose callbacks it knows by name."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._usual_timeout = spider.settings.getfloat("DOWNLOAD_TIMEOUT")
        self._sticky = spider.settings.getlist("STICKY_META_KEYS")
        members = (each for cls in reversed(type(spider).__mro__) for each in vars(cls).items())
        self._names = {
            member: name
            for name, member in members
            if isfunction(member) and getattr(type(spider), name) is member
        }

    def signature(self, request: Request, fingerprint: bytes) -> str:
        """Return a hash of the fingerprint, callback, cb_kwargs, meta, headers and cookies."""
        meta, callback = request.meta, self._method_name(callback_of(self._spider, request))
        arguments = _digest(sorted(request.cb_kwargs.items()))
        if CHOICES_KEY not in meta:
            choices = _digest(self._choices(request))
            # With an object that we cannot compare, or a callback that may hold data of its own,
            # it is like no other.
            meta[CHOICES_KEY] = choices if callback and arguments and choices else uuid4().hex
        return _digest((fingerprint, callback, arguments, meta[CHOICES_KEY]))

    def callback_signature(self, request: Request, fingerprint: bytes) -> str:
        """Return a hash of the fingerprint, callback and rule alone, so a page has only a few."""
        callback = callback_of(self._spider, request)
        name = self._method_name(callback) or getattr(callback, "__qualname__", "")
        return _digest((fingerprint, name, str(request.meta.get("rule"))))

    def chosen_meta(self, request: Request) -> dict[str, Any]:
        meta = _candidates(request)
        for key in self._added(request):
            meta.pop(key, None)
        if meta.get("download_timeout") == self._usual_timeout:
            del meta["download_timeout"]
        return meta

    def to_dict(self, request: Request) -> dict[str, Any] | None:
        """Return the request's arguments, or None when a callback is no method of the spider."""
        # `Request.to_dict` searches the spider for each callback, which takes ten times as long.
        values = {name: getattr(request, name) for name in request.attributes}
        values["headers"] = {name: request.headers.getlist(name) for name in request.headers}
        for name in _CALLBACKS:
            if values[name]:
                values[name] = self._method_name(values[name])
                if values[name] is None:
                    return None
        return values

    def from_dict(self, values: dict[str, Any], cls: type[Request] = Request) -> Request | None:
        """Undo `to_dict`. Return None when the spider no longer has a callback."""
        names = {name: values[name] for name in _CALLBACKS if values.get(name)}
        methods: dict[str, Any] = {
            name: getattr(self._spider, each, None) for name, each in names.items()
        }
        return cls(**values | methods) if all(methods.values()) else None

    def _method_name(self, callback: Any) -> str | None:
        """Return the callback's name, if it is one of the spider's methods."""
        is_own = getattr(callback, "__self__", None) is self._spider
        return self._names.get(callback.__func__) if is_own else None

    def _added(self, request: Request) -> list[str]:
        if SET_BY_SPIDER_KEY not in request.meta:
            return list(request.meta.get(ADDED_KEY, ()))
        chosen = [*request.meta[SET_BY_SPIDER_KEY][0], *self._sticky]
        return [key for key in _candidates(request) if key not in chosen]

    def _choices(self, request: Request) -> object:
        meta, headers = self.chosen_meta(request), {}
        if added := self._added(request):
            request.meta[ADDED_KEY] = added
        _, names = request.meta.pop(SET_BY_SPIDER_KEY, (None, None))
        if has_headers(request):
            headers = {
                name.lower(): request.headers.getlist(name)
                for name in request.headers
                if names is None or name.decode("latin-1") in names
            }
        return sorted(meta.items()), sorted(headers.items()), request.cookies or None, request.flags


def _candidates(request: Request) -> dict[str, Any]:
    return {
        str(key): value
        for key, value in request.meta.items()
        if key not in _NOT_CHOSEN and not str(key).startswith("_robots")
    }


def _digest(value: Any) -> str:
    """Empty for a value that holds other than built-in types."""
    try:
        # Later versions write equal values in different ways.
        return blake2b(marshal.dumps(value, 2), digest_size=16).hexdigest()
    except ValueError:
        return ""
