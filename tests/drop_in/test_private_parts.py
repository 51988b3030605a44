"""Scrapy's private parts are checked at start, where the crawl needs them and only there."""

import logging

import pytest
import scrapy
from scrapy.core.downloader import Downloader
from scrapy.dupefilters import RFPDupeFilter
from scrapy.pipelines.media import MediaPipeline
from scrapy.utils.misc import build_from_crawler, load_object

from ..support.content import delay
from ..support.crawling import REACTOR, STOCK_QUEUE, crawl
from ..support.server import Reply, in_turn

HTTP = "scrapy.core.downloader.handlers." + (
    "_aiohttp.AiohttpDownloadHandler" if REACTOR == "none" else "http11.HTTP11DownloadHandler"
)


class Delegating:
    """Keeps Scrapy's handler for the requests that it does not take, as plugins do."""

    lazy = True

    @classmethod
    def from_crawler(cls, crawler):
        handler = cls()
        handler.fallback = build_from_crawler(load_object(HTTP), crawler)
        return handler

    async def download_request(self, request):
        return await self.fallback.download_request(request)

    async def close(self):
        await self.fallback.close()


@pytest.mark.parametrize("handlers", [{}, {"http": Delegating}], ids=["Scrapy's", "a plugin's"])
def test_a_dropped_connection_is_not_sent_again_early_by_a_lazy_handler(web, handlers):
    site = web.site(routes={"/p1": in_turn(Reply(fault="reset"), Reply())})
    requests = [scrapy.Request(url, priority=-number) for number, url in enumerate(site.urls(3))]
    result = crawl(requests, ROBOTS_OVERRIDES={site.host: delay(0.2)}, DOWNLOAD_HANDLERS=handlers)
    assert (len(result.items), len(site.pages)) == (3, 4)
    assert min(site.gaps) >= 0.2


def stops(site, log, part, **settings):
    log.expects_tracebacks = True
    result = crawl([scrapy.Request(site.url, dont_filter=True)], **STOCK_QUEUE, **settings)
    is_stopped = (result.reason, site.hits) == ("robots_unprotected", [])
    return is_stopped and log.count(part, logging.ERROR) == 1


def test_the_switch_for_resending_is_needed_only_for_pacing(web, log, monkeypatch):
    client = "_session" if REACTOR == "none" else "_pool"
    switches = {HTTP.rpartition(".")[2]: (client, "renamed")}
    monkeypatch.setattr("scrapy_robots_ext.compat.handlers._RESEND_SWITCHES", switches)
    assert stops(web.site(), log, f"{client}.renamed")
    assert len(crawl(web.site().urls(1), ROBOTS_PACE=False).items) == 1


@pytest.mark.skipif(scrapy.version_info < (2, 20), reason="Scrapy has these since 2.20")
@pytest.mark.parametrize("part", ["_rough_sizes", "_unscheduled_requests", "_delay_request"])
def test_the_downloaders_parts_are_needed(web, log, monkeypatch, part):
    class Changed(Downloader):
        def __init__(self, crawler):
            super().__init__(crawler)
            vars(self.middleware).pop(part, None)

    monkeypatch.delattr(Downloader, part, raising=False)
    assert stops(web.site(), log, part, DOWNLOADER=Changed)


def test_the_media_cache_is_needed_only_with_a_media_pipeline(web, log, monkeypatch, tmp_path):
    monkeypatch.delattr(MediaPipeline, part := "_cache_result_and_execute_waiters")
    pipelines = {"scrapy.pipelines.files.FilesPipeline": 1}
    assert stops(web.site(), log, part, ITEM_PIPELINES=pipelines, FILES_STORE=str(tmp_path))
    assert len(crawl(web.site().urls(1)).items) == 1


def test_the_fingerprints_are_needed_only_with_a_queue_that_is_kept(web, log, tmp_path):
    class Changed(RFPDupeFilter):
        def open(self):
            for name in ("_fingerprints", "fingerprints"):
                vars(self).pop(name, None)

    assert stops(web.site(), log, "_fingerprints", DUPEFILTER_CLASS=Changed, JOBDIR=str(tmp_path))
    request = scrapy.Request(*web.site().urls(1), dont_filter=True)
    assert len(crawl([request], DUPEFILTER_CLASS=Changed).items) == 1
