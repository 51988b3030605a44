"""The recipes in the manual's page on sitemaps."""

from ..support.content import page, urlset
from ..support.crawling import crawl
from ..support.manual import run_examples
from ..support.seeding import MAP
from ..support.server import Reply


def run(spider, url):
    # That check reads a callback's source file, which an example does not have.
    settings = {"WARN_ON_GENERATOR_RETURN_VALUE": False}
    return crawl((), run_examples("sitemaps.md")[spider], {"start_urls": [url]}, **settings)


def test_the_crawl_spider_gets_linked_and_listed_products_once(web):
    paths = [f"/product/{number}" for number in range(40)]
    site = web.site(MAP, {"/": page(*paths[:30]), "/map.xml": urlset(*paths[5:])})
    items = run("ProductSpider", f"{site.url}/").items
    assert sorted(item["url"] for item in items) == sorted(site.url + path for path in paths)
    assert len(site.pages) == 2 + 40


def test_the_spider_that_logs_in_is_seeded_only_after_it_has(web):
    site = web.site(MAP, {"/login": Reply(delay=0.1), "/map.xml": urlset("/a")})
    assert run("MemberSpider", f"{site.url}/login").items == [{"url": f"{site.url}/a"}]
    assert min(site.gaps) > 0
    refusing = web.site(MAP, {"/login": "Wrong password"})
    assert run("MemberSpider", f"{refusing.url}/login").reason == "login_failed"
    assert refusing.paths == ["/login"]
