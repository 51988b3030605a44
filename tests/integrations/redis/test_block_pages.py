"""Workers share a duplicate filter, which lets only one redirect to a block page through."""

import pytest

from ...support.crawling import Recorder, crawl_together
from ...support.server import Reply, in_turn, redirect


@pytest.mark.parametrize("workers", [1, 2])
def test_no_page_is_lost_to_a_block_page(web, cluster, workers):
    # It is slow, so that each worker has redirects filtered before any has seen it fail.
    site = web.site(routes={"/blocked": Reply("", 429, delay=0.5)})
    site.default = in_turn(*[Reply()] * 4, *[redirect("/blocked")] * 12, Reply())
    settings = cluster | {"CONCURRENT_REQUESTS": 2}
    results = crawl_together(*[(site.urls(24), Recorder, (), settings)] * workers)
    urls = [item["url"] for result in results for item in result.items]
    assert sorted(urls) == sorted(site.urls(24))
