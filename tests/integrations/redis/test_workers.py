"""scrapy-redis workers as real processes, which are killed and joined, and lose their Redis."""

import signal

import pytest
import redis

from ...support.cluster import queued, worker_settings
from ...support.content import delay, index, urlset
from ...support.crawling import LOOP_SETTINGS
from ...support.programs import SCRAPY, RedisServer, wait_until
from ...support.server import Reply

GAP = 0.05
KEY = "pages:requests"
pytestmark = pytest.mark.usefixtures("redis_server")


@pytest.fixture
def command(start, tmp_path, redis_server):
    """Starts `scrapy robots` in a project whose settings name the workers' Redis."""
    settings = worker_settings(redis_server.url) | LOOP_SETTINGS
    project = tmp_path / "project"
    project.mkdir()
    (project / "workers.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
    (project / "scrapy.cfg").write_text("[settings]\ndefault = workers\n")
    # Scrapy warns of every event loop but its default one.
    return lambda *words: start([*SCRAPY, "robots", *words, "-L", "ERROR"], cwd=project)


def paths(sites):
    return [(site.url, path) for site in sites for path in site.paths]


def test_a_killed_worker_loses_only_its_downloads_and_repeats_none(web, job, redis_server):
    slow, sites = web.site(delay(200)), [web.site(latency=0.05) for _ in range(4)]
    urls = slow.urls(20) + [url for site in sites for url in site.urls(30)]
    settings = worker_settings(redis_server.url) | {"CONCURRENT_REQUESTS": 4}
    server = redis.Redis.from_url(redis_server.url)
    first = job(urls, **settings)
    wait_until(lambda: server.scard("pages:dupefilter") == len(urls) and len(paths(sites)) > 20)
    first.kill()
    first.wait()
    second = job(urls, **settings)
    wait_until(lambda: queued(server, KEY) == 19)
    second.send_signal(signal.SIGINT)
    assert "Traceback" not in second.output()
    assert (len(slow.pages), len(set(paths(sites)))) == (1, len(paths(sites)))
    # The stopped worker may have put its last requests back.
    assert 0 <= len(urls) - len(paths([slow, *sites])) - queued(server, KEY) <= 4


def test_a_worker_that_joins_shares_the_pages_and_the_pace(web, job, redis_server, monkeypatch):
    def until_both_have_come(hit):
        agents.add(hit.headers["user-agent"])
        return Reply(delay=0.01 if len(agents) == 2 else 0.5)

    agents, paced, free = set(), web.site(delay(GAP)), web.site()
    paced.default = free.default = until_both_have_come
    settings = worker_settings(redis_server.url) | {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    workers = [job(paced.urls(30) + free.urls(60), USER_AGENT="first", **settings)]
    wait_until(lambda: paced.pages)
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/another-machine")
    workers.append(job([], USER_AGENT="second", **settings))
    for worker in workers:
        assert "'finish_reason': 'finished'" in worker.output()
    assert len(set(paths([paced, free]))) == len(paths([paced, free])) == 90
    assert agents == {"first", "second"}
    assert min(paced.gaps) >= GAP


def test_the_command_reads_sitemaps_in_the_workers_turns(web, job, command, redis_server):
    site = web.site(delay(0.4))
    parts = [f"{site.url}/{number}.xml" for number in range(3)]
    site.routes |= {f"/{n}.xml": urlset(f"{site.url}/listed{n}") for n in range(3)}
    site.routes["/sitemap.xml"] = index(*parts)
    job(site.urls(500), **worker_settings(redis_server.url))
    wait_until(lambda: site.pages)
    output = command("sitemap", f"{site.url}/sitemap.xml").output()
    assert sorted(output.split()) == [f"{site.url}/listed{n}" for n in range(3)]
    assert min(site.gaps) >= 0.4


def test_without_redis_the_command_names_it_or_does_without(web, command, redis_server):
    site = web.site(delay(1))
    redis_server.stop()
    listing, check = command("sitemap", site.url), command("check", f"{site.url}/")
    assert "(REDIS_URL)" in listing.output()
    assert "Traceback" not in listing.output()
    assert (check.output().split()[0], site.pages) == ("allowed", [])


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_a_restart_of_redis_loses_nothing_or_is_reported(web, job, tmp_path, appendonly):
    paced, free = web.site(delay(GAP)), web.site(latency=0.1)
    with RedisServer("--appendonly", appendonly, "--dir", tmp_path) as server:
        settings = worker_settings(server.url) | {"CONCURRENT_REQUESTS": 3}
        worker = job(paced.urls(20) + free.urls(40), **settings)
        client = redis.Redis.from_url(server.url)
        wait_until(lambda: client.scard("pages:dupefilter") == 60 and len(paced.pages) > 1)
        server.stop()
        wait_until(lambda: "cannot be used" in (tmp_path / "0.log").read_text())
        server.start()
        output = worker.output()
    fetched = paths([paced, free])
    assert "Traceback" not in output
    assert len(fetched) == len(set(fetched))
    assert min(paced.gaps) >= GAP
    is_kept = appendonly == "yes"
    assert (len(fetched) == 60) == is_kept == ("Redis has lost data" not in output)
    assert f"'finish_reason': '{'finished' if is_kept else 'robots_deferred'}'" in output


def test_a_worker_that_is_stopped_without_its_redis_says_what_it_loses(web, job, redis_server):
    def stop_redis(hit):
        redis_server.stop()
        worker.send_signal(signal.SIGINT)
        return Reply(status=500, delay=0.2)

    site = web.site(routes={"/p0": stop_redis})
    worker = job(site.urls(1), **worker_settings(redis_server.url))
    assert "so 1 request may be lost" in worker.output()
