"""What Scrapy's users rely on keeps working."""

import io

import pytest
import scrapy
from PIL import Image
from scrapy.spiders import SitemapSpider

from ..support.content import delay, robots, urlset
from ..support.crawling import Recorder, crawl

RULES = robots("Disallow: /p0")
STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
BY_HAND = {
    "ADDONS": {},
    "ROBOTSTXT_OBEY": True,
    "DOWNLOADER_MIDDLEWARES": {
        STOCK: None,
        "scrapy_robots_ext.RobotsMiddleware": 100,
        "scrapy_robots_ext.RobotsGate": 950,
    },
    "EXTENSIONS": {"scrapy_robots_ext.RobotsThrottle": 0},
}


@pytest.mark.parametrize(
    "settings",
    [{}, BY_HAND, {"ROBOTSTXT_OBEY": True, "DOWNLOADER_MIDDLEWARES": {STOCK: 120}}],
    ids=["add-on", "by hand", "stock was listed"],
)
def test_the_stock_stats_are_kept(web, settings):
    site = web.site(RULES)
    stats = crawl(site.urls(2), **settings).stats
    assert (len(site.fetches), site.paths) == (1, ["/p1"])
    assert {key: value for key, value in stats.items() if key.startswith("robotstxt/")} == {
        "robotstxt/request_count": 1,
        "robotstxt/response_count": 1,
        "robotstxt/response_status_count/200": 1,
        "robotstxt/forbidden": 1,
    }


def test_a_missing_component_stops_the_crawl():
    with pytest.raises(Exception, match=r"EXTENSIONS must list scrapy_robots_ext\.RobotsThrottle"):
        crawl(**BY_HAND | {"EXTENSIONS": {}})


def test_a_bad_setting_stops_the_crawl():
    with pytest.raises(Exception, match="ROBOTS_MAX_DELAY must be seconds"):
        crawl(ROBOTS_MAX_DELAY="soon")


def test_the_finish_reason_when_the_start_is_forbidden(web, log):
    urls = web.site(RULES).urls(1)
    assert crawl(urls).reason == "robotstxt_denied"
    assert log.count(f"{urls[0]}: Disallow: /p0 (line 2)") == 1


def test_the_stock_middleware_can_use_our_parser(web):
    site = web.site("User-agent\uff1a*\nDisallow\uff1a/p0")
    parser = "scrapy_robots_ext.RobotsParser"
    crawl(site.urls(2), ADDONS={}, ROBOTSTXT_OBEY=True, ROBOTSTXT_PARSER=parser)
    assert site.paths == ["/p1"]


@pytest.mark.parametrize("also_named", [False, True])
def test_sitemap_spider_runs_unchanged(web, also_named):
    class Spider(SitemapSpider):
        name = "maps"

        def parse(self, response):
            pass

    site = web.site()
    site.routes["/robots.txt"] = RULES + f"Sitemap: {site.url}/a.xml"
    site.routes |= {"/a.xml": urlset(*site.urls(2)), "/b.xml": urlset()}
    urls = [f"{site.url}/robots.txt"] + [f"{site.url}/b.xml"] * also_named
    crawl(spider=Spider, arguments={"sitemap_urls": urls}, ROBOTSTXT_OBEY=True)
    assert [path for path in site.paths if path != "/b.xml"] == ["/a.xml", "/p1"]


@pytest.mark.skipif(scrapy.version_info < (2, 18), reason="the signal came in Scrapy 2.18")
def test_robots_parsed_is_sent_for_overrides_too(web):
    class Spider(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.parsed, scrapy.signals.robots_parsed)
            yield scrapy.Request(f"{site.url}/p1")

        def parsed(self, robotparser, request, response):
            heard.append((robotparser.allowed("/p0", "x"), request.url, response.text))

    site, heard = web.site(), []
    crawl(spider=Spider, ROBOTS_OVERRIDES={site.host: RULES})
    assert heard == [(False, f"{site.url}/p1", RULES)]


def test_the_images_pipeline_obeys_rules_and_pace(web, log, tmp_path):
    class Spider(Recorder):
        def parse(self, response):
            yield {"image_urls": images.urls(4)}

    # The oldest supported Scrapy logs every image that it does not get as an error.
    log.expects_tracebacks = scrapy.version_info < (2, 20)
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    images = web.site(delay(0.2) + "Disallow: /p0")
    images.default = picture.getvalue()
    pipelines = {"scrapy.pipelines.images.ImagesPipeline": 1}
    result = crawl([web.site().url], Spider, ITEM_PIPELINES=pipelines, IMAGES_STORE=str(tmp_path))
    assert len(result.items[0]["images"]) == len(images.pages) == 3
    assert min(images.gaps) >= 0.2
