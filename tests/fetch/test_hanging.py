"""Many origins whose robots.txt hangs hold few connections, and keep no healthy one waiting."""

from functools import partial
from itertools import pairwise

import pytest
from scrapy import Request

from scrapy_robots_ext.fetch import transfers
from scrapy_robots_ext.fetch.connections import ConnectionLimit, Connections
from scrapy_robots_ext.loop import sleep

from ..support.content import delay, robots
from ..support.crawling import Recorder, crawl
from ..support.handlers import HANDLERS, handler_settings, secure_site
from ..support.server import Reply

TDMREP = "/.well-known/tdmrep.json"


@pytest.fixture(autouse=True)
def _small_bounds(monkeypatch):
    bounded = partial(
        Connections, in_all=ConnectionLimit(8, 6), for_each_server=ConnectionLimit(3, 2)
    )
    monkeypatch.setattr(transfers, "Connections", bounded)
    monkeypatch.setattr("scrapy_robots_ext.fetch.connections.STALLS_AFTER", 0.15)


@pytest.mark.parametrize("name", HANDLERS)
def test_hostnames_that_share_an_address_share_its_bound(web, names, name):
    def answer(hit):
        host = hit.headers.get("host") or hit.headers[":authority"]
        # A connection that the crawl has just dropped may not be closed here yet.
        open_now.append(len(web._connections))
        if host.startswith("slow"):
            return Reply(robots("Disallow: /"), delay=0.25)
        return Reply(fault="hang")

    open_now, server = [], secure_site(web, answer)
    hosts = [*(f"h{number}.test" for number in range(5)), "slow.test"]
    names |= dict.fromkeys(hosts, server.host)
    urls = [f"https://{host}:{server.port}/" for host in hosts]
    result = crawl(urls, ROBOTS_TIMEOUT=3, ROBOTS_UNREACHABLE_WAIT=0, **handler_settings(name))
    assert sorted(error.reason for error in result.errors) == ["rule"] + ["unreachable"] * 5
    # The slow one's connection is kept for its pages.
    assert max(open_now) <= 3 + 1 + 1


def test_a_healthy_host_goes_on_before_any_of_them_times_out(web, queue):
    class Spider(Recorder):
        async def start(self):
            for site in hanging:
                yield Request(site.url)
            # With none behind it, it is not cancelled even if a busy machine stalls it.
            while not all(site.hits for site in hanging):
                await sleep(0.02)
            yield Request(healthy.url)

    hanging = [web.site(Reply(fault="hang")) for _ in range(14)]
    healthy = web.site(robots())
    result = crawl((), Spider, ROBOTS_TIMEOUT=50, CLOSESPIDER_ITEMCOUNT=1, **queue)
    assert healthy.paths == ["/"]
    assert "robots/unreachable" not in result.stats


def test_a_tdmrep_that_is_cut_short_takes_a_new_turn(web, names):
    server = web.site(delay(0.3), {TDMREP: Reply("[]", delay=0.4)})
    hosts = [f"h{number}.test" for number in range(5)]
    names |= dict.fromkeys(hosts, server.host)
    result = crawl([f"http://{host}:{server.port}/" for host in hosts], ROBOTS_PURPOSE="ai-train")
    assert len(result.items) == 5
    assert server.paths.count(TDMREP) > 5
    for host in hosts:
        times = [hit.at for hit in server.pages if hit.headers["host"].startswith(host)]
        assert min(after - before for before, after in pairwise(times)) >= 0.3
