"""Keeps seeds, and whatever they lead to, from shadowing the spider's own requests.

A request is the spider's own when it would be made without seeds too. Only those enter the
duplicate filter, so among them it works as ever. The others are known by keys of ours:

| Request | Is dropped after |
|---|---|
| The spider's own | One of its own for that URL, or any that is the same |
| A seed | Any that is the same |
| A link that seeds led to | Those two, or such a link with that URL and callback |

When the spider's own is dropped for being the same, it adopts that page: the page's links turn out
to be the spider's own, and are offered again as such.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from scrapy import Request

from ..compat.engine import Engine
from ..compat.requests import past_dupefilter
from ..compat.scheduler import DupeFilter
from ..meta_keys import PAGE_KEY, is_seed
from .kept_links import KeptLinks
from .keys import SeenKeys
from .sameness import Sameness, as_own
from .tasks import Breaks, Tasks

# Stands in for that key once a seed's redirect has become the spider's own.
_ADOPTED = "adopted"
# Most links are repeats, and a key in Redis costs a round trip.
_RECENT_MARKS = 20_000


class Duplicates:
    def __init__(
        self,
        engine: Engine,
        tasks: Tasks,
        dupefilter: DupeFilter,
        keys: SeenKeys,
        fingerprint: Callable[[Request], bytes],
        sameness: Sameness,
        kept_links: KeptLinks,
        *,
        limits_depth: bool,
    ) -> None:
        self._engine = engine
        self._tasks = tasks
        self._filter = dupefilter
        self._keys = keys
        self._fingerprint = fingerprint
        self._sameness = sameness
        self._kept_links = kept_links
        self._limits_depth = limits_depth
        self._own: set[bytes] = set()
        self._unfiltered: set[str] = set()
        # Each with the errback of the request that adopted it.
        self._adopted: dict[str | None, Any] = {_ADOPTED: None}
        self._recent_marks: set[str] = set()
        self._to_offer: deque[str] = deque()
        self._depths: dict[str, int] = {}
        # The errback of each page that has not reached its callback, and the spider's own
        # request where that has another.
        self._unanswered: dict[str, object] = {}
        self._in_case_of_failure: dict[str, Request] = {}
        self.has_plain_seeds = False
        dupefilter.replace(self._is_seen)

    def note_unfiltered(self, request: Request) -> None:
        """Hear of a request that passes the filter by, as those for `start_urls` do."""
        if PAGE_KEY not in request.meta and request.method == "GET":
            key = self._sameness.key(request, self._fingerprint(request))
            if is_seed(request):
                request.meta[PAGE_KEY] = key
            else:
                self._unfiltered.add(key)

    def answered(self, request: Request) -> None:
        if page := request.meta.get(PAGE_KEY):
            self._unanswered.pop(page, None)
            self._in_case_of_failure.pop(page, None)

    def ask_again_for_failed(self) -> bool:
        """In an idle crawl, ask again for the adopted pages that failed, for their errbacks."""
        requests, self._in_case_of_failure = self._in_case_of_failure.values(), {}
        for request in requests:
            self._engine.crawl(past_dupefilter(request))
        return bool(requests)

    def _is_seen(self, request: Request) -> bool:
        self.answered(request)
        source, fingerprint = request.meta.pop(PAGE_KEY, None), self._fingerprint(request)
        if self._is_own(request, source):
            if is_seed(request):
                request.meta[PAGE_KEY] = _ADOPTED
                request.errback = self._adopted[source] or request.errback
            return self._is_own_seen(request, fingerprint)
        if fingerprint in self._own and not is_seed(request):
            return True
        key = self._sameness.key(request, fingerprint)
        if source:
            self._kept_links.add(source, request)
        if is_seed(request):
            is_old = self.has_plain_seeds and self._filter.holds(fingerprint)
            is_old = is_old or key in self._unfiltered
        else:
            is_old = self._mark(self._sameness.callback_key(request, fingerprint))
        if is_old or self._mark(key):
            return True
        self._note_sent(request, key)
        return False

    def _is_own(self, request: Request, source: str | None) -> bool:
        if source in self._adopted:
            return True
        # Only a filter of the user's knows which URLs are one, as with session IDs in them.
        return not is_seed(request) and not (source and self._filter.goes_by_fingerprint)

    def _note_sent(self, request: Request, key: str) -> None:
        request.meta[PAGE_KEY] = key
        if self._limits_depth and (depth := request.meta.get("depth")):
            self._depths[key] = depth
        if not self._filter.is_shared:
            self._unanswered[key] = request.errback

    def _is_own_seen(self, request: Request, fingerprint: bytes) -> bool:
        self._own.add(fingerprint)
        if self._filter.seen(request):
            return True
        key = self._sameness.key(request, fingerprint)
        # A seed stands in for one request only: the filter may let the spider repeat it.
        is_repeat = self._mark(as_own(key))
        # Last, since after an outage of Redis it is the last key that decides.
        if not self._mark(key) or is_repeat:
            return False
        # From deeper down, DEPTH_LIMIT may have cut off links that this request would reach.
        if self._depths.get(key, 0) > request.meta.get("depth", 0):
            return False
        self._adopted[key] = request.errback
        if request.errback not in (None, self._unanswered.get(key, request.errback)):
            self._in_case_of_failure[key] = request
        self._offer_links(key)
        return True

    def _mark(self, key: str) -> bool:
        """Remember a key, and tell whether it was known."""
        if key in self._recent_marks:
            return True
        is_seen = self._keys.seen(key)
        if len(self._recent_marks) >= _RECENT_MARKS:
            self._recent_marks.clear()
        if is_seen:
            self._recent_marks.add(key)
        return is_seen

    def _offer_links(self, page: str) -> None:
        self._to_offer.append(page)
        if len(self._to_offer) == 1 and not self._engine.is_closing:
            self._tasks.start(self._offer())

    async def _offer(self) -> None:
        breaks = Breaks()
        while self._to_offer and not self._engine.is_closing:
            try:
                for link in self._kept_links.take(self._to_offer[0]):
                    link.meta[PAGE_KEY] = self._to_offer[0]
                    self._engine.crawl(link)
                await breaks.take()
            finally:
                self._to_offer.popleft()
