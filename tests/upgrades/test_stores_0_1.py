"""Stores that the first release wrote, by hostname, open with their turns, pauses and files."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.store import shared_files
from scrapy_robots_ext.store.sharing import open_store
from scrapy_robots_ext.store.transaction import Operation

from ..support.jobs import StoreJob
from ..support.released import released_package

OLD_BOARD = """
import sys
from scrapy_robots_ext.decisions.board import Board
from scrapy_robots_ext.decisions.outcomes import Answer, Source
from scrapy_robots_ext.decisions.stores import open_store
board = Board(open_store(sys.argv[1]))
"""
WRITE = """
for host in ("plain.test", "www.twin.test", "www.a.shops.test", "www.busy.test"):
    assert board.take(host, 200) == 0
    if "busy" not in host:
        board.give_back(host, 200)
for host in ("paused.test", "www.paused-twin.test", "b.shops.test"):
    board.pause(host, 5000)
board.pause("decades.test", 2e9)
board.save_file("http://www.twin.test/robots.txt", Answer(Source.FILE, 200, "url", b"\\xff#"))
"""


@pytest.fixture(params=["sqlite", "redis"])
def address(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite://{tmp_path}/store.db"


def test_a_store_of_the_first_release_opens_whole_and_still_serves_that_release(address, tmp_path):
    def run_old(code):
        command = [sys.executable, "-c", OLD_BOARD + code, address]
        subprocess.run(command, cwd=old, env=os.environ | {"PYTHONPATH": str(old)}, check=True)

    def seconds_to_turn(site):
        job.leases.ask(site, 1)
        job.sync()
        wait = job.leases.lease_wait(site, 1)
        return wait.wake_at - clock.now() if wait else 0

    old, clock, looks = released_package(tmp_path / "old"), Clock(), []
    run_old(WRITE)
    with closing(open_store(address)) as store:
        job = StoreJob(store, clock, Config(pace_groups={"shops": ["*.shops.test"]}))
        left = {site: end - clock.now() for site, end in job.pauses.items()}
        pauses = dict.fromkeys(["paused.test", "paused-twin.test", "shops"], 5000)
        assert left == pytest.approx(pauses | {"decades.test": 86400}, abs=60)
        for site in ("plain.test", "twin.test", "shops"):
            assert 140 < seconds_to_turn(site) <= 200
        seconds_to_turn("busy.test")
        assert not job.leases.use("busy.test")
        assert seconds_to_turn("new.test") == 0

        url = "http://www.twin.test/robots.txt"
        load = lambda rows: shared_files.look_up(rows, url, 600)  # noqa: E731
        job.client.submit(Operation(shared_files.keys_of(url), load, looks.append))
        job.leases.ask("ours.test", 200)
        job.sync()
        assert looks[0].stored.received.body == b"\xff#"
        assert job.leases.use("ours.test")
        job.leases.give_back("ours.test", was_sent=True)
        job.sync()
    run_old('assert 140 < board.take("ours.test", 1) <= 200')
