"""Keeps seeds, and whatever they lead to, from shadowing the spider's own requests.

A request is the spider's own when it would be made without seeds too. Only those enter the
duplicate filter, so among them it works as ever. The others are known by their signatures:

| Request | Is dropped after |
|---|---|
| The spider's own | One of its own for that URL, or any that has the same signature |
| A seed | Any that has the same signature |
| A link that seeds led to | Those two, or such a link with that URL and callback |

When the spider's own is dropped for its signature, it adopts that page: the page's links turn out
to be the spider's own, and are scheduled again as such.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from scrapy import Request

from ..compat.engine import Engine
from ..compat.requests import past_dupefilter
from ..compat.scheduler import DupeFilter
from ..meta_keys import PAGE_KEY, is_seed
from ..spool import Spool
from .keys import SeenKeys
from .signatures import RequestSignatures, SpooledRequests, as_own, fingerprint_key
from .tasks import BackgroundTasks, TimeSlices

# The value of PAGE_KEY once a seed's redirect has become the spider's own.
_ADOPTED = "adopted"
# Most links are repeats, and a key in Redis costs a round trip.
_MAX_RECENT_KEYS = 20_000


class SeedDupeFilter:
    """Takes the place of the scheduler's `request_seen`, and applies the table above."""

    def __init__(
        self,
        engine: Engine,
        tasks: BackgroundTasks,
        dupefilter: DupeFilter,
        keys: SeenKeys,
        fingerprint: Callable[[Request], bytes],
        signatures: RequestSignatures,
        spool: Spool,
        *,
        limits_depth: bool,
        is_listed: Callable[[Request], bool] | None,
    ) -> None:
        self._engine = engine
        self._tasks = tasks
        self._filter = dupefilter
        self._keys = keys
        self._fingerprint = fingerprint
        self._signatures = signatures
        self._is_listed = is_listed
        # Those of pages that only seeds have led to, kept in case the spider gets there too.
        self._links = SpooledRequests(spool, signatures)
        self._limits_depth = limits_depth
        # Fingerprints of the spider's own requests, and signatures of its unfiltered ones.
        self._own: set[bytes] = set()
        self._unfiltered: set[str] = set()
        # The adopted pages, each with the errback of the request that adopted it.
        self._adopted: dict[str | None, Any] = {_ADOPTED: None}
        self._recent_keys: set[str] = set()
        self._newly_adopted: deque[str] = deque()
        # At which depth each page was fetched, under a DEPTH_LIMIT.
        self._depths: dict[str, int] = {}
        # The errback of each page that has not reached its callback.
        self._pending_errbacks: dict[str, object] = {}
        # The spider's own request for such a page, where it has another errback.
        self._to_send_on_failure: dict[str, Request] = {}
        # See `JobProgress`.
        self.has_plain_seeds = False
        dupefilter.replace(self._is_seen)

    def note_unfiltered(self, request: Request) -> None:
        """Note a request that bypasses the filter, as those for `start_urls` do."""
        if PAGE_KEY not in request.meta and request.method == "GET":
            key = self._signatures.signature(request, self._fingerprint(request))
            if is_seed(request):
                request.meta[PAGE_KEY] = key
            else:
                self._unfiltered.add(key)

    def note_response(self, request: Request) -> None:
        """The request has not failed: its response has reached a callback, or redirected."""
        if page := request.meta.get(PAGE_KEY):
            self._pending_errbacks.pop(page, None)
            self._to_send_on_failure.pop(page, None)

    def retry_failed(self) -> bool:
        """In an idle crawl, request the adopted pages that failed, for their errbacks."""
        requests, self._to_send_on_failure = self._to_send_on_failure.values(), {}
        for request in requests:
            self._engine.crawl(past_dupefilter(request))
        return bool(requests)

    def _is_seen(self, request: Request) -> bool:
        self.note_response(request)
        source, fingerprint = request.meta.pop(PAGE_KEY, None), self._fingerprint(request)
        if self._is_own(request, source):
            if is_seed(request):
                request.meta[PAGE_KEY] = _ADOPTED
                request.errback = self._adopted[source] or request.errback
            return self._is_own_seen(request, fingerprint)
        if fingerprint in self._own and not is_seed(request):
            return True
        key = self._signatures.signature(request, fingerprint)
        if source:
            self._links.add(source, request)
        if is_seed(request):
            is_old = self.has_plain_seeds and self._filter.holds(fingerprint)
            is_old = is_old or key in self._unfiltered
        else:
            is_old = self._key_seen(self._signatures.callback_signature(request, fingerprint))
        if is_old or self._key_seen(key):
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
            self._pending_errbacks[key] = request.errback

    def _is_own_seen(self, request: Request, fingerprint: bytes) -> bool:
        self._own.add(fingerprint)
        is_seen = self._filter.seen(request)
        if self._is_listed and (self._filter.goes_by_fingerprint or self._is_listed(request)):
            # With a history, the filter may remember an earlier run. Our keys are for this one.
            is_seen &= self._key_seen(fingerprint_key(fingerprint))
        if is_seen:
            return True
        key = self._signatures.signature(request, fingerprint)
        # A seed stands in for one request only: the filter may let the spider repeat it.
        is_repeat = self._key_seen(as_own(key))
        # Last, since after an outage of Redis it is the last key that decides.
        if not self._key_seen(key) or is_repeat:
            return False
        # From deeper down, DEPTH_LIMIT may have cut off links that this request would reach.
        if self._depths.get(key, 0) > request.meta.get("depth", 0):
            return False
        self._adopted[key] = request.errback
        if request.errback not in (None, self._pending_errbacks.get(key, request.errback)):
            self._to_send_on_failure[key] = request
        self._adopt_links(key)
        return True

    def _key_seen(self, key: str) -> bool:
        """Remember a key, and tell whether it was known."""
        if key in self._recent_keys:
            return True
        is_seen = self._keys.seen(key)
        if len(self._recent_keys) >= _MAX_RECENT_KEYS:
            self._recent_keys.clear()
        if is_seen:
            self._recent_keys.add(key)
        return is_seen

    def _adopt_links(self, page: str) -> None:
        self._newly_adopted.append(page)
        if len(self._newly_adopted) == 1 and not self._engine.is_closing:
            self._tasks.start(self._schedule_adopted())

    async def _schedule_adopted(self) -> None:
        slices = TimeSlices()
        while self._newly_adopted and not self._engine.is_closing:
            try:
                for link in self._links.take(self._newly_adopted[0]):
                    link.meta[PAGE_KEY] = self._newly_adopted[0]
                    self._engine.crawl(link)
                await slices.pause_if_due()
            finally:
                self._newly_adopted.popleft()
