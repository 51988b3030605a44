"""`scrapy robots` reads tdmrep.json as a crawl does."""

from ..fetch.test_tdmrep import FILE, PATH
from ..support.content import robots
from ..support.crawling import LOOP_SETTINGS
from ..support.programs import SCRAPY, as_options
from ..support.server import Reply

OPTIONS = as_options({"ROBOTS_PURPOSE": "ai-train", **LOOP_SETTINGS})


def test_check_names_the_reservation_or_the_outage(web, start):
    site, down = web.site(robots(), {PATH: FILE}), web.site(routes={PATH: Reply(status=503)})
    urls = [f"{site.url}/news/1", f"{site.url}/news/free", f"{down.url}/a"]
    lines = start([*SCRAPY, "robots", "check", *urls, *OPTIONS]).output().splitlines()
    refused, allowed, error = [line for line in lines if line.startswith(("ref", "all", "err"))]
    assert refused.startswith(f"refused  {urls[0]}  tdm-reservation: 1 for /news in tdmrep.json")
    assert allowed.startswith(f"allowed  {urls[1]}")
    assert "tdmrep.json is unreachable (HTTP 503)" in error
    assert site.paths == [PATH]


def test_show_lists_its_locations(web, start):
    site = web.site(robots(), {PATH: FILE})
    output = start([*SCRAPY, "robots", "show", site.url, *OPTIONS]).output()
    assert "/news/free: not reserved" in output
    assert "/news: reserved" in output
