"""Nothing forbidden, early or lost, where the queue in Redis meets the rest of the add-on."""

from ...drop_in.test_stress import Spider
from ...support import stress
from ...support.cluster import queued
from ...support.content import delay, page, robots
from ...support.crawling import Recorder, crawl, crawl_together
from ...support.programs import free_port
from ...support.server import Reply, in_turn, redirect


def test_two_workers_that_are_stopped_and_resumed_among_every_fault(
    web, cluster, server, monkeypatch
):
    (cases, proxy), ended = stress.build(web, len(stress.KINDS)), {"handled": [], "refused": []}
    monkeypatch.setenv("http_proxy", proxy)
    urls = [f"{case.site.url}/" for case in cases]
    settings = cluster | {"CLOSESPIDER_TIMEOUT": 2}
    crawl_together(*[(urls, Spider, {**ended, "stop_after": 20}, settings)] * 2)
    for case in cases:
        case.repair()
    # The workers would keep to the copies of robots.txt in Redis.
    for key in server.scan_iter("scrapy-robots-ext:*robots.txt"):
        server.delete(key)
    results = crawl_together(*[(urls, Spider, ended, cluster)] * 2)
    assert [result.reason for result in results] == ["finished"] * 2
    found = stress.faults(cases, *ended.values())
    assert found == {"forbidden": 0, "early": 0, "lost": 0, "repeated": 0}


def test_a_rate_limited_request_comes_again_and_its_redirect_is_still_filtered(web, cluster):
    refusal = Reply(status=429, headers={"Retry-After": "1"})
    site = web.site(routes={"/": page("/b"), "/b": in_turn(refusal, redirect("/"))})
    crawl([f"{site.url}/"], RETRY_TIMES=0, **cluster)
    assert [hit.path for hit in site.pages] == ["/", "/b", "/b"]
    assert site.gaps[1] >= 1


def test_a_worker_that_has_not_heard_of_a_pause_leaves_the_refused_request_alone(web, cluster):
    site = web.site(routes={"/": in_turn(Reply(status=429, headers={"Retry-After": "1"}), page())})
    crawl_together(*[([f"{site.url}/"], Recorder, (), cluster | {"ROBOTS_STORE": "memory://"})] * 2)
    assert site.paths == ["/", "/"]
    assert site.gaps[0] >= 1


def test_a_dead_link_fails_even_with_a_persistent_queue(cluster, server):
    result = crawl([f"http://127.0.0.1:{free_port()}/"], ROBOTS_UNREACHABLE_WAIT=0.2, **cluster)
    assert (result.reason, len(result.errors), queued(server)) == ("finished", 1, 0)


def test_a_page_whose_media_was_cut_off_goes_back_to_a_persistent_queue(
    web, cluster, log, tmp_path
):
    class WithFiles(Recorder):
        def parse(self, response):
            yield {"file_urls": media.urls(2)}

    # Older releases of Scrapy log every file that they do not get as an error.
    log.expects_tracebacks = True
    site, media = web.site(), web.site(delay(200))
    settings = cluster | {
        "ROBOTS_STORE": "memory://",
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": str(tmp_path / "files"),
    }
    crawl(site.urls(1), WithFiles, CLOSESPIDER_PAGECOUNT=2, **settings)
    media.routes["/robots.txt"] = robots()
    assert [len(item["files"]) for item in crawl([], WithFiles, **settings).items] == [2]


def test_cached_pages_of_a_paced_site_take_no_turn(web, cluster, tmp_path):
    site = web.site(delay(200))
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "http")}
    crawl(site.urls(4), ROBOTS_PACE=False, **cache)
    result = crawl(site.urls(5)[::-1], **cluster, **cache)
    assert (len(result.items), len(site.pages)) == (5, 5)
