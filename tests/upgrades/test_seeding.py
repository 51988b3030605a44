"""Seeding that an earlier release stopped in the middle of a sitemap goes on under this one."""

import json
from collections import Counter

import pytest

from ..support.cluster import worker_settings
from ..support.content import index, page, robots, urlset
from ..support.crawling import LOOP_SETTINGS
from ..support.programs import SCRAPY, as_options
from ..support.released import released_package
from ..support.server import redirect

SPIDER = """
import scrapy
import scrapy_robots_ext

class Shop(scrapy_robots_ext.SitemapSeedMixin, scrapy.Spider):
    name = "shop"
    allowed_domains = ["www.shop.test"]

    async def start(self):
        print("running " + scrapy_robots_ext.__file__)
        yield scrapy.Request("http://www.shop.test/")

    def parse(self, response):
        if entry := response.meta.get("sitemap_entry"):
            yield {"url": entry.loc, "day": entry.lastmod.day}
"""


def test_no_seed_of_the_first_release_is_lost_or_repeated(web, start, tmp_path, monkeypatch):
    def run(**more):
        settings = {"ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}), "JOBDIR": "job"}
        quiet = {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
        options = as_options(settings | quiet | LOOP_SETTINGS | more)
        return start([*SCRAPY, "runspider", "shop.py", "-o", "items.jsonl", *options]).output()

    sizes = {"/done.xml": 3, "/begun.xml": 150, "/unread.xml": 3}
    urls = {name: [f"http://shop.test{name[:3]}{n}" for n in range(sizes[name])] for name in sizes}
    dated = "<lastmod>2026-05-02</lastmod>"
    maps = {name: urlset(*((url, dated) for url in urls[name])) for name in urls}
    proxy = web.site(robots("Sitemap: /map.xml"), {"/map.xml": index(*maps), **maps}, latency=0.02)
    monkeypatch.setenv("http_proxy", proxy.url)
    (tmp_path / "shop.py").write_text(SPIDER)
    with monkeypatch.context() as old:
        old.setenv("PYTHONPATH", str(released_package(tmp_path / "old")), prepend=":")
        assert f"running {tmp_path}/old/" in run(CLOSESPIDER_ITEMCOUNT=10, CONCURRENT_REQUESTS=1)
    assert ("/begun.xml" in proxy.paths, "/unread.xml" in proxy.paths) == (True, False)

    # A seed that is in the queue, with the leave to go offsite that it got then.
    queued = next(path for n in range(64) if (path := f"/be{n}") not in proxy.paths)
    proxy.routes[queued] = redirect("http://other.test/")
    assert "'finish_reason': 'finished'" in run()
    items = list(map(json.loads, (tmp_path / "items.jsonl").read_text().splitlines()))
    expected = {url for each in urls.values() for url in each} - {f"http://shop.test{queued}"}
    assert sorted(item["url"] for item in items) == sorted(expected)
    assert {item["day"] for item in items} == {2}
    assert proxy.paths.count("/done.xml") == 1
    assert not [hit for hit in proxy.hits if "other.test" in hit.target]


FOLLOWING_SPIDER = """
import scrapy
import scrapy_robots_ext

class Shop(scrapy_robots_ext.SitemapSeedMixin, scrapy.Spider):
    name = "shop"

    async def start(self):
        print("running " + scrapy_robots_ext.__file__)
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


@pytest.mark.parametrize("place", ["JOBDIR", "Redis"])
def test_a_job_whose_filter_holds_its_seeds_resumes_whole(
    web, start, tmp_path, monkeypatch, request, place
):
    """Release 0.2.0 kept its keys in the duplicate filter, as made-up requests."""

    def run(**more):
        settings = {"ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}), **kept, **more}
        quiet = {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
        options = ["-a", f"url={site.url}/", *as_options(settings | quiet | LOOP_SETTINGS)]
        return start([*SCRAPY, "runspider", "shop.py", *options]).output()

    kept = {"JOBDIR": "job"}
    if place == "Redis":
        kept = worker_settings(request.getfixturevalue("redis_server").url)
    seeds = [f"/s{number}" for number in range(100)]
    routes = {"/": page("/own", "/s90"), "/sitemap.xml": urlset(*seeds)}
    site = web.site(robots(), routes | {path: page(f"{path}/link", "/") for path in seeds})
    (tmp_path / "shop.py").write_text(FOLLOWING_SPIDER)
    with monkeypatch.context() as old:
        old.setenv("PYTHONPATH", str(released_package(tmp_path / "old", "b9988ee")), prepend=":")
        assert f"running {tmp_path}/old/" in run(CLOSESPIDER_PAGECOUNT=20, CONCURRENT_REQUESTS=1)
    assert len(site.pages) < 100
    assert "'finish_reason': 'finished'" in run()
    fetched = Counter(site.paths)
    assert fetched.keys() == {*routes, "/own", *seeds, *(f"{path}/link" for path in seeds)}
    assert max(fetched.values()) <= 2
