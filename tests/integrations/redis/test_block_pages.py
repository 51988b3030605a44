"""Workers share a duplicate filter, which lets only one redirect to a block page through."""

import pytest
from scrapy import Request, signals
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later

from scrapy_robots_ext.limits.redirects import Redirects
from scrapy_robots_ext.loop import spawn

from ...support.content import delay
from ...support.crawling import Recorder, crawl, crawl_together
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


def test_a_worker_that_is_stopped_before_the_block_page_has_failed_keeps_its_pages(web, cluster):
    class Stopping(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.stop, signals.request_dropped)
            async for request in super().start():
                yield request

        def stop(self):
            self.crawler.signals.disconnect(self.stop, signals.request_dropped)
            call_later(0, spawn, self.crawler.engine.close_spider_async(reason="shutdown"))

    # The first redirect waits in Redis, as the block page's host asks for a long delay.
    blocker, site = web.site(delay(200), {"/blocked": Reply("", 429)}), web.site()
    site.default = redirect(f"{blocker.url}/blocked")
    crawl([blocker.url], **cluster)
    assert (crawl(site.urls(2), Stopping, **cluster).reason, len(blocker.pages)) == ("shutdown", 1)
    site.default = Reply()
    items = crawl(CLOSESPIDER_ITEMCOUNT=1, **cluster).items
    assert [item["url"] in site.urls(2) for item in items] == [True]


def test_a_worker_waits_for_news_while_the_queue_has_work_but_not_for_ever(fake):
    redirects = Redirects(fake.clock.now, manager := SignalManager(), [].append, {}, [].append)
    page, to_block_page = Request("http://a.test/page"), Request("http://a.test/blocked")
    to_block_page.meta["redirect_reasons"] = [302]
    filtered = redirects.follow(page, to_block_page, is_scheduled=True)
    manager.send_catch_log(signals.request_dropped, request=filtered)
    for seconds, is_waiting in [(60, True), (600, False)]:
        fake.now += seconds
        redirects.shared_queue_has_work()
        assert (redirects.undecided_until > fake.now) == is_waiting
