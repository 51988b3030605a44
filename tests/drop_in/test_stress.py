"""A small version of the stress benchmark."""

from scrapy.exceptions import CloseSpider

from scrapy_robots_ext import SitemapSeedMixin

from ..support import stress
from ..support.crawling import Recorder, crawl


class Spider(SitemapSeedMixin, Recorder):
    stop_after = None

    def parse(self, response):
        yield from super().parse(response)
        self.note(self.handled, response.request)

    def failed(self, failure):
        self.note(self.refused, failure.request)

    def note(self, urls, request):
        urls.append(request.meta.get("redirect_urls", [request.url])[0])
        if len(self.handled) + len(self.refused) == self.stop_after:
            raise CloseSpider("stopped")


def test_nothing_is_forbidden_early_or_lost_in_a_crawl_that_is_stopped_and_resumed(
    web, tmp_path, monkeypatch
):
    (cases, proxy), ended = stress.build(web, 51), {"handled": [], "refused": []}
    monkeypatch.setenv("http_proxy", proxy)
    urls, job = [f"{case.site.url}/" for case in cases], str(tmp_path / "job")
    first = crawl(urls, Spider, {**ended, "stop_after": 80}, JOBDIR=job)
    for case in cases:
        case.repair()
    second = crawl(urls, Spider, ended, JOBDIR=job)
    assert (first.reason, second.reason) == ("stopped", "finished")
    found = stress.faults(cases, *ended.values())
    assert found == {"forbidden": 0, "early": 0, "lost": 0, "repeated": 0}
