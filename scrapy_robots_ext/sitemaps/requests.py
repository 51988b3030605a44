"""Makes the request for a listed page: by `sitemap_rules`, or as a CrawlSpider's rule would."""

from html import escape

from scrapy import Request, Spider
from scrapy.http import HtmlResponse, Response
from scrapy.spiders import Rule

from ..compat.spiders import crawl_rules, request_of_rule
from ..formats.text import printable
from ..logs import logger
from .options import Options


class SeedRequests:
    def __init__(self, spider: Spider, options: Options) -> None:
        self._spider = spider
        self._patterns = options.rules
        self._max_url_length = spider.settings.getint("URLLENGTH_LIMIT")
        self._failed: set[int] = set()

    def why_not(self, url: str) -> str | None:
        if self._patterns and not any(pattern.search(url) for pattern, _ in self._patterns):
            return "no_rule"
        return "too_long" if 0 < self._max_url_length < len(url) else None

    def make(self, url: str, sitemap: Response) -> list[Request]:
        """A rule's own hooks may drop the page, or make several requests of it."""
        for pattern, callback in self._patterns:
            if pattern.search(url):
                return [Request(url, callback)]
        return self._by_rule(url, sitemap)

    def _by_rule(self, url: str, sitemap: Response) -> list[Request]:
        rules = [each for each in enumerate(crawl_rules(self._spider)) if _goes_by_url(each[1])]
        if not rules:
            return [Request(url)]
        # Any extractor can be asked about a page that holds this one link.
        page = HtmlResponse(sitemap.url, body=f'<a href="{escape(url)}"></a>', encoding="utf-8")
        is_dropped = False
        for number, rule in rules:
            try:
                if not (links := rule.link_extractor.extract_links(page)):
                    continue
                if links := list(rule.process_links(links)):
                    made = (request_of_rule(self._spider, number, link) for link in links)
                    return [kept for each in made if (kept := rule.process_request(each, sitemap))]
                is_dropped = True
            except Exception as error:
                self._warn(number, url, error)
        return [] if is_dropped else [Request(url)]

    def _warn(self, number: int, url: str, error: Exception) -> None:
        if number not in self._failed:
            self._failed.add(number)
            logger.warning(
                "rules[%d] raised %s for the seed %s, so it does not handle such seeds. Its hooks "
                "get the sitemap's response, without a body. sitemap_rules can name a callback.",
                *(number, printable(repr(error)), printable(url)),
            )


def _goes_by_url(rule: Rule) -> bool:
    """False for a rule that asks where a link is, or what it says."""
    extractor = rule.link_extractor
    return not (
        getattr(extractor, "restrict_xpaths", None)
        or getattr(extractor, "restrict_text", None)
        or getattr(rule, "from_rules", None) is not None
    )
