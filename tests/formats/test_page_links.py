"""Finding a request's URL among a page's links."""

import random
from urllib.parse import urljoin

import pytest
from scrapy import Request
from w3lib.url import canonicalize_url, safe_url_string

from scrapy_robots_ext.formats.page_links import NofollowLinks

BASE = "https://a.test/dir/page?x=1"
STARTS = ["", "", "/", "//a.test", "//A.test/", "https://a.test", "HTTPS://a.test:443/", " "]
PARTS = [
    *["a", "A", "%41", "b", "é", "%C3%A9", "%e9", "-", "%2D", "%2F", "%25", "%", ":", "%3A", "+"],
    *["/", "/", "/", ".", "..", "%2E", ";", "?", "?b=1&a=2", "#", " ", "%20", "\n", "\\"],
]


def random_href(rng):
    start = rng.choice(STARTS)
    path = "".join(rng.choices(PARTS, k=rng.randrange(4)))
    return f"{start}/{path}" if start.endswith("test") and path else start + path


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_buckets_give_the_results_of_comparing_every_link(encoding):
    def request_url(href):
        return Request(urljoin(BASE, href.strip()), encoding=encoding).url

    def canonical(url):
        return canonicalize_url(safe_url_string(url))

    def is_valid(href):
        try:
            return canonical(request_url(href)).startswith("https://a.test")
        except ValueError:
            return False

    rng = random.Random(3)
    hrefs = [href for _ in range(3000) if is_valid(href := random_href(rng))]
    linked = [(href, rng.choice([None, "nofollow"])) for href in hrefs[::2]]
    marks = {}
    for href, rel in linked:
        marks.setdefault(canonical(request_url(href)), []).append(rel is not None)
    some = NofollowLinks(linked, BASE, encoding)
    every = NofollowLinks([(href, "nofollow") for href, _ in linked], BASE, encoding)
    for url in map(request_url, hrefs):
        found = marks.get(canonical(url))
        assert (url in every, url in some) == (bool(found), all(found or [False])), url
