"""The example project's daily run, as real processes."""

import json

from ..support.content import urlset
from ..support.crawling import LOOP_SETTINGS
from ..support.programs import ROOT, SCRAPY, as_options, wait_until
from ..support.server import Reply


def test_a_killed_run_causes_repeats_and_the_next_ones_fetch_only_changes(web, start, tmp_path):
    def run(name):
        arguments = ["-a", f"url={site.url}", "-a", f"sitemap_history={tmp_path}/history.sqlite"]
        options = as_options({"TELNETCONSOLE_ENABLED": 0, **LOOP_SETTINGS})
        command = [*SCRAPY, "crawl", "daily", *arguments, "-o", tmp_path / name, *options]
        return start(command, ROOT / "example_project")

    def items(name):
        lines = (tmp_path / name).read_text().splitlines()
        return sorted(json.loads(line)["url"].removeprefix(site.url) for line in lines)

    def listing(**days):
        return urlset(
            *((f"/{at}", f"<lastmod>2026-05-0{day}</lastmod>") for at, day in days.items())
        )

    site = web.site(routes={"/sitemap.xml": listing(a=1, b=1, c=1), "/c": Reply(fault="hang")})
    killed = run("0.jsonl")
    wait_until(lambda: {"/a", "/b", "/c"} <= set(site.paths))
    killed.kill()
    del site.routes["/c"]
    run("1.jsonl").output()
    assert items("1.jsonl") == ["/", "/a", "/b", "/c"]
    site.routes["/sitemap.xml"] = listing(a=1, b=2)
    site.routes["/c"] = Reply(status=410)
    assert f"No longer on the site: '{site.url}/c'" in run("2.jsonl").output()
    assert items("2.jsonl") == ["/", "/b"]
