"""A job that the first release stopped goes on under this one."""

import json

from ..support.content import delay, page, urlset
from ..support.crawling import LOOP_SETTINGS
from ..support.programs import SCRAPY, as_options
from ..support.released import released_package
from ..support.server import gaps_of

SPIDER = """
import scrapy
import scrapy_robots_ext

class Shop(scrapy_robots_ext.SitemapSeedMixin, scrapy.Spider):
    name = "shop"

    async def start(self):
        print("running " + scrapy_robots_ext.__file__)
        yield scrapy.Request("http://www.shop.test/")

    def parse(self, response):
        entry = response.meta.get("sitemap_entry")
        yield {"url": response.url, "entry": entry and entry.loc}
        yield from response.follow_all(css="a")
"""
GAP = 0.3


def test_a_jobdir_a_store_and_an_audit_log_of_the_first_release_are_resumed(
    web, start, tmp_path, monkeypatch
):
    def run(**more):
        options = as_options(settings | LOOP_SETTINGS | more)
        return start([*SCRAPY, "runspider", "shop.py", "-o", "items.jsonl", *options]).output()

    seeds, links = [f"/seed{n}" for n in range(6)], [f"/link{n}" for n in range(3)]
    routes = {"/": page(*links, "/private"), "/sitemap.xml": urlset(*seeds)}
    proxy = web.site(delay(GAP) + "Disallow: /private", routes)
    monkeypatch.setenv("http_proxy", proxy.url)
    (tmp_path / "shop.py").write_text(SPIDER)
    settings = {
        "ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}),
        "JOBDIR": "job",
        "ROBOTS_STORE": f"sqlite://{tmp_path}/store.db",
        "ROBOTS_AUDIT_LOG": "audit.jsonl",
        "TELNETCONSOLE_ENABLED": 0,
        "REMOTE_CONTROL_ENABLED": 0,
    }
    with monkeypatch.context() as old:
        old.setenv("PYTHONPATH", str(released_package(tmp_path / "old")), prepend=":")
        assert f"running {tmp_path}/old/" in run(CLOSESPIDER_ITEMCOUNT=3)
    assert len(proxy.pages) < 7

    assert "'finish_reason': 'finished'" in run()
    pages = [path for path in proxy.paths if path != "/sitemap.xml"]
    assert pages == sorted(["/", *seeds, *links])
    # The file came from the store.
    assert len(proxy.fetches) == 1
    assert min(gaps_of(proxy.pages)) >= GAP
    items = map(json.loads, (tmp_path / "items.jsonl").read_text().splitlines())
    assert all(item["entry"] == item["url"] for item in items if "seed" in item["url"])
    report = start([*SCRAPY, "robots", "report", "audit.jsonl"])
    assert "shop.test" in report.output()
    assert report.returncode == 0
