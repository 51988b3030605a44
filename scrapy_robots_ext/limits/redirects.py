"""A redirect that ends in a failure: the spider's own request goes back, not the block page.

Many pages may be sent to one block page, and the duplicate filter lets only the first redirect
through. So the others are kept until that one has shown whether the page fails.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import time
from typing import NamedTuple

from scrapy import Request, signals
from scrapy.signalmanager import SignalManager

from ..compat.requests import has_headers, past_dupefilter
from ..meta_keys import BEFORE_REDIRECT_KEY, FAILED_REDIRECTS_KEY, REFRESH_CACHE_KEY
from ..policy.recent import CAPACITY

# Scrapy leaves these out of a redirect to another host, or changes them.
_LOST_HEADERS = ("Authorization", "Cookie", "Referer")
# Far more than a worker sends in the second or two that news of a block page takes.
_KEPT_FOR_OTHER_WORKERS = 2000
# Workers read the store once a second.
_NEWS_TAKES = 3.0
# The redirect that was let through goes before other requests, and has DOWNLOAD_TIMEOUT to end.
_DECIDED_WITHIN = 180.0
_REDIRECT_KEYS = ("redirect_times", "redirect_ttl", "redirect_urls", "redirect_reasons")


class _FirstRequest(NamedTuple):
    """What a chain of redirects began with. Queues store it as a plain tuple."""

    # The URL that the chain has reached. Meta that was copied to another request does not fit it.
    reached: str
    url: str
    priority: int
    headers: dict[str, list[bytes]]
    # The Unix time of the chain's first redirect.
    at: float


@dataclass(slots=True)
class _Followed:
    """The redirects to one URL that are on their way, and those that were filtered meanwhile."""

    count: int = 0
    filtered: list[Request] = field(default_factory=list)


def first_url(request: Request) -> str | None:
    """Return the URL that the spider asked for, if the request is a redirect from there."""
    first = _first_of(request)
    return first.url if first else None


def is_redirect_from_before(request: Request, timestamp: float) -> bool:
    first = _first_of(request)
    return first is not None and first.at < timestamp


def before_redirects(request: Request) -> Request:
    """Return the request that the spider made."""
    if (first := _first_of(request)) is None:
        return request
    meta = {key: value for key, value in request.meta.items() if key not in _REDIRECT_KEYS}
    del meta[BEFORE_REDIRECT_KEY]
    meta[FAILED_REDIRECTS_KEY] = _redirect_targets(request)
    if not meta.get("dont_cache"):
        # The HTTP cache may have kept the redirect.
        meta[REFRESH_CACHE_KEY] = meta["dont_cache"] = True
    again = request.replace(url=first.url, priority=first.priority, meta=meta)
    for name in _LOST_HEADERS:
        again.headers.pop(name, None)
    again.headers.update(first.headers)
    return again


def _first_of(request: Request) -> _FirstRequest | None:
    saved = request.meta.get(BEFORE_REDIRECT_KEY)
    return _FirstRequest(*saved) if saved and saved[0] == request.url else None


def _redirect_targets(request: Request) -> list[str]:
    """Return each URL to which its chain of redirects has led, its own last."""
    return [*request.meta.get("redirect_urls", ())[1:], request.url]


class Redirects:
    """Keeps the duplicate filter from dropping a page because it led to a block page.

    `share` tells the other workers of block pages, where they share the queue and its filter.
    """

    def __init__(
        self,
        now: Callable[[], float],
        signal_manager: SignalManager,
        crawl: Callable[[Request], None],
        block_pages: dict[str, None],
        share: Callable[[list[str]], None] | None,
    ) -> None:
        self._now = now
        self._crawl = crawl
        self._share = share
        self._followed: dict[str, _Followed] = {}
        self._failed = block_pages
        # In a shared queue any worker may have the first redirect, so the latest are all kept.
        self._filtered_lately: deque[Request] = deque(maxlen=_KEPT_FOR_OTHER_WORKERS)
        self._filtered_at = -inf
        # Until when another worker may tell that one of them leads to a block page.
        self.undecided_until = -inf
        self._signals, self._is_listening = signal_manager, False
        self._listen_if_needed()

    def follow(self, request: Request, redirect: Request, *, is_scheduled: bool) -> Request:
        """Return what is to be sent for a redirect that a middleware made of a response."""
        first = _first_of(request)
        if first is None and request.method == redirect.method:
            names = _LOST_HEADERS if has_headers(request) else ()
            headers = {name: values for name in names if (values := request.headers.getlist(name))}
            first = _FirstRequest("", request.url, request.priority, headers, time())
        if first is None:
            # The POST has done its work, so only the GET after it may be sent again.
            return redirect
        redirect.meta[BEFORE_REDIRECT_KEY] = tuple(first._replace(reached=redirect.url))
        if not is_scheduled or redirect.dont_filter:
            return redirect
        filtered = self._take_filtered(request)
        has_failed = redirect.url in request.meta.get(FAILED_REDIRECTS_KEY, ())
        followed = self._followed.setdefault(redirect.url, _Followed())
        followed.count += 1
        followed.filtered += filtered
        _trim(self._followed)
        self._listen_if_needed()
        return past_dupefilter(redirect) if has_failed or redirect.url in self._failed else redirect

    def served(self, request: Request) -> None:
        if _first_of(request):
            self._take_filtered(request)
            self._failed.pop(request.url, None)
            self._listen_if_needed()

    def failed(self, request: Request) -> None:
        """Put back the pages whose redirects to the same URL were filtered."""
        if _first_of(request):
            urls = _redirect_targets(request)
            if self._share and any(url not in self._failed for url in urls):
                self._share(urls)
            self.add_block_pages(urls)
            self._put_back(self._take_filtered(request))

    def add_block_pages(self, urls: list[str]) -> None:
        """Note block pages, whichever worker has met them."""
        self._failed |= dict.fromkeys(urls)
        _trim(self._failed)
        blocked = [request for request in self._filtered_lately if request.url in urls]
        for request in blocked:
            self._filtered_lately.remove(request)
        self._put_back(blocked)

    def shared_queue_has_work(self) -> None:
        """Hear that the redirect which was let through may still be queued or under way."""
        if (now := self._now()) < self._filtered_at + _DECIDED_WITHIN:
            self.undecided_until = now + _NEWS_TAKES

    def close(self) -> None:
        if self._now() < self.undecided_until:
            since = time() - _DECIDED_WITHIN
            filtered = filter(_is_temporary, self._filtered_lately)
            self._put_back([each for each in filtered if not is_redirect_from_before(each, since)])
            self._filtered_lately.clear()
        for followed in self._followed.values():
            self._put_back(followed.filtered)
        self._followed.clear()

    def _listen_if_needed(self) -> None:
        """A listener is called for every duplicate link, which takes 5% of a crawl's CPU."""
        is_needed = bool(self._share or self._followed or self._failed)
        if is_needed != self._is_listening:
            self._is_listening = is_needed
            change = self._signals.connect if is_needed else self._signals.disconnect
            change(self._dropped, signals.request_dropped)

    def _dropped(self, request: Request) -> None:
        if _first_of(request) is None:
            return
        if request.url in self._failed:
            # The first redirect has failed while this one was on its way to the filter.
            self._put_back([request])
        elif self._share:
            self._filtered_lately.append(request)
            if _is_temporary(request):
                self._filtered_at = self._now()
                self.shared_queue_has_work()
        elif followed := self._followed.get(request.url):
            followed.count -= 1
            followed.filtered.append(request)
            if not followed.count:
                # The spider has asked for that URL itself.
                del self._followed[request.url]

    def _take_filtered(self, request: Request) -> list[Request]:
        followed = self._followed.pop(request.url, None)
        return followed.filtered if followed else []

    def _put_back(self, filtered: Sequence[Request]) -> None:
        for request in filtered:
            self._crawl(past_dupefilter(before_redirects(request)))


def _is_temporary(redirect: Request) -> bool:
    """Sites block with temporary redirects."""
    return not {301, 308}.issuperset(redirect.meta.get("redirect_reasons", ()))


def _trim(by_url: dict[str, None] | dict[str, _Followed]) -> None:
    while len(by_url) > CAPACITY:
        del by_url[next(iter(by_url))]
