"""Scrapy's HTTP cache, asked from outside its middleware."""

from contextlib import suppress

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Response


class HttpCache:
    def __init__(self, middleware: HttpCacheMiddleware, crawler: Crawler) -> None:
        self._storage = middleware.storage
        self._policy = middleware.policy
        self._crawler = crawler
        self.is_offline: bool = middleware.ignore_missing

    def load(self, request: Request) -> Response | None:
        # As in Scrapy, an entry that cannot be read is a miss.
        with suppress(Exception):
            response: Response | None = self._storage.retrieve_response(
                self._crawler.spider, request
            )
            return response
        return None

    def save(self, request: Request, response: Response) -> None:
        self._storage.store_response(self._crawler.spider, request, response)

    def will_answer(self, request: Request) -> bool:
        if request.meta.get("dont_cache") or not self._policy.should_cache_request(request):
            return False
        if self.is_offline:
            return True
        response = self.load(request)
        # A copy, as the policy adds validators to a request whose entry is stale.
        return response is not None and bool(
            self._policy.is_cached_response_fresh(response, request.copy())
        )
