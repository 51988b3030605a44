"""The tables of docs/reference/rules.md hold."""

import re

from scrapy_robots_ext import RobotsTxt

from ..support.content import robots
from ..support.programs import ROOT

PAGE = (ROOT / "docs" / "reference" / "rules.md").read_text(encoding="utf-8")


def test_the_table_of_agent_lines():
    rows = re.findall(r"^\| ([^|]+) \| (Yes|No)\b", PAGE, re.MULTILINE)
    assert rows
    for lines, answer in rows:
        for line in re.findall("`(.*?)`", lines):
            rules = RobotsTxt(f"User-agent: {line}\nDisallow: /").for_agent("MyBot")
            assert rules.allows("/") is (answer == "No"), line


def test_the_table_of_escapes():
    rows = re.findall(r"^\| `(/.*)` \| `(/.*?)` \| (Yes|No)\b", PAGE, re.MULTILINE)
    assert rows
    for one, other, answer in rows:
        for rule, url in ((one, other), (other, one)):
            rules = RobotsTxt(robots(f"Disallow: {rule}")).for_agent("MyBot")
            assert rules.allows(url) is (answer == "No"), rule
