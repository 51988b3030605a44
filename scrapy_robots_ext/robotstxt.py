"""Our parser, for Scrapy's own middleware and the `robots_parsed` signal."""

from typing import Self

from scrapy.crawler import Crawler
from scrapy.robotstxt import RobotParser
from scrapy.utils.python import to_unicode

from .formats.robotstxt import AgentRules, RobotsTxt


class RobotsParser(RobotParser):
    """A value for `ROBOTSTXT_PARSER`."""

    def __init__(self, robots: RobotsTxt) -> None:
        self._robots = robots

    @classmethod
    def from_crawler(cls, crawler: Crawler, robotstxt_body: bytes) -> Self:
        return cls(RobotsTxt(robotstxt_body))

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return self._rules(user_agent).allows(to_unicode(url, errors="surrogateescape"))

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        return self._rules(user_agent).crawl_delay

    def sitemaps(self) -> list[str]:
        return self._robots.sitemaps

    def _rules(self, user_agent: str | bytes) -> AgentRules:
        return self._robots.for_agent(to_unicode(user_agent, errors="replace"))
