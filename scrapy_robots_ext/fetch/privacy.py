"""Keeps the user's secrets from the hosts that a site's robots.txt or sitemaps point to."""

import re
from functools import cached_property
from typing import NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers

from ..allowed_domains import AllowedDomains
from ..compat.requests import set_url
from ..formats.urls import bare, origin_of
from ..integrations import impersonate
from ..meta_keys import HOME_KEY, is_page

_is_harmless = re.compile(
    rb"user-agent|from|accept(-charset|-encoding|-language)?|cache-control|pragma|connection|dnt"
    rb"|if-modified-since|if-none-match|priority|upgrade-insecure-requests|sec-(ch|fetch)-.*",
    re.IGNORECASE,
).fullmatch
_is_for_proxy = re.compile(rb"proxy-authorization|(x-crawlera|zyte)-.*", re.IGNORECASE).fullmatch


class Home(NamedTuple):
    # The site that the user asked for.
    host: str
    # What we asked for, before any middleware changed it.
    url: str


def is_same_site(host: str, other: str) -> bool:
    return bare(host) == bare(other)


class Privacy:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def protect(self, request: Request) -> None:
        """After the last middleware, take out all that is not for the request's host."""
        if HOME_KEY not in request.meta:
            return
        home = Home(*request.meta[HOME_KEY])
        url = request.url if "redirect_urls" in request.meta else home.url
        asked, reached = origin_of(url), origin_of(request.url)
        if asked is None or reached is None or self._is_trusted(asked.host, home.host):
            return
        if is_page(request) and self._is_trusted(reached.host, home.host):
            # The spider's own request, with the meta of a seed.
            return
        request.cookies = {}
        impersonate.drop_certificate(request.meta)
        if reached == asked and request.url != url and not is_page(request):
            # A middleware may add a key to every query.
            set_url(request, url)
        # A middleware that sends it to a scraping API has added what that API needs.
        is_relayed = reached.host != asked.host
        for name in self._passed_on() if is_relayed else list(request.headers):
            if not (_is_harmless(name) or (request.meta.get("proxy") and _is_for_proxy(name))):
                request.headers.pop(name, None)

    def _is_trusted(self, host: str, home: str) -> bool:
        return is_same_site(host, home) or host in self._allowed_domains

    @cached_property
    def _allowed_domains(self) -> AllowedDomains:
        return AllowedDomains(self._crawler.spider)

    def _passed_on(self) -> list[bytes]:
        defaults = Headers(self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS"))
        return [*defaults, b"Cookie", b"Referer"]
