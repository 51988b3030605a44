"""What release 0.2.0 stored opens whole: a JOBDIR, a store, a Redis queue, a history, a log."""

import json

import pytest

from ..support.cluster import queued, worker_settings
from ..support.content import delay, page, urlset
from ..support.crawling import LOOP_SETTINGS
from ..support.programs import SCRAPY, as_options
from ..support.released import released_package
from ..support.server import Reply, gaps_of, in_turn

SPIDER = """
import scrapy
import scrapy_robots_ext

class Shop(scrapy_robots_ext.SitemapSeedMixin, scrapy.Spider):
    name = "shop"

    async def start(self):
        print("running " + scrapy_robots_ext.__file__)
        yield scrapy.Request(self.url, dont_filter=True)

    def parse(self, response):
        entry = response.meta.get("sitemap_entry")
        yield {"url": response.url, "day": entry and entry.lastmod and entry.lastmod.day}
        yield from response.follow_all(css="a.page")
        yield from response.follow_all(css="a.product", callback=self.parse_product, priority=1)
        for link in response.css("a.carry"):
            # Last, so that it is still queued when the first run stops.
            yield response.follow(link, self.parse_carried, cb_kwargs={"entry": entry}, priority=-9)

    def parse_product(self, response):
        yield {"url": response.url, "is_product": True}

    def parse_carried(self, response, entry):
        yield {"url": response.url, "from": entry.loc, "alternates": entry.alternates}

    def closed(self, reason):
        if getattr(self, "sitemap_history", None):
            print("gone:", list(self.sitemap_gone))
"""
SETTINGS = {
    "ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100}),
    "TELNETCONSOLE_ENABLED": 0,
    "REMOTE_CONTROL_ENABLED": 0,
    **LOOP_SETTINGS,
}
FINISHED = "'finish_reason': 'finished'"


def link(kind, path):
    return f'<a class="{kind}" href="{path}">link</a>'


def dated(path, day=2, more=""):
    return path, f"<lastmod>2026-05-{day:02}T10:00:00Z</lastmod>{more}"


@pytest.fixture
def run(start, tmp_path, monkeypatch):
    """Runs the spider under the old release or this one. Returns its log, and its items by path."""

    def run(site, *arguments, is_old=False, **settings):
        command = [*SCRAPY, "runspider", "shop.py", "-a", f"url={site.url}/", "-O", "items.jsonl"]
        with monkeypatch.context() as patch:
            if is_old:
                patch.setenv("PYTHONPATH", str(old), prepend=":")
            log = start([*command, *arguments, *as_options(SETTINGS | settings)]).output()
        assert (f"running {old}/" in log) == is_old
        pages = {}
        for item in map(json.loads, (tmp_path / "items.jsonl").read_text().splitlines()):
            pages.setdefault(item.pop("url").removeprefix(site.url), {}).update(item)
        return log, pages

    old = released_package(tmp_path / "old", "b9988ee")
    (tmp_path / "shop.py").write_text(SPIDER)
    return run


@pytest.mark.parametrize("place", ["JOBDIR", "Redis"])
def test_a_queue_with_pickled_entries_is_resumed(web, run, request, tmp_path, place):
    seeds = [f"/seed{number}" for number in range(12)]
    alternate = '<link rel="alternate" hreflang="de" href="/de"/>'
    routes = {path: page(link("carry", f"{path}/more")) for path in seeds}
    routes["/sitemap.xml"] = urlset(*(dated(path, more=alternate) for path in seeds))
    site = web.site(delay(0.05), routes)
    url = request.getfixturevalue("redis_server").url if place == "Redis" else None
    settings = worker_settings(url) if url else {"JOBDIR": "job"}

    _, before = run(site, is_old=True, CLOSESPIDER_ITEMCOUNT=4, **settings)
    if url:
        with pytest.importorskip("redis").from_url(url) as server:
            assert queued(server, "shop:requests")
    else:
        files = (path for path in (tmp_path / "job").rglob("*") if path.is_file())
        assert any(b"SitemapEntry" in path.read_bytes() for path in files)

    log, after = run(site, **settings)
    assert FINISHED in log
    expected = {"/": {"day": None}} | {path: {"day": 2} for path in seeds}
    for path in seeds:
        expected[f"{path}/more"] = {
            "from": site.url + path,
            "alternates": [[f"{site.url}/de", "de"]],
        }
    assert before | after == expected
    assert min(gaps_of(site.pages)) >= 0.05


@pytest.mark.parametrize("place", ["SQLite", "Redis"])
def test_a_store_keeps_its_file_and_its_pause_and_the_audit_log_goes_on(
    web, run, start, request, tmp_path, place
):
    store = f"sqlite://{tmp_path}/store.db"
    if place == "Redis":
        store = request.getfixturevalue("redis_server").url
    settings = {"ROBOTS_STORE": store, "ROBOTS_AUDIT_LOG": "audit.jsonl", "ROBOTS_MAX_WAIT": 1}
    site = web.site(delay(0.05) + "Disallow: /private", {"/": page(link("page", "/private"))})
    paused = web.site(delay(0.05))
    paused.default = in_turn(Reply(status=429, headers={"Retry-After": 3600}), Reply())
    run(site, is_old=True, **settings)
    run(paused, is_old=True, **settings)

    assert FINISHED in run(site, **settings)[0]
    assert (len(site.fetches), site.paths.count("/"), "/private" in site.paths) == (1, 2, False)
    assert "'finish_reason': 'robots_deferred'" in run(paused, **settings)[0]
    assert len(paused.pages) == 1
    report = start([*SCRAPY, "robots", "report", "audit.jsonl"])
    assert site.host in report.output()
    assert report.returncode == 0


def test_a_history_keeps_its_dates_validators_and_callbacks(web, run):
    def undated(hit):
        is_same = hit.headers.get("if-none-match") == '"1"'
        return Reply("", 304) if is_same else Reply(headers={"ETag": '"1"'})

    routes = {"/": page(link("page", "/list")), "/list": page(link("product", "/product"))}
    site = web.site(routes=routes | {"/undated": undated})
    history = "-a", "sitemap_history=history.sqlite"
    kept = dated("/same"), dated("/list"), "/undated"
    site.routes["/sitemap.xml"] = urlset(*kept, dated("/product"), dated("/removed"))
    _, items = run(site, *history, is_old=True)
    assert items.keys() == {"/", "/same", "/list", "/undated", "/product", "/removed"}

    site.hits.clear()
    site.routes["/sitemap.xml"] = urlset(*kept, dated("/product", 3), dated("/new"))
    site.routes |= {"/product": page("/changed"), "/removed": Reply(status=404)}
    log, items = run(site, *history)
    assert items.keys() == {"/", "/product", "/new"}
    assert items["/product"].get("is_product")
    assert {"/same", "/list"}.isdisjoint(site.paths)
    assert "/undated" in site.paths
    assert "Sitemap pages: 1 new, 1 changed" in log
    assert f"gone: ['{site.url}/removed']" in log
