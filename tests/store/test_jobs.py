"""Many jobs, one pace: real processes, judged at the server."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from ..support.content import delay, page, urlset
from ..support.programs import ROOT, free_port, is_listening, wait_until
from ..support.server import Reply, in_turn

GAP = 0.4


def three_jobs(job, site, pages, store):
    return [job(site.urls(pages, f"/{name}"), ROBOTS_STORE=store) for name in "abc"]


@pytest.fixture(params=["default", "sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite://{tmp_path}/store.db" if request.param == "sqlite" else None


def test_three_jobs_keep_one_pace(web, job, store):
    site = web.site(delay(GAP))
    for process in three_jobs(job, site, 4, store):
        assert "'finish_reason': 'finished'" in process.output()
    assert (len(site.pages), len(site.fetches)) == (12, 1 if store else 3)
    assert min(site.gaps) >= GAP


def test_the_others_go_on_when_a_job_is_killed_in_mid_request(web, job):
    site = web.site(delay(GAP), {"/hang": Reply(fault="hang")})
    victim = job([f"{site.url}/hang"])
    wait_until(lambda: site.pages)
    survivors = [job(site.urls(2, f"/{name}")) for name in "ab"]
    wait_until(lambda: len(site.fetches) == 3)
    assert len(site.pages) == 1
    victim.kill()
    for process in survivors:
        process.output()
    assert len(site.pages) == 5
    assert min(site.gaps) >= GAP


def test_the_pace_holds_while_redis_restarts(web, job, redis_server):
    site = web.site(delay(GAP), latency=0.1)
    jobs = three_jobs(job, site, 5, redis_server.url)
    wait_until(lambda: len({hit.path[1] for hit in site.pages}) == 3)
    redis_server.stop()
    redis_server.start()
    for process in jobs:
        assert "Traceback" not in process.output()
    assert len(site.pages) == 15
    assert min(site.gaps) >= GAP


def test_scrapy_redis_workers_obey_the_rules_and_one_pace(web, job, redis_server):
    site = web.site(delay(GAP) + "Disallow: /p0")
    settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
        "REDIS_URL": redis_server.url,
        "ROBOTS_STORE": redis_server.url,
        "CONCURRENT_REQUESTS": 1,
    }
    workers = [job(site.urls(6) + site.urls(1, f"/{n}"), USER_AGENT=n, **settings) for n in "ab"]
    for worker in workers:
        assert "Traceback" not in worker.output()
    assert site.paths == ["/a0", "/b0", "/p1", "/p2", "/p3", "/p4", "/p5"]
    assert {hit.headers["user-agent"] for hit in site.pages} == {"a", "b"}
    assert min(site.gaps) >= GAP


@pytest.mark.parametrize(
    "queue", ["scrapy_robots_ext.ReadyQueue", "scrapy.pqueues.ScrapyPriorityQueue"]
)
def test_ctrl_c_ends_a_waiting_job_cleanly_and_it_resumes(web, job, tmp_path, queue):
    paced = web.site(in_turn(delay(250), delay(0)))
    hung = web.site(in_turn(Reply(fault="hang"), ""))
    urls = paced.urls(3) + hung.urls(3)
    settings = {
        "JOBDIR": tmp_path / "job",
        "ROBOTS_TIMEOUT": 500,
        "SCHEDULER_PRIORITY_QUEUE": queue,
    }
    process = job(urls, **settings)
    wait_until(lambda: paced.pages and hung.hits)
    process.send_signal(signal.SIGINT)
    output = process.output()
    assert "'finish_reason': 'shutdown'" in output
    assert "Traceback" not in output
    assert "ERROR" not in output
    job(urls, **settings).output()
    assert paced.paths == hung.paths == ["/p0", "/p1", "/p2"]


def test_two_scrapyd_jobs_of_the_example_project_keep_one_pace(web, start, tmp_path):
    def call(name, **form):
        data = urlencode(form, doseq=True).encode() if form else None
        with urlopen(f"{server}/{name}", data) as response:
            return json.load(response)

    port, programs = free_port(), Path(sys.executable).parent
    server = f"http://127.0.0.1:{port}"
    (tmp_path / "scrapyd.conf").write_text(f"[scrapyd]\nhttp_port = {port}\npoll_interval = 0.1\n")
    start([programs / "scrapyd"])
    project = shutil.copytree(ROOT / "example_project", tmp_path / "project")
    config = project / "scrapy.cfg"
    config.write_text(config.read_text().replace("http://localhost:6800", server))
    wait_until(lambda: is_listening(port))
    subprocess.run([programs / "scrapyd-deploy"], cwd=project, check=True, capture_output=True)

    routes = {"/": page("/a", "/b", "/private"), "/sitemap.xml": urlset("/c")}
    site = web.site(delay(GAP) + "Disallow: /private", routes)
    settings = [f"ROBOTS_AUDIT_LOG={tmp_path}/audit/%(_job)s.jsonl", "ROBOTS_MAX_DELAY=5"]
    form = {"project": "example", "spider": "site", "url": site.url, "setting": settings}
    jobs = [call("schedule.json", **form)["jobid"] for _ in range(2)]
    wait_until(lambda: len(call("listjobs.json?project=example")["finished"]) == 2, 100)

    assert site.paths == sorted(["/", "/a", "/b", "/c", "/sitemap.xml"] * 2)
    assert min(site.gaps) >= GAP
    for job in jobs:
        first = json.loads((tmp_path / "audit" / f"{job}.jsonl").read_text().splitlines()[0])
        assert (first["job"], first["settings"]["ROBOTS_MAX_DELAY"]) == (job, 5)
