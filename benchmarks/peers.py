"""What a careful user adds to plain Scrapy to make it polite."""

from scrapy import signals
from scrapy.utils.httpobj import urlparse_cached

# A slot counts from when it begins a request, which a busy crawler sends some time later.
MARGIN = 0.25


class SlotDelays:
    """Copies Crawl-delay into the download slot, with jitter off, and slows a slot on a 429."""

    def __init__(self, crawler):
        self.crawler, self.stated, self.learnt = crawler, {}, {}
        crawler.signals.connect(self.parsed, signals.robots_parsed)
        crawler.signals.connect(self.apply, signals.request_reached_downloader)
        crawler.signals.connect(self.downloaded, signals.response_downloaded)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def parsed(self, robotparser, request):
        agent = self.crawler.settings["USER_AGENT"]
        delay = robotparser.crawl_delay(agent)
        self.stated[urlparse_cached(request).hostname] = delay + MARGIN if delay else 0

    def downloaded(self, response, request):
        host = urlparse_cached(request).hostname
        if response.status == 429:
            self.learnt[host] = min(5, max(0.1, 1.15 * self.learnt.get(host, 0)))
        elif host in self.learnt:
            self.learnt[host] *= 0.99
        self.apply(request)

    def apply(self, request):
        host = urlparse_cached(request).hostname
        if delay := max(self.stated.get(host, 0), self.learnt.get(host, 0)):
            slot = self.crawler.engine.downloader.slots[request.meta["download_slot"]]
            slot.delay, slot.jitter = delay, 0
