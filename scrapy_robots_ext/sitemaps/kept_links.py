"""The links of pages that only seeds have led to, kept in case the spider gets there too."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scrapy import Request, Spider

from .sameness import Sameness
from .spool import Spool

_LINKS_IN_MEMORY = 500
_CALLBACKS = ("callback", "errback")


class KeptLinks:
    def __init__(self, spool: Spool, spider: Spider, sameness: Sameness) -> None:
        self._spool = spool
        self._spider = spider
        self._sameness = sameness
        self._recent: defaultdict[str, list[bytes | int]] = defaultdict(list)
        self._count = 0
        # By number: such as those with a lambda for a callback.
        self._unpicklable: dict[int, Request] = {}

    def add(self, page: str, link: Request) -> None:
        try:
            self._recent[page].append(self._pack(link))
        except Exception:
            self._unpicklable[self._count] = link.copy()
            self._recent[page].append(self._count)
        self._count += 1
        if self._count % _LINKS_IN_MEMORY == 0:
            # On a full disk they stay in memory.
            with suppress(sqlite3.OperationalError):
                for each in list(self._recent):
                    self._spool.push(f"links {each}", self._recent[each])
                    del self._recent[each]

    def take(self, page: str) -> Iterator[Request]:
        recent = self._recent.pop(page, [])
        while packed := self._spool.pop(f"links {page}"):
            yield from map(self._unpack, packed)
        yield from map(self._unpack, recent)

    def _pack(self, link: Request) -> bytes:
        # `Request.to_dict` searches the spider for each callback, which takes ten times as long.
        values = {name: getattr(link, name) for name in link.attributes}
        values["headers"] = {name: link.headers.getlist(name) for name in link.headers}
        for name in _CALLBACKS:
            if values[name] and not (method := self._sameness.method_name(values[name])):
                raise ValueError("not a method of the spider")
            values[name] = values[name] and method
        return pickle.dumps((type(link), values))

    def _unpack(self, packed: bytes | int) -> Request:
        if isinstance(packed, int):
            return self._unpicklable.pop(packed)
        values: dict[str, Any]
        kind, values = pickle.loads(packed)
        for name in _CALLBACKS:
            values[name] = values[name] and getattr(self._spider, values[name])
        request: Request = kind(**values)
        return request
