"""Compares requests by all that the spider chose for them, and writes them down.

Signatures are stored, so they must be equal across runs and workers.
"""

import marshal
import pickle
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from inspect import isfunction
from itertools import chain
from typing import Any
from uuid import uuid4

from scrapy import Request, Spider

from ..compat.requests import has_headers
from ..compat.scheduler import SCRAPYS_KEYS
from ..compat.spiders import callback_of
from ..meta_keys import ADDED_KEY, CHOICES_KEY, SET_BY_SPIDER_KEY
from ..spool import Spool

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


def fingerprint_key(fingerprint: bytes) -> str:
    return _digest(("fingerprint", fingerprint))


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

    def chosen_headers(self, request: Request) -> dict[bytes, list[bytes]]:
        """Ask before the request has a signature."""
        _, names = request.meta.get(SET_BY_SPIDER_KEY, (None, None))
        return {
            name.lower(): request.headers.getlist(name)
            for name in (request.headers if has_headers(request) else ())
            if names is None or name.decode("latin-1") in names
        }

    def to_dict(self, request: Request, names: Iterable[str] = ()) -> dict[str, Any] | None:
        """Return these arguments or all, or None when a callback is no method of the spider."""
        # `Request.to_dict` searches the spider for each callback, which takes ten times as long.
        values = {name: getattr(request, name) for name in names or request.attributes}
        if "headers" in values:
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
        meta, headers = self.chosen_meta(request), self.chosen_headers(request)
        if added := self._added(request):
            request.meta[ADDED_KEY] = added
        request.meta.pop(SET_BY_SPIDER_KEY, None)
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


class SpooledRequests:
    """Named lists of requests, kept on disk."""

    def __init__(self, spool: Spool, signatures: RequestSignatures) -> None:
        self._spool = spool
        self._signatures = signatures
        # Such as those with a lambda for a callback. The spool has their positions here.
        self._unpicklable: list[Request] = []

    def add(self, name: str, request: Request) -> None:
        packed: bytes | int | None = self._pickle(request)
        if packed is None:
            packed = len(self._unpicklable)
            self._unpicklable.append(request.copy())
        self._spool.append(f"requests {name}", packed)

    def take(self, name: str) -> Iterator[Request]:
        for packed in chain.from_iterable(self._spool.drain(f"requests {name}")):
            if isinstance(packed, int):
                yield self._unpicklable[packed]
            elif request := self._signatures.from_dict(*pickle.loads(packed)):
                yield request

    def _pickle(self, request: Request) -> bytes | None:
        try:
            values = self._signatures.to_dict(request)
            return pickle.dumps((values, type(request))) if values else None
        except Exception:
            return None
